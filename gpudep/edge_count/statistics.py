"""Converts the definitions of edge-count statistics to the specs that the backends evaluate."""

from functools import reduce

import numpy as np

from gpudep import limits
from gpudep.backends.types import EdgeStatisticSpec, Power
from gpudep.edge_count.definitions import EDGE_STATISTICS, EdgeStatistic, Terms
from gpudep.edge_count.moments import GraphSummary, compute_edge_moments


def make_spec(name: str, graphs: GraphSummary, sizes: np.ndarray) -> EdgeStatisticSpec:
    """Return the spec of each graph's statistic, with block-diagonal weights."""
    blocks = make_block_specs(EDGE_STATISTICS[name], graphs, sizes)
    return reduce(_join_blocks, blocks)


def make_block_specs(
    statistic: EdgeStatistic, graphs: GraphSummary, sizes: np.ndarray
) -> list[EdgeStatisticSpec]:
    specs = []
    for block in statistic.blocks:
        terms = _list_terms(block, len(sizes))
        if block == "degrees":  # weighted to their between-group sum of squares over their variance
            n = sizes.sum()
            means = np.outer(2 * graphs.edges / n, sizes)
            variance = (n * graphs.squared_degrees - (2 * graphs.edges) ** 2) / (n * (n - 1.0))
            weights = _invert_sqrt(variance)[:, None, None] * np.diag(sizes**-0.5)
        else:
            means, covariance = compute_edge_moments(graphs, sizes, terms)
            weights = np.ascontiguousarray(_compute_weights(statistic, covariance, sizes))
        specs.append(EdgeStatisticSpec(terms, means, weights, int(Power[statistic.power])))
    return specs


def count_terms(name: str, n_groups: int) -> int:
    blocks = EDGE_STATISTICS["edges" if name == "omnibus" else name].blocks
    return sum(len(_list_terms(block, n_groups)) for block in blocks)


def evaluate_spec(spec: EdgeStatisticSpec, counts: np.ndarray) -> np.ndarray:
    """Return each graph's statistic, from the `counts` of `Backend.count_edges`."""
    g, h = spec.group_pairs.T
    degrees = counts.sum(axis=1) + counts.sum(axis=2)
    centred = np.where(h < 0, degrees[:, g], counts[:, g, h]) - spec.centre
    terms = (spec.weights * centred[:, None]).sum(axis=2)
    return (terms if spec.power == Power.SIGNED else np.abs(terms) ** spec.power).sum(axis=1)


def count_df(spec: EdgeStatisticSpec) -> np.ndarray:
    return spec.weights.any(axis=2).sum(axis=1)


def _list_terms(block: Terms, n_groups: int) -> np.ndarray:
    if block in ("between", "all"):
        limits.PAIRED_GROUPS.check(n_groups)
        return np.column_stack(np.triu_indices(n_groups, int(block == "between")))
    return np.array([(g, g if block == "within" else -1) for g in range(n_groups)])


def _invert_sqrt(variances: np.ndarray, tolerance: float = 0.0) -> np.ndarray:
    return np.where(variances > tolerance, variances, np.inf) ** -0.5


def _compute_weights(
    statistic: EdgeStatistic, covariance: np.ndarray, sizes: np.ndarray
) -> np.ndarray:
    scale = _invert_sqrt(np.diagonal(covariance, 0, 1, 2))[:, None]
    match statistic.weights:
        case "unit":
            return np.broadcast_to(np.eye(covariance.shape[1]), covariance.shape)
        case "standardized":
            return scale * np.eye(covariance.shape[1])
        case "whitened":  # A root of the pseudo-inverse: counts stay in the covariance's span.
            spectrum, vectors = np.linalg.eigh(covariance * scale * scale.mT)
            return _invert_sqrt(spectrum, 1e-8)[:, :, None] * vectors.mT * scale
        case "group_size":  # Σ R / (n - 1) in standard deviations cancels the effect of hubs.
            weights = (sizes > 1) / np.maximum(sizes - 1, 1)
            summands = covariance * np.outer(weights, weights)
            variance = summands.sum(axis=(1, 2))
            variance[variance < 1e-8 * np.abs(summands).sum(axis=(1, 2))] = 0.0
            return _invert_sqrt(variance)[:, None, None] * weights
    raise ValueError(f"weights={statistic.weights!r} does not apply to edge counts.")


def _join_blocks(first: EdgeStatisticSpec, second: EdgeStatisticSpec) -> EdgeStatisticSpec:
    zeros = np.zeros((*first.weights.shape[:2], len(second.group_pairs)))
    weights = np.block([[first.weights, zeros], [zeros.mT, second.weights]])
    terms = np.vstack([first.group_pairs, second.group_pairs])
    return EdgeStatisticSpec(terms, np.hstack([first.centre, second.centre]), weights, first.power)
