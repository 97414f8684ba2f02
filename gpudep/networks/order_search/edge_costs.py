"""Extra penalties for edges whose likelihood ratio is large by chance more often than χ² says."""

import math
from typing import NamedTuple

import numpy as np

from gpudep.runtime.jit import inline


class EdgeCosts(NamedTuple):
    """The cost of an edge is symmetric, so Markov equivalent graphs keep equal scores."""

    threshold: float  # The log-likelihood ratio that one parameter needs without an extra cost.
    skewness_factors: np.ndarray  # A pair's product is the skewness of `networks.tails`.
    inflation_factors: np.ndarray  # Imputed rows repeat the chance dependence of observed ones.


@inline
def compute_extra_cost(costs: EdgeCosts, child: int, parents: np.ndarray) -> float:
    """Return the sum over the edges of how much their thresholds exceed the usual one."""
    root = math.sqrt(costs.threshold / 18)
    total = 0.0
    for parent in parents:
        ratio = 1 + costs.skewness_factors[child] * costs.skewness_factors[parent] * root
        total += ratio**2 * costs.inflation_factors[child] * costs.inflation_factors[parent] - 1
    return total * costs.threshold
