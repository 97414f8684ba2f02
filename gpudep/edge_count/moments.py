"""Exact moments of edge counts when the labels are permuted freely (equation 7.3).

The dissertation derives them for edges within groups. The same three kinds of edge pairs
(identical, adjacent and disjoint) also determine them for edges between groups.
"""

from itertools import product
from typing import NamedTuple

import numpy as np


class GraphSummary(NamedTuple):
    """The properties of each graph that determine the moments."""

    edges: np.ndarray
    squared_degrees: np.ndarray


def compute_edge_moments(
    graphs: GraphSummary, sizes: np.ndarray, pairs: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each graph's means and covariances of the edge counts for `pairs` of groups."""
    # An edge between two groups has two orientations, which coincide within one group.
    orientations = [(pairs[:, 0], pairs[:, 1]), (pairs[:, 1], pairs[:, 0])]
    weight = np.where(pairs[:, 0] == pairs[:, 1], 0.5, 1.0)
    single = 2 * weight * _compute_probability(sizes, *orientations[0])
    adjacent, disjoint = np.zeros((2, len(pairs), len(pairs)))
    for (a, b), (c, d) in product(orientations, orientations):
        a, b = a[:, None], b[:, None]
        adjacent += np.outer(weight, weight) * (a == c) * _compute_probability(sizes, a, b, d)
        disjoint += np.outer(weight, weight) * _compute_probability(sizes, a, b, c, d)

    edges = graphs.edges.astype(float)[:, None, None]
    n_adjacent = graphs.squared_degrees[:, None, None] - 2 * edges
    second = (
        edges * np.diag(single)
        + n_adjacent * adjacent
        + (edges * (edges - 1) - n_adjacent) * disjoint
    )
    covariance = second - edges**2 * np.outer(single, single)
    # A count that cannot vary, such as that within a group of one, keeps only rounding error.
    varies = np.diagonal(covariance, 0, 1, 2) > 1e-12 * np.diagonal(second, 0, 1, 2)
    return edges[:, 0] * single, covariance * (varies[:, :, None] & varies[:, None, :])


def _compute_probability(sizes: np.ndarray, *labels: np.ndarray) -> np.ndarray:
    """Return the probability that distinct samples have `labels`, in this order."""
    probability = np.ones(())
    for drawn, label in enumerate(labels):
        remaining = sizes[label] - sum(label == earlier for earlier in labels[:drawn])
        probability = probability * np.maximum(remaining, 0) / max(sizes.sum() - drawn, 1)
    return probability
