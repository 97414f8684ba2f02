"""Group labels: their natural order, merging them, and the contrasts between them."""

import logging
import re
from collections.abc import Mapping, Sequence
from itertools import combinations, pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpudep.choices import CONTRASTS
from gpudep.errors import InputError, check_choice, check_count, format_count, format_examples
from gpudep.inputs.frames import as_column, get_row_labels
from gpudep.inputs.labels import reject_continuous

_NUMERALS = ("I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX", "X", "XI", "XII")
_ROMAN = {numeral: value for value, numeral in enumerate(_NUMERALS, 1)}
# A prefix such as "Stage " or "pT", the stage, and a substage such as "C1".
_STAGE = re.compile(
    rf"(.*?(?:^|[\s_.-])|[^\d]*?(?=\d))({'|'.join(sorted(_ROMAN, key=len)[::-1])}|\d+)([a-e]\d*)?",
    re.IGNORECASE,
)


def prepare_groups(
    groups: Any,
    *,
    merge: str | Mapping[Any, Any] | None = None,
    order: Sequence[Any] | None = None,
    min_size: int = 1,
) -> pd.Series:
    """Return group labels as an ordered categorical of strings. Omitted samples become missing.

    Parameters
    ----------
    merge
        "stages" drops substages, so that IIIA and IIIC1 are III. A mapping renames labels.
    order
        All the labels after merging, in order. The default is that of an ordered categorical, or
        else the natural one: II before IV before IX, and "Stage 2" before "Stage 10".
    min_size
        Smaller groups are omitted.

    Examples
    --------
    >>> prepare_groups(["IIIC1", "IA", "IV", "IIIA"], merge="stages").tolist()
    ['III', 'I', 'IV', 'III']
    """
    column = as_column(groups, "groups")
    codes, levels = pd.factorize(column)
    categorical = isinstance(column.dtype, pd.CategoricalDtype)
    if not categorical:
        reject_continuous(levels, "groups")
    rename = _map_labels(merge, [format_group(level) for level in levels])
    names = [rename[format_group(level)] for level in levels]
    if order is not None:
        order = list(dict.fromkeys(map(format_group, order)))
        if unlisted := set(names) - set(order):
            raise InputError(f"The order of the groups lacks {format_examples(sorted(unlisted))}.")
    elif categorical and column.dtype.ordered:
        order = [rename.get(format_group(level)) for level in column.dtype.categories]
    else:
        order = sorted(names, key=make_natural_key)

    labels = pd.Series(np.array([*names, None], object)[codes], get_row_labels(groups))
    sizes = labels.value_counts()
    small = sizes.index[sizes < check_count("min_size", min_size)]
    if len(small):
        logging.getLogger("gpudep").info(
            f"Left out {format_count(sizes[small].sum(), 'sample')} in groups of fewer than "
            f"{min_size}: {format_examples(small, 8)}."
        )
    kept = [name for name in dict.fromkeys(order) if name in sizes.index and name not in small]
    labels = labels.where(labels.isin(kept)).astype(pd.CategoricalDtype(kept, ordered=True))
    return labels.rename(getattr(groups, "name", None))


def _map_labels(merge: str | Mapping[Any, Any] | None, names: list[str]) -> dict[str, str]:
    if isinstance(merge, Mapping):
        replacements = {format_group(old): format_group(new) for old, new in merge.items()}
        if not replacements.keys() & set(names):
            existing = format_examples(names, 8)
            raise InputError(f"None of the groups to merge exists. There are {existing}.")
        return {name: replacements.get(name, name) for name in names}
    check_choice("merge, unless it is a mapping,", merge, [None, "stages"])
    stages = {name: _STAGE.fullmatch(name) if merge else None for name in names}
    return {name: stage[1] + stage[2].upper() if stage else name for name, stage in stages.items()}


def format_group(label: Any) -> str:
    """Format 3.0 as "3": an integer column with missing values is read as floats."""
    is_integer = isinstance(label, float | np.floating) and float(label).is_integer()
    return str(int(label)) if is_integer else str(label)


def make_natural_key(label: str) -> tuple:
    """Order numbers by value, whether Arabic or Roman, and before any text."""
    if re.fullmatch(r"-?\d+(\.\d+)?", label):
        return (("", float(label)),)
    if (stage := _STAGE.fullmatch(label)) and stage[2].upper() in _ROMAN:
        label = f"{stage[1]}{_ROMAN[stage[2].upper()]}{stage[3] or ''}"
    runs = re.findall(r"(\D*)(\d*)", label.casefold())[:-1]
    return tuple((text, float(digits or -1)) for text, digits in runs)


class Contrast(NamedTuple):
    name: str
    sides: np.ndarray  # each group's side: 0 for the reference, 1, or -1 if it is excluded


def list_contrasts(names: Sequence[str], which: str | None) -> list[Contrast]:
    """Two groups have none, since the overall test is their only contrast."""
    check_choice("contrasts", which, [None, *CONTRASTS])
    groups = np.arange(len(names))
    if which is None or len(names) < 3:
        return []
    if which == "rest":
        return [Contrast(f"{name}_vs_rest", 1 * (groups == g)) for g, name in enumerate(names)]
    pairs = pairwise(enumerate(names)) if which == "adjacent" else combinations(enumerate(names), 2)
    return [
        Contrast(f"{first}_vs_{second}", (groups == g) + 2 * (groups == h) - 1)
        for (g, first), (h, second) in pairs
    ]
