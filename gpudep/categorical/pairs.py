"""All pairs of columns of a table."""

import warnings
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from gpudep import limits
from gpudep.backends.protocol import Backend
from gpudep.backends.selection import select_backend
from gpudep.backends.types import Codes
from gpudep.categorical.all_pairs import AllPairs
from gpudep.categorical.columns import Columns
from gpudep.categorical.measures import Measure
from gpudep.categorical.sex_linked import count_confounded_variants
from gpudep.categorical.small_strata import (
    CMH_REVISION,
    can_use_cmh,
    count_isolated_rows,
    has_small_strata,
    make_screen_batch,
)
from gpudep.errors import DataWarning, Hint, InputError, format_examples
from gpudep.inputs.labels import Labels, align_strata, find_identifiers
from gpudep.resampling.batch import Batch
from gpudep.resampling.options import Identity, RunOptions
from gpudep.resampling.runner import SCREEN_FIRST_CHECK, run_screen
from gpudep.resampling.study import Study
from gpudep.results.metadata import ResultKind
from gpudep.results.pair_table import list_pairs, make_pair_table, select_significant


def pairwise(
    data: Any,
    *,
    given: Any = None,
    measure: str = "dcor",
    combine: str = "mean",
    missing: str = "omit",
    backend: str | None = None,
) -> pd.DataFrame:
    """The `dependence` of every pair of columns, as a square table.

    `given` names columns of `data` or holds the values. Each pair uses its own complete rows.

    Examples
    --------
    >>> pairwise({"a": [1, 1, 2, 2], "b": [5, 5, 7, 7], "c": [0, 1, 0, 1]})
         a    b    c
    a  1.0  1.0  0.0
    b  1.0  1.0  0.0
    c  0.0  0.0  1.0
    """
    columns, pairs = _read_pairs(data, given, Measure.from_name(measure, combine), missing)
    limits.SQUARE_COLUMNS.check(len(columns))
    choice = select_backend(backend, pairs.nanoseconds, columns.data)
    values = compute_pair_matrix(choice.backend, pairs.codes, pairs.strata, pairs.measure)
    table = pd.DataFrame(values, index=columns.names, columns=columns.names, copy=False)
    table.attrs = {"backend": choice.backend.name, "backend_reason": choice.reason}
    table.attrs["kind"] = ResultKind.PAIRWISE.value
    return table


def compute_pair_matrix(
    backend: Backend, codes: Codes, strata: Labels, measure: Measure
) -> np.ndarray:
    pairs, count = AllPairs(codes, strata, measure), len(codes.levels)
    narrow = pairs.narrow
    values = next(pairs.compute_row_blocks(backend, count))[1] if len(narrow) else np.empty((0, 0))
    if not np.array_equal(narrow, np.arange(count)):
        values, among_narrow = np.empty((count, count)), values
        values[np.ix_(narrow, narrow)] = among_narrow
    for chunk, statistic in pairs.compute_wide_statistics(backend):
        values[chunk[:, 0], chunk[:, 1]] = values[chunk[:, 1], chunk[:, 0]] = statistic
    return values


def screen_categorical_pairs(
    data: Any,
    given: Any,
    measure: Measure,
    min_statistic: float | None,
    max_pvalue: float | None,
    missing: str,
    options: RunOptions,
) -> pd.DataFrame:
    columns, pairs = _read_pairs(data, given, measure, missing)
    plan = options.make_plan(SCREEN_FIRST_CHECK)
    if len(columns) < 2:
        raise InputError("The table needs at least two columns besides the strata.")
    uses_cmh = can_use_cmh(pairs.measure) and has_small_strata(pairs.strata)
    if uses_cmh and min_statistic is not None:
        raise InputError(
            f"filters by {measure.name}, which says little in strata this small.",
            parameter="min_statistic",
            hint=Hint("Use {max_pvalue}."),
        )
    total = len(columns) * (len(columns) - 1) // 2
    work = pairs.nanoseconds if min_statistic else plan.estimate_draws(total) * 200
    choice = select_backend(options.backend, work, columns.data)

    selected = None if min_statistic is None else pairs.select_pairs(choice.backend, min_statistic)
    tested = total if selected is None else len(selected)
    limits.KEPT_PAIRS.check(tested * (max_pvalue or 1))
    keep = None if max_pvalue is None else partial(select_significant, max_pvalue)
    prepare = partial(_prepare_batch, pairs, selected, options.seed, uses_cmh)
    settings = {"min_statistic": min_statistic, "max_pvalue": max_pvalue, **pairs.measure.options}
    inputs = {"data": pairs.codes, "strata": pairs.strata}
    identity = Identity("screen_pairs", inputs, settings, CMH_REVISION if uses_cmh else None)
    study = Study(pairs.plan_chunks(tested), prepare, plan, keep)
    make_table = partial(make_pair_table, columns.names)
    table = run_screen(ResultKind.PAIRS, study, choice, options, identity, make_table)
    table.attrs["n_pairs"] = total
    table.attrs["n_rows"] = int(np.count_nonzero(pairs.strata.codes >= 0))
    table.attrs["n_isolated"] = count_isolated_rows(pairs.strata)
    table.attrs["statistic"] = "cmh" if uses_cmh else measure.name
    return table


def _read_pairs(data: Any, given: Any, measure: Measure, missing: str) -> tuple[Columns, AllPairs]:
    columns = Columns(data, missing)
    strata = align_strata(columns.rows, columns.pop_columns(given) or given, missing)
    if count_confounded_variants(data, given, strata) > 1:
        raise InputError(
            "Variants on chromosomes X and Y are associated with each other through sex.",
            hint=Hint("Add {given}, or select one sex.", given="sex"),
        )
    if not len(columns):
        raise InputError("The table has no columns besides the strata.")
    codes = columns.encode()
    if len(named := columns.names[find_identifiers(codes)]):
        message = (
            f"Nearly every row has its own level in {format_examples(named)}. Is it an identifier?"
        )
        warnings.warn(message, DataWarning, stacklevel=4)
    return columns, AllPairs(codes, strata, measure)


def _prepare_batch(
    pairs: AllPairs,
    selected: np.ndarray | None,
    seed: int,
    uses_cmh: bool,
    chunk: slice,
    backend: Backend,
) -> Batch:
    indices = list_pairs(chunk) if selected is None else selected[chunk]
    batch = make_screen_batch(pairs.count_cells(backend, indices), pairs.measure, seed, uses_cmh)
    batch.columns["pair"] = indices
    return batch
