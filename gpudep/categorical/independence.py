"""Tests of independence, conditional independence and homogeneity."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpudep.backends.protocol import Backend
from gpudep.backends.selection import select_backend
from gpudep.categorical.cells import estimate_table_bytes, make_cells
from gpudep.categorical.counts import as_tables, check_counts
from gpudep.categorical.measures import Measure
from gpudep.categorical.sample import Sample
from gpudep.categorical.small_strata import (
    CMH_REVISION,
    SeparateTests,
    can_use_cmh,
    count_isolated_rows,
    has_small_strata,
    is_mostly_small,
    make_cmh_batch,
)
from gpudep.categorical.tables import make_test_tables
from gpudep.inputs.labels import combine_labels
from gpudep.resampling.batch import Batch
from gpudep.resampling.checkpoint.store import CheckpointPath
from gpudep.resampling.chunks import plan_chunks
from gpudep.resampling.execution import run_study
from gpudep.resampling.options import Identity, RunOptions
from gpudep.resampling.runner import TEST_FIRST_CHECK, run_test
from gpudep.resampling.study import Study
from gpudep.results.test_result import Result, make_result
from gpudep.runtime.device_arrays import is_on_device
from gpudep.runtime.seeds import Rng


def independence_test(
    x: Any,
    y: Any,
    *,
    given: Any = None,
    measure: str = "dcov",
    combine: str = "mean",
    method: str = "auto",
    n_resamples: int | None = None,
    missing: str = "omit",
    rng: Rng = None,
    backend: str | None = None,
    client: Any = None,
    checkpoint: CheckpointPath = None,
) -> Result:
    """Test whether two categorical variables are independent, overall or within strata.

    Parameters
    ----------
    x, y, given, measure, combine, missing, backend
        As in `dependence`. Labels are permuted within strata, among the complete rows. Where
        most strata are small, as matched pairs are, the default statistic is that of `cmh_test`,
        and the result's `note` says so.
    method
        "permutation" draws exactly `n_resamples`. "sequential" stops once 20 draws have reached
        the statistic. "exact" enumerates, and "asymptotic" uses a large-sample distribution.
        "auto" is sequential, and finds a p-value too small to count by enumeration or estimation.
    n_resamples
        The most permutations to draw: 100,000 by default, or 9,999 for "permutation".
    rng
        A seed, a NumPy Generator, or None for a fresh seed.
    client
        A `distributed.Client`, whose workers share the work. The result stays the same.
    checkpoint
        A file in which progress is saved. The same call resumes from it, with its seed if `rng`
        is None, and a larger `n_resamples` extends it.

    Examples
    --------
    >>> x, y = list("aaaaabbbbb"), list("yyyyynnnnn")
    >>> round(independence_test(x, y, method="exact").pvalue, 5)
    0.00794
    """
    sample = Sample.from_inputs(x, y, given, missing)
    selected = Measure.from_name(measure, combine)
    options = RunOptions(method, n_resamples, rng, backend, client, checkpoint)
    identity = Identity("independence_test", {"data": sample}, selected.options)
    variables = sample.x, sample.y
    if can_use_cmh(selected) and any(has_small_strata(sample.strata, v) for v in variables):
        batch = make_cmh_batch(sample.count_cells(), options.seed)
        identity = identity._replace(revision=CMH_REVISION)
    else:
        batch = make_test_tables(sample.count_cells(), selected, options.seed)
    result = run_test(batch, options, identity, sample.n_omitted)
    result = replace(result, uses_cmh=identity.revision == CMH_REVISION)
    if given is not None and 2 * (isolated := count_isolated_rows(sample.strata)) > result.n:
        note = f"{isolated:,} of {result.n:,} rows are alone in their strata and add no evidence"
        return replace(result, note="; ".join(filter(None, [result.note, note])))
    return result


def homogeneity_test(
    x: Any,
    y: Any,
    z: Any,
    *,
    measure: str = "dcov",
    method: str = "auto",
    n_resamples: int | None = None,
    missing: str = "omit",
    rng: Rng = None,
    backend: str | None = None,
    client: Any = None,
    checkpoint: CheckpointPath = None,
) -> Result:
    """Test whether the joint distribution of `x` and `y` is the same at every level of `z`.

    The statistic is the dependence between the pair (x, y) and z. Equation 6.7 of the dissertation
    is twice the square of the default one, and ``measure="chi2"`` gives Pearson's test. The options
    are those of `independence_test`.
    """
    sample = Sample.from_inputs(x, y, z, missing, "z")
    selected = Measure.from_name(measure)
    options = RunOptions(method, n_resamples, rng, backend, client, checkpoint)
    cells = sample.pool_strata(combine_labels([sample.x, sample.y]), sample.strata).count_cells()
    identity = Identity("homogeneity_test", {"data": sample}, selected.options)
    tables = make_test_tables(cells, selected, options.seed)
    return run_test(tables, options, identity, sample.n_omitted)


def table_test(
    tables: Any,
    *,
    stratified: bool = False,
    measure: str = "dcov",
    combine: str = "mean",
    method: str = "auto",
    n_resamples: int | None = None,
    rng: Rng = None,
    backend: str | None = None,
    client: Any = None,
    checkpoint: CheckpointPath = None,
) -> Result:
    """`independence_test` for one table of counts, or for a stack of them.

    `tables` is (..., rows, columns), or (..., strata, rows, columns) if `stratified`. Empty rows
    and columns change nothing. For a stack, the result holds arrays of the stack's shape.

    Examples
    --------
    >>> round(table_test([[3, 1], [1, 3]], method="exact").pvalue, 4)
    0.4857
    """
    counts, shape = as_tables(tables, stratified)
    counts = counts.get() if is_on_device(counts) else counts
    check_counts(counts)
    selected = Measure.from_name(measure, combine)
    uses_cmh = np.zeros(len(counts), bool)
    if can_use_cmh(selected) and counts.shape[1] > 1:
        for margins in (counts.sum(axis=2), counts.sum(axis=3)):
            uses_cmh |= is_mostly_small(margins.sum(axis=2), margins.max(axis=2))
    options = RunOptions(method, n_resamples, rng, backend, client, checkpoint)
    stack = _Stack(counts, selected, options.seed, uses_cmh)
    revision = CMH_REVISION if uses_cmh.any() else None
    identity = Identity("table_test", {"data": counts}, selected.options, revision)
    if not shape:
        return run_test(stack.prepare_batch(slice(1)), options, identity)
    plan = options.make_plan(TEST_FIRST_CHECK)
    size = counts[0].size
    choice = select_backend(backend, plan.estimate_draws(len(counts)) * 20 * size)
    study = Study(
        plan_chunks(len(counts), estimate_table_bytes(size, size)), stack.prepare_batch, plan
    )
    return make_result(run_study(study, choice, options, identity), shape)


@dataclass(frozen=True)
class _Stack:
    counts: np.ndarray
    measure: Measure
    seed: int
    uses_cmh: np.ndarray  # per table

    def prepare_batch(self, chunk: slice, backend: Backend | None = None) -> Batch:
        cells = make_cells(self.counts[chunk])
        if len(self.uses_cmh) == 1 and self.uses_cmh[0]:
            return make_cmh_batch(cells, self.seed)
        if self.uses_cmh[chunk].any():
            return SeparateTests(cells, self.uses_cmh[chunk], self.measure, self.seed)
        return make_test_tables(cells, self.measure, self.seed)
