"""Warns of distinct labels that are probably variants of one label."""

import unicodedata
import warnings
from collections.abc import Iterable

import pandas as pd

from gpudep.errors import DataWarning, format_examples


def warn_near_duplicate_labels(table: pd.DataFrame) -> None:
    """Warn without merging, because `Aa` and `aa` can be two genotypes."""
    text = table.select_dtypes(["object", "category", "string"])
    # One pass over all labels usually avoids the per-column loop of a wide table.
    if not _find_near_duplicate(pd.unique(text.to_numpy().ravel("K"))):
        return
    pairs = {
        name: pair for name, cells in text.items() if (pair := _find_near_duplicate(cells.unique()))
    }
    if pairs:
        (name, (first, second)), *others = pairs.items()
        also = f" The same goes for labels in {format_examples(dict(others))}." if others else ""
        message = (
            f"Column {name!r} has both {first!r} and {second!r}, which count as different labels. "
            f"If they are one, spell them alike.{also}"
        )
        warnings.warn(message, DataWarning, stacklevel=2)


def _find_near_duplicate(labels: Iterable[object]) -> tuple[str, str] | None:
    """Return two labels that differ only in case, character width, spacing or a final point."""
    seen: dict[str, str] = {}
    for label in labels:
        if isinstance(label, str):
            key = "".join(unicodedata.normalize("NFKC", label).casefold().split()).removesuffix(".")
            if seen.setdefault(key, label) != label:
                return seen[key], label
    return None
