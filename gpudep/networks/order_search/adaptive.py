"""The search for numeric and mixed data, which also chooses transforms and imputes values."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gpudep.networks.features import build_features, standardize_rows
from gpudep.networks.kinds import Kind
from gpudep.networks.order_search.learners import (
    compute_edge_costs,
    learn_gaussian_dag,
    learn_mixed_dag,
)
from gpudep.networks.order_search.regression_imputation import (
    find_associated,
    find_markov_blankets,
    impute_values,
)
from gpudep.networks.order_search.search import LearnedDag
from gpudep.networks.tails import compute_tail_weights
from gpudep.networks.transforms import TransformSelector, transform_values

_MAX_ROUNDS = 2  # After the first search.
_PILOT_ROWS = 1000


class AdaptiveResult(NamedTuple):
    learned: LearnedDag
    transforms: dict[int, str]  # Of each numeric variable.


def learn_adaptive_dag(
    values: np.ndarray,
    kinds: Sequence[Kind],
    *,
    allowed: np.ndarray,
    required: np.ndarray,
    seed: int,
) -> AdaptiveResult:
    """Alternate between searching, and fitting transforms and missing values to the graph.

    `values` has a row of floats for each variable, none constant, with NaN where missing. The
    options are those of `learn_categorical_dag`.
    """
    is_mixed = set(kinds) != {Kind.NUMERIC}
    is_missing = np.isnan(values)
    observed_fractions = 1 - is_missing.mean(axis=1)
    selector = TransformSelector(values, kinds)
    transforms = selector.initial
    rng = np.random.default_rng(seed)
    completed = transform_values(values, transforms)
    if is_missing.any():
        impute_values(completed, is_missing, kinds, find_associated(completed, kinds), rng)

    def search_dag(rows: Any) -> LearnedDag:
        sample = completed[:, rows]
        n = sample.shape[1]
        weights = _compute_variable_weights(np.where(is_missing[:, rows], np.nan, sample), kinds)
        costs = compute_edge_costs(weights, observed_fractions, n)
        if is_mixed:
            return learn_mixed_dag(
                sample, kinds, costs, allowed=allowed, required=required, seed=seed
            )
        scores = standardize_rows(sample)
        return learn_gaussian_dag(
            scores @ scores.T / n, n, costs, allowed=allowed, required=required, seed=seed
        )

    min_rounds = int(is_missing.any())  # The first draws do not know the Markov blankets.
    rows: Any = slice(None)
    # The cost of the mixed score grows with the rows, and the first graph is likely to be redone.
    if is_mixed and values.shape[1] > 2 * _PILOT_ROWS and (min_rounds or selector.has_choice):
        pilot_rows = rng.permutation(values.shape[1])[:_PILOT_ROWS]
        if np.ptp(completed[:, pilot_rows], axis=1).all():
            rows = pilot_rows
            min_rounds = 1
    learned = search_dag(rows)
    for round_index in range(_MAX_ROUNDS):
        selected = selector.select_transforms(learned.dag, transforms)
        if selected == transforms and round_index >= min_rounds:
            break
        transforms = selected
        np.copyto(completed, transform_values(values, transforms), where=~is_missing)
        impute_values(completed, is_missing, kinds, find_markov_blankets(learned.dag), rng)
        learned = search_dag(slice(None))
    return AdaptiveResult(learned, transforms)


def _compute_variable_weights(values: np.ndarray, kinds: Sequence[Kind]) -> np.ndarray:
    """Return the tail weight of each variable: for a nominal one, that of a frequent level."""
    return np.array(
        [
            compute_tail_weights(build_features(row, kind)[:1])[0]
            for row, kind in zip(values, kinds, strict=True)
        ]
    )
