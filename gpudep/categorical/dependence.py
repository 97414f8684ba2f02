"""Measures of dependence between two categorical variables, and in tables of counts."""

from typing import Any

import numpy as np
import pandas as pd

from gpudep.backends.selection import select_backend, validate_backend
from gpudep.categorical.cells import make_cells
from gpudep.categorical.counts import as_tables, check_counts
from gpudep.categorical.measures import Measure
from gpudep.categorical.sample import Sample
from gpudep.categorical.tables import Tables, compute_statistics
from gpudep.inputs.frames import Rows, as_column, get_row_labels, split_given
from gpudep.runtime.device_arrays import is_on_device, to_host


def dependence(
    x: Any,
    y: Any,
    *,
    given: Any = None,
    measure: str = "dcor",
    combine: str | None = "mean",
    missing: str = "omit",
    backend: str | None = None,
) -> Any:
    """How strongly two categorical variables depend on each other.

    Parameters
    ----------
    x, y
        Labels of any type, one for each sample. Two pandas inputs align by index.
    given
        One column or several, whose combinations are the strata to condition on.
    measure
        "dcor" or "dcov" (0/1 metric); "u_dcor_sqr" or "u_dcov_sqr", their U-centred forms;
        "chi2", Pearson's statistic; or "mi", mutual information in bits.
    combine
        How strata make one value: "mean" weights them by size ("chi2" is summed), "max" takes the
        largest, and "max_z" the largest after standardising each under permutation. None returns a
        Series of each stratum's value. A stratum in which x or y is constant adds nothing.
    missing
        "omit" uses the complete rows, "level" makes missing a category, and "raise" raises.
    backend
        "auto", "cpu" or "cuda". The default is ``GPUDEP_BACKEND``, else "auto".

    Examples
    --------
    >>> round(dependence(list("aabbcc"), list("xxyyyy"), measure="mi"), 3)
    0.918
    """
    selected = Measure.from_name(measure, "max" if combine is None else combine)
    sample = Sample.from_inputs(x, y, given, missing)
    validate_backend(backend)
    cells = sample.count_cells()
    if combine in ("mean", "max"):
        return float(compute_statistics(cells, selected.formula)[0])
    tables = Tables(cells, selected)
    if combine is not None:
        return float(tables.statistic[0])
    values = np.zeros(sample.strata.levels)
    values[tables.summary.stratum] = tables.compute_stratum_statistics()
    return _index_by_stratum(values, sample, given)


def _index_by_stratum(values: np.ndarray, sample: Sample, given: Any) -> pd.Series:
    strata, first = np.unique(sample.strata.codes, return_index=True)
    strata, first = strata[strata >= 0], first[strata >= 0]
    rows, levels, names = Rows("x", len(sample.x.codes), sample.names), [], []
    for variable in split_given(given, rows.n):
        column = as_column(variable, "given")
        positions = rows.find_positions("given", len(column), get_row_labels(variable))
        levels.append(column[first if positions is None else positions[first]])
        names.append(getattr(variable, "name", None))
    if not levels:
        return pd.Series(values)
    # A MultiIndex can sort labels of mixed types.
    series = pd.Series(values[strata], pd.MultiIndex.from_arrays(levels, names=names)).sort_index()
    return series if len(levels) > 1 else series.set_axis(series.index.get_level_values(0))


def dcor(
    x: Any, y: Any, *, given: Any = None, missing: str = "omit", backend: str | None = None
) -> float:
    """Distance correlation, from 0 to 1; with `given`, its mean over strata. See `dependence`.

    Examples
    --------
    >>> dcor(["a", "a", "b", "b"], [1, 1, 2, 2])
    1.0
    """
    return dependence(x, y, given=given, measure="dcor", missing=missing, backend=backend)


def dcov(
    x: Any, y: Any, *, given: Any = None, missing: str = "omit", backend: str | None = None
) -> float:
    """Distance covariance, √Σ(p_rc - p_r p_c)²; with `given`, its mean over strata.

    See `dependence` for the parameters.
    """
    return dependence(x, y, given=given, measure="dcov", missing=missing, backend=backend)


def table_dependence(
    tables: Any,
    *,
    measure: str = "dcor",
    stratified: bool = False,
    combine: str | None = "mean",
    backend: str | None = None,
) -> Any:
    """`dependence` for tables of counts, any number at once.

    Parameters
    ----------
    tables
        Counts of the shape (..., rows, columns), or (..., strata, rows, columns) if `stratified`.

    Returns
    -------
    A float for one table, else an array of the stack's shape. CuPy input gives CuPy output.

    Examples
    --------
    >>> table_dependence([[[5, 0], [0, 5]], [[3, 3], [2, 2]]])
    array([1., 0.])
    """
    selected = Measure.from_name(measure, "mean" if combine is None else combine)
    counts, shape = as_tables(tables, stratified and combine is not None)
    # A GPU cannot win back the time that it takes to send it tables which are used once.
    device = select_backend(backend, 0, counts).backend
    if combine == "max_z":
        host = counts.get() if is_on_device(counts) else counts
        check_counts(host)
        values = device.xp.asarray(Tables(make_cells(host), selected).statistic)
    else:
        values = device.compute_table_statistics(counts, selected.formula)
        if bool(device.xp.isnan(values.sum())):
            check_counts(counts.get() if is_on_device(counts) else counts)
    if not shape:
        return float(values[0])
    values = values.reshape(shape)
    return values if is_on_device(counts) and device.name == "cuda" else to_host(values)
