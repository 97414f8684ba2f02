"""From a batch's counts to its p-values."""

from collections.abc import Callable, Sequence

import numpy as np

from gpudep.backends.protocol import Backend
from gpudep.resampling.batch import Batch
from gpudep.resampling.counting import Counts
from gpudep.resampling.stopping import Plan
from gpudep.resampling.tails.tail import Tail
from gpudep.results.notes import repeat_text
from gpudep.results.outcome import MIN_PVALUE, Columns

Tails = dict[tuple[int, int], Tail]  # by component and test; they do not depend on the draws

_EXACT_ENUMERATION_LIMIT = 20_000_000  # arrangements that take seconds


def list_tail_keys(batch: Batch, plan: Plan, counts: Counts, exit_draws: np.ndarray) -> np.ndarray:
    """Return the (component, test) rows whose p-values `plan` enumerates or estimates."""
    if plan.method not in ("auto", "exact"):
        return np.empty((0, 2), np.int64)
    required = ~np.isnan(batch.threshold)
    if plan.method == "auto":
        required &= plan.should_estimate_tail(counts.draws, counts.exceedances, exit_draws)
    return np.argwhere(required)


def find_tails(
    batch: Batch,
    backend: Backend,
    plan: Plan,
    keys: np.ndarray,
    tails: Tails,
    on_tails: Callable[[], None],
) -> None:
    """Add to `tails` those of `keys` that it lacks and that the batch has a method for."""

    def record(finished_keys: np.ndarray, results: Sequence[Tail | None]) -> None:
        pairs = zip(finished_keys.tolist(), results, strict=True)
        if available := {(component, test): tail for (component, test), tail in pairs if tail}:
            tails.update(available)
            on_tails()

    keys = keys[[tuple(key) not in tails for key in keys.tolist()]] if tails else keys
    if plan.method == "exact":
        # One at a time, since each may fill much of the memory budget.
        for index, (component, test) in enumerate(keys.tolist()):
            tail = batch.enumerate_tail(test, component, _EXACT_ENUMERATION_LIMIT)
            record(keys[index : index + 1], [tail])
    elif len(keys):
        batch.estimate_tails(backend, keys, record)


def select_unresolved_keys(plan: Plan, keys: np.ndarray, tails: Tails) -> np.ndarray:
    """Return the keys without a tail, or with a bound that `n_resamples` draws could lower."""

    def is_unresolved(tail: Tail | None) -> bool:
        return tail is None or (tail.is_bound and tail.pvalue * (1 + plan.n_resamples) > 1)

    return keys[[is_unresolved(tails.get((component, test))) for component, test in keys.tolist()]]


def compute_simes_factors(pvalues: np.ndarray) -> np.ndarray:
    """Return count / rank along the first axis. Ties take their highest rank; NaN has none."""
    ranks = (pvalues[:, None] >= pvalues).sum(axis=1)
    return ranks.max(axis=0) / np.maximum(ranks, 1)


def make_report(batch: Batch, plan: Plan, counts: Counts, tails: Tails) -> Columns:
    """Return the batch's columns and p-values. The components' p-values are combined."""
    pvalue, method, error, is_bound = _compute_pvalues(batch, plan, counts, tails)
    component_count, test_count = pvalue.shape
    tests = np.arange(test_count)
    if batch.uses_simes:
        factors = compute_simes_factors(pvalue)
        best = np.nan_to_num(factors * pvalue, nan=np.inf).argmin(axis=0), tests
        factor = factors[best]
        is_bound = is_bound | (is_bound & (pvalue <= pvalue[best])).any(axis=0)
    else:
        best = pvalue.argmin(axis=0), tests
        factor = component_count
    return batch.columns | {
        "pvalue": np.minimum(1.0, factor * pvalue[best]),
        "pvalue_error": factor * error[best],
        "pvalue_is_bound": is_bound[best],
        "method": method[best],
        "n_resamples": counts.draws,
        "component_pvalues": pvalue.T,
        "threshold": batch.threshold[0],
    }


def _compute_pvalues(
    batch: Batch, plan: Plan, counts: Counts, tails: Tails
) -> tuple[np.ndarray, ...]:
    """Return the fields of `Tail`, each as (components, tests)."""
    testable = ~np.isnan(batch.threshold)
    drawing_method = "permutation" if plan.first_check is None else "sequential"
    method = repeat_text(drawing_method if plan.n_resamples else plan.method, testable.shape)
    pvalue, error = np.full((2, *testable.shape), np.nan)
    is_bound = np.zeros(testable.shape, bool)

    if plan.method == "asymptotic":
        pvalue = np.where(testable, batch.compute_asymptotic_pvalues(), np.nan)
    elif plan.n_resamples:
        pvalue = np.where(testable, (1 + counts.exceedances) / (1 + counts.draws), np.nan)
        error = np.sqrt(pvalue * (1 - pvalue) / (1 + counts.draws))
        is_bound = testable & (counts.exceedances == 0)
    for key, tail in tails.items():
        if not (tail.is_bound and tail.pvalue >= pvalue[key]):
            pvalue[key], method[key], error[key], is_bound[key] = tail
    is_bound &= ~(pvalue < batch.min_pvalue)
    pvalue = np.maximum(pvalue, batch.min_pvalue)
    return np.clip(pvalue, MIN_PVALUE, 1.0), method, error, is_bound | (pvalue < MIN_PVALUE)
