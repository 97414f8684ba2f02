"""The search for categorical, continuous and mixed data."""

import math
from collections.abc import Sequence

import numpy as np

from gpudep import limits
from gpudep.backends.protocol import Backend
from gpudep.backends.selection import CPU
from gpudep.networks.kinds import Kind
from gpudep.networks.order_search.categorical_score import build_categorical_score
from gpudep.networks.order_search.edge_costs import EdgeCosts
from gpudep.networks.order_search.gaussian_score import build_gaussian_score
from gpudep.networks.order_search.imputation import Imputation
from gpudep.networks.order_search.mixed_score import build_mixed_score
from gpudep.networks.order_search.screening import Screen
from gpudep.networks.order_search.search import (
    Costs,
    LearnedDag,
    compute_edge_penalty,
    search_orders,
)

_FREE_CATEGORICAL_PARENTS = 3
_FREE_GAUSSIAN_PARENTS = 10
_FREE_MIXED_PARENTS = 4
_SWEEPS = 3  # Of the missing values, between searches.


def learn_categorical_dag(
    codes: np.ndarray,
    levels: np.ndarray,
    *,
    allowed: np.ndarray,
    required: np.ndarray,
    seed: int,
    backend: Backend = CPU,
) -> LearnedDag:
    """Learn a DAG of categorical variables.

    Constant variables, and the copies that `find_copies` names, get only their required edges.
    Missing values are drawn from the graph so far, which is then learned again (stochastic EM).

    Parameters
    ----------
    codes
        Integers of shape (variables, rows): levels numbered by first appearance, -1 if missing.
    levels
        The number of levels of each variable.
    allowed, required
        At ``[a, b]``, whether the edge a -> b may, and must, be used.
    seed
        Decides the first order and the moves.
    backend
        Screens the candidate edges.
    """
    if codes.size == 0:
        return LearnedDag(required.copy(), np.zeros(required.shape))
    levels = np.maximum(levels, 1).astype(np.int64)
    limits.ROW_LEVELS.check(codes.shape[1] * int(levels.max()))
    usable = levels > 1
    usable[list(find_copies(codes))] = False
    allowed = allowed & usable & usable[:, None]

    def search_dag(complete: np.ndarray) -> LearnedDag:
        score = build_categorical_score(complete, levels, limits.PARENTS.maximum + 1)
        costs, screen = Costs.of_tables(levels, codes.shape[1]), Screen(complete, levels, backend)
        return search_orders(
            score, allowed, required, _FREE_CATEGORICAL_PARENTS, seed, costs, screen
        )

    if codes.min() >= 0:
        return search_dag(codes)
    imputation = Imputation(codes, levels, seed)
    imputation.resample_missing(np.zeros_like(required))
    max_missing_fraction = np.mean(codes[levels > 1] < 0, axis=1).max(initial=0)
    for _ in range(
        2 + round(10 * max_missing_fraction)
    ):  # The more is missing, the slower EM converges.
        dag = search_dag(imputation.codes).dag
        for _ in range(_SWEEPS):
            imputation.resample_missing(dag)
    return search_dag(imputation.codes)


def learn_gaussian_dag(
    correlation: np.ndarray,
    n: int,
    costs: EdgeCosts | None = None,
    *,
    allowed: np.ndarray,
    required: np.ndarray,
    seed: int,
) -> LearnedDag:
    """Learn a DAG of continuous variables from their correlations in `n` rows.

    The matrix may be singular or indefinite. Pass that of normal scores: where a variable is a sum
    of others, Spearman's leaves a residue that passes for evidence. The options are those of
    `learn_categorical_dag`.
    """
    if correlation.size == 0:
        return LearnedDag(required.copy(), np.zeros(required.shape))
    score = build_gaussian_score(correlation, n, limits.PARENTS.maximum + 1, costs)
    return search_orders(score, allowed, required, _FREE_GAUSSIAN_PARENTS, seed)


def learn_mixed_dag(
    values: np.ndarray,
    kinds: Sequence[Kind],
    costs: EdgeCosts,
    *,
    allowed: np.ndarray,
    required: np.ndarray,
    seed: int,
) -> LearnedDag:
    """Learn a DAG from complete `values`, whose numeric rows are transformed and not constant.

    The options are those of `learn_categorical_dag`.
    """
    numeric_fraction = kinds.count(Kind.NUMERIC) / len(kinds)
    score = build_mixed_score(values, kinds, limits.PARENTS.maximum + 1, costs)
    return search_orders(
        score,
        allowed,
        required,
        _FREE_MIXED_PARENTS,
        seed,
        Costs.of_regressions(numeric_fraction, values.shape[1]),
    )


def compute_edge_costs(
    tail_weights: np.ndarray, observed_fractions: np.ndarray, n: int
) -> EdgeCosts:
    threshold = math.log(n) / 2 + compute_edge_penalty(len(tail_weights))
    return EdgeCosts(threshold, np.sqrt(tail_weights / math.sqrt(n)), 1 / observed_fractions)


def find_copies(codes: np.ndarray) -> dict[int, int]:
    """Map each variable that repeats an earlier one to the first of its kind.

    With levels numbered by first appearance, relabelled copies have equal codes. Constant
    variables are left out.
    """
    first: dict[bytes, int] = {}
    varying = np.flatnonzero(codes.max(axis=1, initial=0) > 0).tolist()
    originals = {copy: first.setdefault(codes[copy].tobytes(), copy) for copy in varying}
    return {copy: original for copy, original in originals.items() if copy != original}
