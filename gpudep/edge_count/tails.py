"""Small p-values of the group tests by tempering: how many runs each gets, and their average."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpudep.backends.host.swap_tails import make_swap_chain
from gpudep.backends.types import SwapChain
from gpudep.edge_count.definitions import EDGE_STATISTICS
from gpudep.edge_count.grouping import Grouping
from gpudep.resampling.tails.splitting import MIN_TAIL_PVALUE
from gpudep.resampling.tails.tail import Tail
from gpudep.runtime.seeds import derive_key

# A statistic has a mode for each group. Far in the tail, a chain can miss that of a small group.
_SMALL_GROUP_SIZE = 8
_SMALL_GROUP_MIN_PVALUE = 1e-8
# A group below this size, beside a much larger one, can fill a dense subgraph that is hard to find.
_DENSE_SUBGRAPH_SIZE = 24
_BOUND_MARGIN = 4  # An estimate this many times below the minimum p-value becomes that bound.

# (indices of tests, chain, key) -> the result of a backend's `estimate_edge_tails` or the like
RunTempering = Callable[[np.ndarray, SwapChain, int], np.ndarray]


class _Refinement(NamedTuple):
    """Further runs for the tests whose first estimate is below `max_pvalue`."""

    max_pvalue: float
    run_count: int = 1
    sweep_factor: int = 1
    first_run_margin: float = 1.0  # The first run continues this far below the minimum p-value.
    halves_sweeps: bool = False  # before `sweep_factor` applies, for a cheaper first run


def estimate_by_tempering(
    run_tempering: RunTempering, test_count: int, grouping: Grouping, name: str, key: np.uint64
) -> list[Tail]:
    """Return the tails of the component `name`. Each depends on its own test only."""
    sizes = grouping.cells[grouping.mixed].sum(axis=0)
    sizes = sizes[sizes > 0]
    min_pvalue = _SMALL_GROUP_MIN_PVALUE if sizes.min() < _SMALL_GROUP_SIZE else MIN_TAIL_PVALUE
    refinement = _choose_refinement(sizes, name)
    chain = make_swap_chain(grouping.design, min_pvalue / refinement.first_run_margin)
    if refinement.halves_sweeps:
        chain = chain._replace(step_count=chain.step_count // 2)
    pvalues, errors = run_tempering(np.arange(test_count), chain, int(key))[:, 0].T.copy()

    is_past_minimum = np.isnan(errors) & (pvalues <= chain.min_pvalue)
    refined = np.flatnonzero((pvalues < refinement.max_pvalue) & ~is_past_minimum)
    if len(refined):
        step_count = chain.step_count * refinement.sweep_factor
        chain = chain._replace(step_count=step_count, run_count=refinement.run_count)
        runs = run_tempering(refined, chain, int(derive_key(key, "refinement")))
        first_runs = np.column_stack([pvalues, errors])[refined, None]
        weights = np.array([1] + [refinement.sweep_factor] * refinement.run_count)
        pvalues[refined], errors[refined] = _average_runs(np.hstack([first_runs, runs]), weights)

    is_bound = np.isnan(errors) | (pvalues * _BOUND_MARGIN < min_pvalue)
    pvalues[is_bound] = np.maximum(pvalues[is_bound], min_pvalue)
    errors[is_bound] = np.nan
    # The observed arrangement is always in the tail.
    pvalues = np.clip(pvalues, 1 / grouping.n_arrangements, 1.0)
    fields = zip(pvalues.tolist(), errors.tolist(), is_bound.tolist(), strict=True)
    return [Tail(pvalue, "tempering", error, bound) for pvalue, error, bound in fields]


def _choose_refinement(sizes: np.ndarray, name: str) -> _Refinement:
    imbalance = sizes.max() / sizes.min()
    statistic = EDGE_STATISTICS.get(name)
    if statistic is None or statistic.blocks == ("degrees",):
        if imbalance > 1.5 and len(sizes) > 3:
            return _Refinement(1e-6, 2, 2, 10.0, halves_sweeps=True)
        return _Refinement(1e-7 if imbalance > 1.5 else 0.0)
    is_linear = statistic.power == "SIGNED"
    if imbalance >= 2.5 and sizes.min() < _DENSE_SUBGRAPH_SIZE:
        return _Refinement(1e-6, 2, 2, 1e2) if is_linear else _Refinement(1e-4, 4, 6, 1e4)
    if is_linear:
        return _Refinement(1e-7 if imbalance > 1.5 else 0.0)
    return _Refinement(1e-6, 1, 1) if imbalance <= 1.5 else _Refinement(1e-6, 2, 2, 1e2)


def _average_runs(runs: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return weighted means, and their standard errors or NaN where bounds dominate the mean."""
    terms, errors = np.moveaxis(runs * (weights / weights.sum())[:, None], 2, 0)
    pvalues = terms.sum(axis=1)
    is_bound = (terms * np.isnan(errors)).sum(axis=1) > pvalues / 2
    return pvalues, np.where(is_bound, np.nan, np.sqrt(np.nansum(errors**2, axis=1)))
