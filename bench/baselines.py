"""Optimised NumPy and SciPy implementations of the workloads.

Most return only the permuted statistics, so they do less work than the gpudep call.
Those that take `xp` also run under CuPy.
"""

import numpy as np
from scipy import stats
from scipy.spatial.distance import pdist, squareform

BLOCK = 2000


def sample_table_statistics(tables, n_resamples, rng):
    """Sum √Σ(o - e)² over strata, for tables drawn by SciPy."""
    total = np.zeros(n_resamples)
    for table in tables:
        table = table[table.any(axis=1)][:, table.any(axis=0)]
        if min(table.shape) < 2:
            continue
        null = stats.random_table(table.sum(axis=1), table.sum(axis=0))
        for subset in np.split(total, range(BLOCK, n_resamples, BLOCK)):
            residuals = null.rvs(len(subset), random_state=rng) - null.mean()
            subset += np.sqrt(np.einsum("drc,drc->d", residuals, residuals))
    return total


def permute_table_statistics(x, y, n_resamples, rng, xp=np):
    """Compute Σ(o - e)² for one table, permuting by a sort of random keys, which suits a GPU."""
    height, width = int(x.max()) + 1, int(y.max()) + 1
    expected = xp.outer(xp.bincount(x), xp.bincount(y)).ravel() / len(x)
    values = []
    for start in range(0, n_resamples, 100_000):
        count = min(100_000, n_resamples - start)
        cells = x * width + y[rng.random((count, len(x)), dtype="f").argsort(axis=1)]
        cells += xp.arange(count)[:, None] * height * width
        tables = xp.bincount(cells.ravel(), minlength=count * height * width).reshape(count, -1)
        values.append(((tables - expected) ** 2).sum(axis=1))
    return xp.concatenate(values)


def compute_table_dcor(tables):
    proportions = tables / tables.sum(axis=(1, 2), keepdims=True)
    rows, columns = proportions.sum(axis=2), proportions.sum(axis=1)
    residuals = proportions - rows[:, :, None] * columns[:, None]
    return np.sqrt(
        np.einsum("trc,trc->t", residuals, residuals)
        / (_compute_deviation(rows.T) * _compute_deviation(columns.T))
    )


def _compute_deviation(proportions):
    """Compute the distance standard deviation from the level proportions."""
    squares = sum(proportion * proportion for proportion in proportions)
    return (squares * (squares + 1) - 2 * sum(proportion**3 for proportion in proportions)) ** 0.5


def _permute_labels(labels, count, rng):
    if isinstance(rng, np.random.Generator):
        return rng.permuted(np.tile(labels, (count, 1)), axis=1)
    return labels[rng.random((count, len(labels)), dtype="f").argsort(axis=1)]


def compute_max_t(features, target, n_resamples, rng, levels=3, strata=None, xp=np):
    """Return each draw's maximum dCor with a binary target, by float32 products; features in rows.

    Missing calls (-1) cost one more product. They are skipped, which is fast but not valid.
    """
    subsets = [slice(None)] if strata is None else [strata == k for k in range(strata.max() + 1)]
    drawn = [
        _permute_labels((target[subset] - target[subset].mean()).astype("f"), n_resamples, rng).T
        for subset in subsets
    ]
    counted = range(levels) if features.min() < 0 else range(1, levels)
    largest = xp.zeros(n_resamples, "f")
    for start in range(0, len(features), BLOCK):
        pooled = []
        for subset, shuffles in zip(subsets, drawn, strict=True):
            planes = [(features[start : start + BLOCK, subset] == c).astype("f") for c in counted]
            proportions = [plane.mean(axis=1) for plane in planes]
            first, *others = (plane @ shuffles for plane in planes)
            squares = first * first
            for residuals in others:
                first += residuals
                squares += residuals * residuals
            squares += first * first
            squares /= _compute_deviation([*proportions, 1 - sum(proportions)])[:, None]
            pooled.append(squares if strata is None else xp.sqrt(squares))
        largest = xp.maximum(largest, sum(pooled[1:], pooled[0]).max(axis=0))
    return largest


def compute_pairwise(features, levels=3, xp=np):
    """Compute dCor of all pairs of rows by one product, with levels as vertices of a simplex."""
    vertices = np.linalg.svd(np.eye(levels) - 1 / levels)[2][:-1].astype("f")
    points = xp.concatenate([xp.asarray(axis)[features] for axis in vertices])
    points -= points.mean(axis=1, keepdims=True)
    squares = points @ points.T
    squares *= squares
    squares = squares.reshape(levels - 1, len(features), levels - 1, -1).sum(axis=(0, 2))
    deviation = xp.sqrt(squares.diagonal())
    return xp.sqrt(squares / deviation / deviation[:, None])


def build_kmst(points, k):
    """Run Prim's algorithm k times. Assumes distinct distances and a connected residual graph."""
    lengths = squareform(pdist(points, "sqeuclidean"))
    n = len(points)
    edges = np.empty((k, 2, n - 1), int)
    for tree in edges:
        nearest, source, outside = np.full(n, np.inf), np.zeros(n, int), np.ones(n, bool)
        joined = 0
        for step in range(n - 1):
            outside[joined], nearest[joined] = False, np.inf
            row = lengths[joined]
            better = (row < nearest) & outside
            np.copyto(nearest, row, where=better)
            source[better] = joined
            tree[1, step] = joined = nearest.argmin()
        tree[0] = source[tree[1]]
        lengths[tree[0], tree[1]] = lengths[tree[1], tree[0]] = np.inf
    return np.hstack(edges)


def count_edges(graphs, groups, n_resamples, rng, block=500, xp=np):
    """Count each graph's within-group edges, under permutations shared by all graphs."""
    n_groups = int(groups.max()) + 1
    flags = (1 << groups).astype(np.min_scalar_type(1 << (n_groups - 1)))
    blocks = [
        _permute_labels(flags, min(block, n_resamples - start), rng).T.copy()
        for start in range(0, n_resamples, block)
    ]
    counts = []
    for sources, targets in graphs:
        for labels in blocks:
            inside = labels[sources] & labels[targets]
            counts += [(inside == 1 << g).sum(axis=0, dtype=xp.uint16) for g in range(n_groups)]
    return counts


def sum_between_squares(expression, groups, gene_sets, n_resamples, rng, block=500):
    """Compute the omnibus's mean statistic by float32 products, once per gene."""
    used = np.unique(gene_sets)
    sizes = np.bincount(groups)
    values = []
    genes = (expression[:, used] - expression[:, used].mean(axis=0)).astype("f")
    for start in range(0, n_resamples, block):
        labels = _permute_labels(groups, min(block, n_resamples - start), rng)
        sums = [genes.T @ (labels == g).T.astype("f") for g in range(1, len(sizes))]
        terms = sum(s * s / int(n) for s, n in zip([sum(sums), *sums], sizes, strict=True))
        values += [terms[np.searchsorted(used, members)].sum(axis=0) for members in gene_sets]
    return values


def screen_pathways(expression, groups, gene_sets, n_resamples, rng):
    graphs = (build_kmst(expression[:, genes], 5) for genes in gene_sets)
    return count_edges(graphs, groups, n_resamples, rng)


def compute_linear_max_t(features, targets, covariates, draws, rng):
    """Freedman-Lane counts and maxima in float32. `features` and `targets` have one in each row."""
    basis = np.linalg.qr(np.c_[np.ones(len(covariates)), covariates])[0].astype("f")
    maxima = np.zeros((len(targets), draws))
    exceedances = np.zeros((len(targets), len(features)), int)
    for index, target in enumerate(targets):
        permuted = np.tile(target - basis @ (basis.T @ target), (draws + 1, 1)).astype("f")
        rng.permuted(permuted[1:], axis=1, out=permuted[1:])
        permuted -= permuted @ basis @ basis.T
        permuted /= np.linalg.norm(permuted, axis=1, keepdims=True)
        for start in range(0, len(features), 2000):
            block = features[start : start + 2000].astype("f")
            if features.dtype.kind == "f":
                block = np.where(np.isnan(block), np.nanmean(block, axis=1, keepdims=True), block)
            squares = np.einsum("ij,ij->i", block, block) - ((block @ basis) ** 2).sum(axis=1)
            scores = np.abs(block @ permuted.T) / np.sqrt(squares)[:, None]
            exceedances[index, start : start + 2000] = (scores[:, 1:] >= scores[:, :1]).sum(axis=1)
            maxima[index] = np.maximum(maxima[index], scores[:, 1:].max(axis=0))
    return exceedances, maxima
