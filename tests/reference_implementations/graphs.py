"""Slow and readable versions of the graph statistics."""

from itertools import permutations

import networkx as nx
import numpy as np
from scipy.spatial.distance import pdist, squareform


def build_kmst(points, k, metric="euclidean"):
    """For points without ties."""
    graph = nx.from_numpy_array(squareform(pdist(points, metric)))
    edges = []
    for _ in range(k):
        forest = list(nx.minimum_spanning_edges(graph, data=False))
        graph.remove_edges_from(forest)
        edges += map(sorted, forest)
    return sorted(edges)


def build_tied_kmst(points, k, order, is_wide):
    """Kruskal's algorithm on all pairs, in the order of edges that cpu/edge_keys.py defines."""

    def hash_words(words):
        for factor in (0x9E3779B1, 0x85EBCA6B):
            words = words.astype(np.uint32) * np.uint32(factor)
            words ^= words >> 16
        return words

    a, b = np.triu_indices(len(points), 1)
    fractions, exponents = np.frexp(pdist(points[order], "sqeuclidean"))
    lengths = np.ldexp(np.floor(fractions * 2**25 + 0.5), exponents)
    ties = hash_words(hash_words(a) + hash_words(b) if is_wide else b << 16 | a)
    forests = [nx.utils.UnionFind() for _ in range(k)]
    edges = []
    for pair in order[np.column_stack([a, b])[np.lexsort((a, ties, lengths))]].tolist():
        for forest in forests:
            if forest[pair[0]] != forest[pair[1]]:
                forest.union(*pair)
                edges.append(sorted(pair))
                break
    return sorted(edges)


def count_within_edges(edges, groups):
    ends = np.asarray(groups)[edges]
    return np.array([np.all(ends == group, axis=1).sum() for group in np.unique(groups)])


def compute_moments(edges, groups):
    """Equation 7.3, as printed."""
    n, total, size = np.unique(groups, return_counts=True)[1].astype(float), len(groups), len(edges)
    c = np.sum(np.bincount(np.ravel(edges)) ** 2) / 2 - size
    two = n * (n - 1) / (total * (total - 1))
    three, apart = two * (n - 2) / (total - 2), size * (size - 1) - 2 * c
    mean = size * two
    pairs = n * (n - 1)
    covariance = apart * np.outer(pairs, pairs) / np.prod(total - np.arange(4.0))
    covariance -= np.outer(mean, mean)
    variance = mean * (1 - mean) + 2 * c * three + apart * three * (n - 3) / (total - 3)
    np.fill_diagonal(covariance, variance)
    return mean, covariance


def compute_statistic(name, edges, groups, points=None):
    """The omnibus's components are given up to a line, which changes no p-value."""
    groups = np.asarray(groups)
    counts, (mean, covariance) = count_within_edges(edges, groups), compute_moments(edges, groups)
    gaps = counts - mean
    if name == "within":
        return gaps @ np.linalg.pinv(covariance, hermitian=True, rtol=1e-10) @ gaps
    if name == "abs":
        return np.abs(gaps).sum()
    if name == "abs_z":
        return np.sum(np.abs(gaps) / np.sqrt(covariance.diagonal()))
    if name == "squared":
        return gaps @ gaps
    if name == "edges":
        return np.sum(counts / (np.unique(groups, return_counts=True)[1] - 1))
    degrees = np.bincount(np.ravel(edges), minlength=len(groups))
    return compute_between_squares(degrees if name == "spread" else points, groups).sum()


def compute_between_squares(values, groups):
    centred = values - values.mean(axis=0)
    return sum(
        centred[groups == group].sum(axis=0) ** 2 / np.sum(groups == group)
        for group in np.unique(groups)
    )


def enumerate_arrangements(groups, strata=None):
    """Every distinct labelling that keeps each stratum's labels."""
    groups = np.asarray(groups)
    every = np.array(sorted(set(permutations(groups.tolist()))))
    if strata is None:
        return every
    return every[(np.sort(every + 100 * strata) == np.sort(groups + 100 * strata)).all(axis=1)]


def compute_exact_pvalue(function, groups, strata=None):
    values = np.array([function(labels) for labels in enumerate_arrangements(groups, strata)])
    return np.mean(values >= function(np.asarray(groups)) - 1e-7)
