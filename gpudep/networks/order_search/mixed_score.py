"""The score of families in a mixed table: the best of the models that suit the child."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpudep import limits
from gpudep.networks.kinds import Kind, group_by_quantile
from gpudep.networks.order_search.categorical_score import (
    CategoricalScore,
    build_categorical_score,
    score_categorical_family,
)
from gpudep.networks.order_search.counting import (
    CountBuffers,
    PackedColumns,
    allocate_counter,
    count_family,
    pack_columns,
)
from gpudep.networks.order_search.edge_costs import EdgeCosts, compute_extra_cost
from gpudep.networks.order_search.linear_regression import (
    LinearBuffers,
    build_linear_buffers,
    score_linear_regression,
)
from gpudep.networks.order_search.logistic_regression import (
    MAX_LEVELS,
    LogisticBuffers,
    build_logistic_buffers,
    score_logistic_regression,
)
from gpudep.networks.order_search.mixed_design import (
    NUMERIC,
    MixedDesign,
    build_design,
)
from gpudep.runtime.jit import helper

_COARSE_BINS = 5

_score_categorical_family = helper(score_categorical_family)


class MixedScore(NamedTuple):
    design: MixedDesign
    coarse: CategoricalScore  # With numeric variables in a few quantile bins.
    fine: PackedColumns  # With numeric variables in many narrow bins.
    counter: CountBuffers
    linear: LinearBuffers
    logistic: LogisticBuffers
    costs: EdgeCosts


def build_mixed_score(
    values: np.ndarray, kinds: Sequence[Kind], max_parents: int, costs: EdgeCosts
) -> MixedScore:
    """Build the score of complete `values`, whose numeric rows are already transformed."""
    coarse = np.empty(values.shape, np.int32)
    fine = np.empty(values.shape, np.int32)
    for variable, row in enumerate(values):
        if kinds[variable] == Kind.NUMERIC:
            coarse[variable] = group_by_quantile(row, _COARSE_BINS)
            fine[variable] = _group_finely(row)
        else:
            coarse[variable] = fine[variable] = np.unique(row, return_inverse=True)[1]
    limits.ROW_LEVELS.check(values.shape[1] * int(fine.max() + 1))
    design = build_design(values, kinds, max_parents)
    columns = pack_columns(fine, fine.max(axis=1).astype(np.int64) + 1)
    return MixedScore(
        design,
        build_categorical_score(coarse, coarse.max(axis=1).astype(np.int64) + 1, max_parents),
        columns,
        allocate_counter(columns, max_parents),
        build_linear_buffers(values),
        build_logistic_buffers(design, columns, max_parents),
        costs,
    )


def _group_finely(values: np.ndarray) -> np.ndarray:
    """Return bins that are narrow both in probability and in value, which resolves the tails."""
    half = MAX_LEVELS // 2
    by_width = ((values - values.min()) / np.ptp(values) * (half - 1)).astype(int)
    return np.unique(group_by_quantile(values, half) + by_width, return_inverse=True)[1]


def score_mixed_family(score: MixedScore, child: int, parents: np.ndarray) -> float:
    """Return the log Bayes factor against no parents.

    A categorical child gets a logistic regression, or the categorical score on coarse bins, which
    finds interactions and effects that are not monotone.
    """
    design = score.design
    if len(parents) == 0:
        return 0.0
    extra_cost = compute_extra_cost(score.costs, child, parents)
    if design.kinds[child] == NUMERIC:
        has_light_tails = score.costs.skewness_factors[child] == 0
        evidence = score_linear_regression(
            design, score.fine, score.linear, child, parents, has_light_tails
        )
        return evidence - extra_cost
    evidence = _score_categorical_family(score.coarse, child, parents)
    table = count_family(score.fine, score.counter, score.coarse.table, child, parents)
    logistic = score_logistic_regression(
        design, score.logistic, table, score.fine.levels, child, parents
    )
    return max(evidence, logistic) - extra_cost
