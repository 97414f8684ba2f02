"""The --subject option: rows that are not independent become one row per subject and group."""

from typing import TYPE_CHECKING, Annotated

from gpudep.cli.messages import log
from gpudep.cli.options import ANALYSIS, option
from gpudep.errors import InputError

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

    from gpudep.pathways.subjects import Units

Subject = Annotated[
    str | None,
    option("The independent unit, such as a donor; none if rows are.", "COLUMN", ANALYSIS),
]


def find_units(
    subjects: "pd.Series", outcome: "pd.Series", events: "pd.Series | None", strata: "pd.DataFrame"
) -> tuple["Units", "np.ndarray"]:
    """Return the units of the rows that have a subject and a group, and those rows' indices."""
    import numpy as np

    from gpudep.pathways.subjects import Units

    groups = _encode_outcome(outcome, events)
    rows = np.flatnonzero(subjects.notna() & (groups >= 0))
    if not len(rows):
        raise InputError(f"Column {subjects.name!r} has no value for any sample with a group.")
    stratum_codes = np.zeros(len(subjects), np.int64)
    if len(strata.columns):
        by_stratum = strata.groupby(list(strata.columns), dropna=False, observed=True)
        stratum_codes = by_stratum.ngroup().to_numpy()
    is_numeric = outcome.dtype != "category"
    units = Units.from_labels(
        subjects.to_numpy(object)[rows], groups[rows], stratum_codes[rows], is_numeric
    )
    if omitted_count := len(subjects) - len(rows):
        log.info(f"Left out {omitted_count:,} of the rows: they have no subject or no group.")
    for note in units.notes:
        log.info(note)
    return units, rows


def aggregate_covariates(covariates: "pd.DataFrame", units: "Units") -> "pd.DataFrame":
    """Return one row for each unit. Levels become codes."""
    import pandas as pd

    from gpudep.inputs.covariates import align_covariates
    from gpudep.inputs.frames import Rows

    rows = Rows("samples", len(covariates), covariates.index)
    names, values, is_categorical = units.aggregate_covariates(align_covariates(rows, covariates))
    table = pd.DataFrame(values, covariates.index[units.first_rows], names)
    return table.astype(dict.fromkeys(table.columns[is_categorical], "category"))


def check_rows(table: "pd.DataFrame", outcome: "pd.Series") -> None:
    """Raise InputError if a column of `table` looks like the independent unit."""
    from gpudep.pathways.response import cut_tertiles
    from gpudep.pathways.subjects import check_independent_rows

    codes = _encode_outcome(outcome, None)
    if outcome.dtype != "category":
        codes[codes >= 0] = cut_tertiles(codes[codes >= 0])
    check_independent_rows(table, codes)


def _encode_outcome(outcome: "pd.Series", events: "pd.Series | None") -> "np.ndarray":
    from gpudep.inputs.frames import Rows
    from gpudep.pathways.response import read_response

    if outcome.dtype == "category":
        return outcome.cat.codes.to_numpy("int64")
    response = read_response(Rows("samples", len(outcome), outcome.index), outcome, True, events)
    assert response is not None
    return response.encode_values()
