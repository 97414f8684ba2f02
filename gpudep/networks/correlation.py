"""Correlation matrices of continuous variables, which are the rows of the arrays here."""

from typing import Any

import numpy as np
import pandas as pd

from gpudep.networks.table import as_table, to_float_rows

MEASURES = ("normal-scores", "pearson", "spearman")
SINGULAR = 1e-10  # A fraction of variance below this is treated as zero.


def rank_correlation(data: Any) -> pd.DataFrame:
    """Estimate the correlations of a Gaussian copula: 2 sin(πr/6) of Spearman's r.

    Parameters
    ----------
    data
        A table of numeric columns. Ties share their mean rank. A pair of columns uses the rows
        in which both are known.

    Returns
    -------
    DataFrame
        Square, in the order of the columns, with NaN for a constant column. It need not be
        positive definite.
    """
    table = as_table(data)
    values = to_float_rows(table)
    if np.isnan(values).any():
        matrix = _to_copula_scale(pd.DataFrame(values.T).corr("spearman").to_numpy())
    else:
        matrix = compute_correlations(compute_scores(values, "spearman"), "spearman")
    return pd.DataFrame(matrix, index=table.columns, columns=table.columns)


def compute_scores(values: np.ndarray, measure: str) -> np.ndarray:
    """Return the values whose Pearson correlation defines `measure`. NaN is preserved."""
    if measure == "pearson":
        return values / np.fmax.reduce(abs(values), axis=1, keepdims=True, initial=1e-300)
    ranks = _compute_ranks(values)
    if measure == "spearman":
        return ranks
    from scipy.special import ndtri

    return ndtri(ranks / (np.isfinite(ranks).sum(axis=1, keepdims=True) + 1))


def compute_correlations(
    scored: np.ndarray, measure: str, used: np.ndarray | None = None
) -> np.ndarray:
    """Return the correlation matrix (or stack of them) over the `used` samples, or all."""
    with np.errstate(invalid="ignore", divide="ignore"):
        if used is None:
            centred = scored - scored.mean(axis=-1, keepdims=True)
        else:
            # Subtracting one of its values makes a variable that is constant here exactly zero.
            origin = np.take_along_axis(scored, used.argmax(axis=-1)[..., None], axis=-1)
            centred = np.where(used, scored - origin, 0)
            centred -= used * (centred.sum(-1, keepdims=True) / used.sum(-1, keepdims=True))
        matrix = centred @ centred.swapaxes(-1, -2)
        norms = np.sqrt(np.diagonal(matrix, axis1=-2, axis2=-1))
        matrix /= norms[..., :, None] * norms[..., None, :]
    matrix.clip(-1, 1, out=matrix)
    return _to_copula_scale(matrix) if measure == "spearman" else matrix


def find_collinear_variables(matrix: np.ndarray) -> np.ndarray:
    """Return the variables that make `matrix` singular or indefinite, by descending loading."""
    try:
        if np.diagonal(np.linalg.cholesky(matrix)).min(initial=1) ** 2 > SINGULAR:
            return np.empty(0, int)
    except np.linalg.LinAlgError:
        pass
    eigenvalues, vectors = np.linalg.eigh(matrix)
    loadings = (vectors[:, eigenvalues <= SINGULAR] ** 2).sum(axis=1)
    return np.argsort(-loadings)[: np.sum(loadings > 0.01 * loadings.max())]


def _to_copula_scale(spearman: np.ndarray) -> np.ndarray:
    # sin(π/6) rounds to just under a half.
    return np.where(abs(spearman) > 1 - 1e-15, np.sign(spearman), 2 * np.sin(np.pi / 6 * spearman))


def _compute_ranks(values: np.ndarray) -> np.ndarray:
    """Return mean ranks. Importing `scipy.stats.rankdata` takes longer than a search."""
    order = values.argsort(axis=1) + np.arange(len(values))[:, None] * values.shape[1]
    ordered = values.take(order)
    starts_run = np.ones(values.shape, bool)
    starts_run[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
    starts = np.flatnonzero(starts_run)
    lengths = np.diff(starts, append=values.size)
    ranks = np.empty(values.shape)
    ranks.put(order, np.repeat(starts % values.shape[1] + (lengths + 1) / 2, lengths))
    ranks[np.isnan(values)] = np.nan
    return ranks
