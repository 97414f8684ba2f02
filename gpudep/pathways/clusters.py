"""Clusters of significant sets whose signal lies in the same genes.

Each member of a set gets a weight for its evidence. In order of significance, a set becomes a
representative unless most of its weight lies in the genes of earlier representatives.
"""

import numpy as np
import pandas as pd

from gpudep.backends.types import Sets
from gpudep.edge_count.sets import select_sets, sum_by_set
from gpudep.pathways.comparison import GroupComparison, compact_sets
from gpudep.pathways.effects import compute_fraction
from gpudep.runtime.jit import kernel

_MAX_FDR = 0.05
_WEIGHT_TAIL_PROBABILITY = 0.05  # Smaller statistics are mostly noise.
_MIN_COVERED_FRACTION = 0.5  # of a set's weight, in the genes of all representatives together
_MIN_SHARED_FRACTION = 0.4  # of a set's weight, in the genes of its own representative
_MAX_COVARIANCE_VARIABLES = 300  # The cost is quadratic, so larger sets use only variances.


def add_clusters(table: pd.DataFrame, comparison: GroupComparison, names: pd.Index) -> None:
    """Insert `cluster` and `is_representative` into the sorted `table`.

    `names` are those of `comparison.sets`.
    """
    clusters = np.zeros(len(table), np.int64)
    is_representative = np.zeros(len(table), bool)
    rows = np.flatnonzero(table["pvalue_fdr"] <= _MAX_FDR)
    if len(rows):
        hits = table.iloc[rows]
        sets = select_sets(comparison.sets, names.get_indexer(hits.index))
        representatives = _find_representatives(hits, sets, comparison)
        is_representative[rows[representatives]] = True
        clusters[rows] = 1 + pd.factorize(representatives)[0]
    position = table.columns.get_loc("n_genes")
    table.insert(position, "is_representative", is_representative)
    table.insert(position, "cluster", clusters)


def _find_representatives(
    hits: pd.DataFrame, sets: Sets, comparison: GroupComparison
) -> np.ndarray:
    """Return, for each row of `hits`, the row of its representative."""
    weights = _compute_mean_weights(comparison)[sets.members]
    is_second_order = np.ones(len(hits), bool)
    if "pvalue_edges" in hits:
        graph_pvalues = np.fmin(hits["pvalue_edges"], hits["pvalue_spread"])
        mean_pvalues = np.fmin(hits["pvalue_mean"], hits["pvalue_direction"])
        is_second_order = (graph_pvalues < mean_pvalues).to_numpy()
    if is_second_order.any():
        is_selected = np.repeat(is_second_order, np.diff(sets.offsets))
        selected = select_sets(sets, np.flatnonzero(is_second_order))
        weights[is_selected] += _compute_covariance_weights(comparison, selected)

    # P-values below a bound tie with it. The table breaks ties by the means, which says nothing
    # about a second-order signal, so those sets follow by their weight in null deviations.
    pvalues = hits["pvalue"].to_numpy()
    largest_bound = pvalues[hits["pvalue_is_bound"].to_numpy()].max(initial=0)
    totals = sum_by_set(Sets(sets.offsets, np.arange(len(weights))), weights)
    strengths = totals / np.sqrt(np.diff(sets.offsets))
    order = np.lexsort(
        (-strengths * is_second_order, is_second_order, np.maximum(pvalues, largest_bound))
    )
    return _assign_greedily(sets, weights, order)


def _compute_excess(chi2: np.ndarray, df: int) -> np.ndarray:
    """Soft-threshold χ² statistics, and centre them so that a null gene adds 0 on average."""
    from scipy.special import chdtrc, chdtri

    threshold = chdtri(df, _WEIGHT_TAIL_PROBABILITY)
    null_mean = df * chdtrc(df + 2, threshold) - threshold * _WEIGHT_TAIL_PROBABILITY
    return np.maximum(chi2, threshold) - (threshold + null_mean)


def _compute_mean_weights(comparison: GroupComparison) -> np.ndarray:
    """Return each variable's weight, from its likelihood ratio with Bartlett's correction."""
    variables = comparison.variables
    rank = len(comparison.model.basis)
    eta2 = compute_fraction(variables.between_squares, variables.summary.residual_squares)
    scale = max(comparison.model.residual_df - rank / 2 - 1, 1)
    return _compute_excess(-scale * np.log1p(-np.minimum(eta2, 1 - 1e-9)), rank)


def _compute_covariance_weights(comparison: GroupComparison, sets: Sets) -> np.ndarray:
    """Return each member's weight for changes of its variance and its covariances in the set."""
    basis = comparison.model.basis
    sample_count = basis.shape[1]
    used, sets = compact_sets(sets)
    errors = comparison.variables.read_residuals(used)
    errors -= errors @ basis.T @ basis
    deviations = np.abs(errors)
    deviations -= deviations.mean(axis=1, keepdims=True)
    eta2 = compute_fraction(np.square(deviations @ basis.T).sum(1), np.square(deviations).sum(1))
    weights = _compute_excess(sample_count * eta2, len(basis))[sets.members]
    for span in map(slice, sets.offsets[:-1], sets.offsets[1:]):
        block = errors[sets.members[span]]
        if len(block) > _MAX_COVARIANCE_VARIABLES:
            continue
        # Each pair's product of errors is regressed on the basis.
        squares = np.square(block)
        total = squares @ squares.T - np.square(block @ block.T) / sample_count
        explained = np.sum([np.square(block * vector @ block.T) for vector in basis], axis=0)
        excess = _compute_excess(sample_count * compute_fraction(explained, total), len(basis))
        np.fill_diagonal(excess, 0)
        # The divisor gives the pairs together the null variance of one statistic for each gene.
        weights[span] += excess.sum(axis=1) / np.sqrt(2 * len(block))
    return weights


@kernel
def _assign_greedily(sets: Sets, weights: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Return each set's representative. The cost is that of the overlaps, not of all pairs."""
    # Each variable has a linked list of the entries of `sets.members` in representatives.
    heads = np.full(sets.members.max() + 1, -1)
    successors = np.empty(len(weights), np.int64)
    owners = np.empty(len(weights), np.int64)
    representatives = np.empty(len(order), np.int64)
    shared = np.zeros(len(order))
    for index in order:
        entries = range(sets.offsets[index], sets.offsets[index + 1])
        shared[:] = 0.0
        total = 0.0
        covered = 0.0
        for entry in entries:
            link = heads[sets.members[entry]]
            total += weights[entry]
            covered += weights[entry] * (link >= 0)
            while link >= 0:
                shared[owners[link]] += weights[entry]
                link = successors[link]
        best = shared.argmax()
        is_covered = covered > max(_MIN_COVERED_FRACTION * total, 0.0)
        if is_covered and shared[best] > max(_MIN_SHARED_FRACTION * total, 0.0):
            representatives[index] = best
            continue
        representatives[index] = index
        for entry in entries:
            owners[entry] = index
            successors[entry] = heads[sets.members[entry]]
            heads[sets.members[entry]] = entry
    return representatives
