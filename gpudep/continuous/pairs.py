"""All pairs of numeric columns of a table."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from gpudep import limits
from gpudep.backends.protocol import Backend
from gpudep.backends.selection import select_backend, validate_backend
from gpudep.continuous.columns import NumericColumns, read_columns
from gpudep.continuous.pair_batch import PairBatch, PairStatistics, estimate_draw_nanoseconds
from gpudep.continuous.statistic import MEASURES
from gpudep.errors import InputError, check_choice
from gpudep.resampling.checkpoint.store import CheckpointPath
from gpudep.resampling.options import Identity, RunOptions
from gpudep.resampling.runner import SCREEN_FIRST_CHECK, run_screen
from gpudep.resampling.stopping import Plan
from gpudep.resampling.study import Study
from gpudep.results.metadata import ResultKind
from gpudep.results.pair_table import check_filters, list_pairs, make_pair_table, select_significant
from gpudep.runtime.seeds import Rng


def pairwise(
    data: Any,
    *,
    given: Any = None,
    measure: str = "dcor",
    missing: str = "omit",
    backend: str | None = None,
) -> pd.DataFrame:
    """Compute a measure for every pair of numeric columns, as a square table.

    Parameters
    ----------
    data
        A table with one row for each sample.
    given
        Names of categorical columns of `data`, or their values. See `dcov`.
    measure
        "dcov", "dcor", "u_dcov_sqr" or "u_dcor_sqr".
    missing, backend
        As in `dcov`. Each pair uses its own complete rows, and is NaN if it has none.

    Examples
    --------
    >>> pairwise({"x": [-2, -1, 0, 1, 2], "y": [4, 1, 0, 1, 4]}).round(4)
            x       y
    x  1.0000  0.5159
    y  0.5159  1.0000
    """
    validate_backend(backend)
    check_choice("measure", measure, MEASURES)
    table, names = read_columns(data, given, missing)
    limits.SQUARE_COLUMNS.check(len(names))
    matrix = np.empty((len(names), len(names)))
    for pairs, values in _iter_statistics(table, measure, with_diagonal=True):
        matrix[pairs[:, 0], pairs[:, 1]] = matrix[pairs[:, 1], pairs[:, 0]] = values
    result = pd.DataFrame(matrix, index=names, columns=names, copy=False)
    result.attrs = {"backend": "cpu", "backend_reason": "continuous measures run on the CPU"}
    result.attrs["kind"] = ResultKind.PAIRWISE.value
    return result


def screen_pairs(
    data: Any,
    *,
    given: Any = None,
    measure: str = "dcor",
    min_statistic: float | None = None,
    max_pvalue: float | None = None,
    method: str = "auto",
    n_resamples: int | None = None,
    missing: str = "omit",
    rng: Rng = None,
    backend: str | None = None,
    client: Any = None,
    checkpoint: CheckpointPath = None,
) -> pd.DataFrame:
    """Test every pair of numeric columns for independence.

    Parameters
    ----------
    data, given, measure, missing
        As in `pairwise`.
    min_statistic, max_pvalue
        As in `gpudep.screen_pairs`: test only, or keep only, the pairs that pass.
    method
        As in `independence_test`, except that "auto" gives the strongest pairs a proven upper
        bound on their p-values instead of an estimate.
    n_resamples
        For "auto", the default is 5e6 divided by the number of rows, from 10,000 to 100,000.
    rng, backend, client, checkpoint
        As in `gpudep.independence_test`.

    Returns
    -------
    One row for each pair, with the columns of `gpudep.screen_pairs`.
    """
    check_choice("measure", measure, MEASURES)
    check_filters(min_statistic, max_pvalue)
    table, names = read_columns(data, given, missing)
    if len(names) < 2:
        raise InputError("The table needs at least two columns besides the strata.")
    row_count = table.values.shape[1]
    if n_resamples is None and method == "auto":
        n_resamples = min(max(5 * 10**6 // row_count, 10**4), 10**5)
    options = RunOptions(method, n_resamples, rng, backend, client, checkpoint)
    plan = options.make_plan(SCREEN_FIRST_CHECK)

    total = len(names) * (len(names) - 1) // 2
    selected = None if min_statistic is None else _select_pairs(table, measure, min_statistic)
    tested = total if selected is None else len(selected)
    limits.KEPT_PAIRS.check(tested * (max_pvalue or 1))
    group_count = min(tested, len(names) * len(np.unique(table.patterns)))
    nanoseconds = estimate_draw_nanoseconds(row_count, tested, group_count)
    choice = select_backend(backend, nanoseconds * plan.estimate_draws(1), data)
    keep = None if max_pvalue is None else partial(select_significant, max_pvalue)
    prepare = partial(_prepare_batch, table, selected, measure, plan, options.seed)
    study = Study(table.plan_chunks(tested), prepare, plan, keep)
    settings = {"min_statistic": min_statistic, "max_pvalue": max_pvalue, "measure": measure}
    inputs = {"data": table.values, "strata": table.bounds}
    identity = Identity("continuous.screen_pairs", inputs, settings)
    make_table = partial(make_pair_table, names)
    result = run_screen(ResultKind.PAIRS, study, choice, options, identity, make_table)
    result.attrs |= {"n_pairs": total, "n_rows": row_count, "statistic": measure}
    result.attrs["n_isolated"] = int(np.count_nonzero(np.diff(table.bounds) == 1))
    return result


def _iter_statistics(
    table: NumericColumns, measure: str, with_diagonal: bool
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield blocks of pairs and their statistics."""
    count = len(table.values) + with_diagonal
    for chunk in table.plan_chunks(count * (count - 1) // 2):
        pairs = list_pairs(chunk) - [0, with_diagonal]
        yield pairs, PairStatistics(table, pairs, measure).values


def _select_pairs(table: NumericColumns, measure: str, min_statistic: float) -> np.ndarray:
    min_statistic -= 1e-12 * abs(min_statistic)  # Rounding must not drop a tie.
    matches = []
    match_count = 0
    for pairs, values in _iter_statistics(table, measure, with_diagonal=False):
        matches.append(pairs[values >= min_statistic])
        match_count += len(matches[-1])
        limits.KEPT_PAIRS.check(match_count)
    return np.concatenate(matches)


def _prepare_batch(
    table: NumericColumns,
    selected: np.ndarray | None,
    measure: str,
    plan: Plan,
    seed: int,
    chunk: slice,
    backend: Backend,
) -> PairBatch:
    pairs = list_pairs(chunk) if selected is None else selected[chunk]
    return PairBatch(table, pairs, measure, plan, seed)
