"""Groups of features that are tested together: named sets, and windows around targets."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpudep.errors import InputError, check_count, format_count, format_examples, log
from gpudep.inputs.column_source import ColumnSource
from gpudep.linear.adjustments import get_variants
from gpudep.linear.analysis import ADJUSTMENT
from gpudep.linear.kinship import ALL_CHROMOSOMES


class Groups(NamedTuple):
    """Group g holds the features `features[starts[g]:stops[g]]`. Windows overlap there."""

    names: pd.Index
    features: np.ndarray
    starts: np.ndarray
    stops: np.ndarray

    def get_members(self, group: int) -> np.ndarray:
        return np.sort(self.features[self.starts[group] : self.stops[group]])

    def pool_adjustments(self, adjustments: np.ndarray) -> np.ndarray:
        """Return one adjustment for each group that is valid for all of its members."""
        pooled = np.zeros(len(self.names), ADJUSTMENT)
        pooled["chromosome"] = ALL_CHROMOSOMES
        for group in np.flatnonzero(self.stops > self.starts).tolist():
            members = adjustments[self.get_members(group)]
            if np.ptp(members["chromosome"]) == 0:
                pooled["chromosome"][group] = members["chromosome"][0]
            pooled["uses_sex"][group] = members["uses_sex"].any()
        return pooled


def match_sets(sets: Any, source: ColumnSource) -> Groups:
    if not isinstance(sets, Mapping) or not sets:
        raise InputError("must map each set's name to the names of its features.", parameter="sets")
    if not source.names.is_unique:
        raise InputError("needs features with unique names.", parameter="sets")
    listed = [
        [names] if np.isscalar(names) else list(dict.fromkeys(names)) for names in sets.values()
    ]
    names = pd.Index([name for members in listed for name in members])
    features = source.names.get_indexer(names)
    if (is_unknown := features < 0).all():
        raise InputError(
            f"lists {format_examples(names)}, but the features are "
            f"{format_examples(source.names)}.",
            parameter="sets",
        )
    if is_unknown.any():
        unknown = names[is_unknown].unique()
        count = format_count(len(unknown), "name")
        log.info(f"The sets have {count} that the data lacks: {format_examples(unknown)}.")
    offsets = np.append(0, np.cumsum(~is_unknown))[np.cumsum([0, *map(len, listed)])]
    index = pd.Index(list(sets), name="set", tupleize_cols=False)
    return Groups(index, features[~is_unknown], offsets[:-1], offsets[1:])


def find_windows(positions: Any, window: int, targets: pd.Index, source: ColumnSource) -> Groups:
    """Group the variants within `window` base pairs of each target."""
    window = check_count("window", window, minimum=0)
    variants = get_variants(source)
    if variants is None:
        raise InputError("needs data from read_genotypes.", parameter="target_positions")
    positions = _align_positions(positions, targets)
    codes, labels = pd.factorize(variants["chromosome"])
    codes_by_name, chromosomes = pd.factorize(_normalize_chromosomes(labels))
    target_codes = chromosomes.get_indexer(_normalize_chromosomes(positions["chromosome"]))
    if (target_codes < 0).all():
        raise InputError(
            f"has the chromosomes {format_examples(positions['chromosome'].dropna().unique())}, "
            f"but the variants are on {format_examples(labels)}.",
            parameter="target_positions",
        )
    # Complex numbers sort by their real part and then their imaginary part.
    loci = codes_by_name[codes] + 1j * variants["position"].to_numpy()
    features = np.flatnonzero(loci.imag > 0)
    features = features[np.argsort(loci[features], kind="stable")]
    starts, ends = (positions[name].fillna(0).to_numpy(float) for name in ("start", "end"))
    first = np.searchsorted(loci[features], target_codes + 1j * (starts - window))
    last = np.searchsorted(loci[features], target_codes + 1j * (ends + window), "right")
    return Groups(targets, features, first, last)


def _align_positions(positions: Any, targets: pd.Index) -> pd.DataFrame:
    """Return `chromosome`, `start` and `end` for each target, missing where it is not listed."""
    if isinstance(positions, pd.DataFrame):
        positions = positions.rename(columns=lambda name: str(name).casefold())
        if "position" in positions:
            positions = positions.assign(start=positions["position"], end=positions["position"])
    if not isinstance(positions, pd.DataFrame) or not {"chromosome", "start", "end"} <= {
        *positions
    }:
        raise InputError(
            "must be a table with the column chromosome, and position or else start and end.",
            parameter="target_positions",
        )
    if not positions.index.is_unique or not targets.isin(positions.index).any():
        raise InputError(
            f"must have one row for each target, named like {format_examples(targets)}, but has "
            f"{format_examples(positions.index)}.",
            parameter="target_positions",
        )
    positions = positions[["chromosome", "start", "end"]].dropna()
    ends = positions[["start", "end"]].apply(pd.to_numeric, errors="coerce")
    if ends.isna().any(axis=None):
        raise InputError("has positions that are not numbers.", parameter="target_positions")
    chromosomes = positions["chromosome"].convert_dtypes().astype(str)
    aligned = {"chromosome": chromosomes, "start": ends.min(axis=1), "end": ends.max(axis=1)}
    return pd.DataFrame(aligned).reindex(targets)


def _normalize_chromosomes(names: Any) -> pd.Index:
    return pd.Index([str(name).casefold().removeprefix("chr") for name in names])
