"""Decides whether a numeric target or group column holds labels or a measurement."""

from typing import TYPE_CHECKING, Annotated

from gpudep.cli.options import DATA, option
from gpudep.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

MAX_NUMERIC_LABELS = 20

Categorical = Annotated[
    list[str] | None,
    option("The numbers in this column are unordered labels. Repeatable.", "COLUMN", DATA),
]
Numeric = Annotated[
    list[str] | None,
    option("The integers in this column are measurements. Repeatable.", "COLUMN", DATA),
]


def check_numeric_labels(
    outcomes: "pd.DataFrame", categorical: list[str] | None, numeric: list[str] | None = None
) -> "pd.DataFrame":
    """Return `outcomes` with the columns named in `categorical` converted to categories.

    `outcomes` holds the target or group columns after binning. Another column of integers with
    more than `MAX_NUMERIC_LABELS` distinct values raises InputError. Strata, batches and subjects
    are always labels, so callers do not pass them. A command that has --numeric passes the
    `numeric` columns, which are measurements.
    """
    from gpudep.io.columns import find_column

    declared = [find_column(outcomes, name, "target or group column") for name in categorical or []]
    for name, column in outcomes.drop(columns=declared).select_dtypes("number").items():
        values = column.dropna().unique()
        is_ambiguous = len(values) > MAX_NUMERIC_LABELS and (values % 1 == 0).all()
        if is_ambiguous and name not in (numeric or []):
            hint = f"--numeric {name} to test it as a number"
            if numeric is None:
                hint = f"--bin {name} to cut it at quantiles"
            raise InputError(
                f"Column {name!r} has {len(values):,} distinct integers from {values.min():.0f} to "
                f"{values.max():.0f}, which may be measurements or labels. Add {hint}, or "
                f"--categorical {name} to use each value as a label."
            )
    return outcomes.astype(dict.fromkeys(declared, "category"))
