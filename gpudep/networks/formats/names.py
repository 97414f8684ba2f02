"""Node names and levels as text."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from gpudep.errors import InputError, format_examples


def format_level(level: Any) -> str:
    """Return the text of `level`. pandas stores integers as floats beside missing values."""
    is_integer = isinstance(level, float | np.floating) and level.is_integer()
    return str(int(level) if is_integer else level)


def format_unique(names: Iterable[object]) -> list[str]:
    """Return the names as text. Raise if two of them become equal."""
    texts = [format_level(name) for name in names]
    if clashes := [text for text, count in Counter(texts).items() if count > 1]:
        raise InputError(
            f"Two names would both be written as {format_examples(clashes)}. Rename one."
        )
    return texts


def quote_name(name: str) -> str:
    return '"' + name.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'
