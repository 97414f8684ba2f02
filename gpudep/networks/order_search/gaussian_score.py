"""The score of continuous families: the Bayesian information criterion of a linear regression."""

import math
from typing import NamedTuple

import numpy as np

from gpudep.networks.order_search.edge_costs import EdgeCosts, compute_extra_cost


class GaussianScore(NamedTuple):
    correlation: np.ndarray
    n: float
    cholesky: np.ndarray  # Scratch for one family's factor.
    costs: EdgeCosts


def build_gaussian_score(
    correlation: np.ndarray, n: int, max_parents: int, costs: EdgeCosts | None = None
) -> GaussianScore:
    scratch = np.empty((max_parents + 1, max_parents + 1))
    if costs is None:
        costs = EdgeCosts(0.0, np.zeros(len(correlation)), np.ones(len(correlation)))
    return GaussianScore(np.array(correlation, np.float64, order="C"), float(n), scratch, costs)


def score_gaussian_family(score: GaussianScore, child: int, parents: np.ndarray) -> float:
    """Return the BIC delta, from the last Cholesky pivot: the unexplained fraction of variance.

    Ranks cannot resolve fractions below about 1/n, so that much noise is added to each variable,
    which also makes a singular matrix regular. Where an indefinite one yields a pivot below the
    noise, a parent is ignored and a child gains nothing from the overshoot.
    """
    factor = score.cholesky
    last = len(parents)
    noise = 1 / score.n
    residual = 1.0
    for row in range(last + 1):
        correlations = score.correlation[parents[row] if row < last else child]
        residual = 1 + noise
        for column in range(row):
            entry = correlations[parents[column]]
            for earlier in range(column):
                entry -= factor[row, earlier] * factor[column, earlier]
            factor[row, column] = entry = entry / factor[column, column]
            residual -= entry * entry
        factor[row, row] = math.sqrt(residual) if residual > noise / 2 else math.inf
    fit = -(score.n - 2) * math.log(max(abs(residual), noise) / (1 + noise))
    return (fit - last * math.log(score.n)) / 2 - compute_extra_cost(score.costs, child, parents)
