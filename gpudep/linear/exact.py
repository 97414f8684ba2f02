"""Exact p-values of linear scores, by enumerating the arrangements within strata."""

import math

import numpy as np
from scipy.special import gammaln

from gpudep.linear.algebra import multiply_vector, sum_products
from gpudep.linear.models import BinaryModel, NullModel
from gpudep.resampling.tails.tail import Tail
from gpudep.runtime.jit import kernel
from gpudep.runtime.permutations import advance_permutation

_ROWS_PER_ARRANGEMENT = 25  # the work that the engine's limits on arrangements allow for


def enumerate_tail(model: NullModel, feature: np.ndarray, max_arrangements: int) -> Tail | None:
    """`feature` is a row of `model.transform_features`."""
    bounds, _, _, basis = model.projection
    max_log_count = math.log(
        max_arrangements * _ROWS_PER_ARRANGEMENT / len(feature) / (1 + len(basis))
    )
    log_odds = np.zeros(len(feature))
    offset = 0.0
    terms = basis
    if isinstance(model, BinaryModel) and len(basis):  # Its draws are weighted, and not rescaled.
        log_odds = model.log_odds
        offset = (feature * model.center).sum()
        terms = basis[:0]
    choices = [(model.values, feature)]
    if not len(basis):  # Without covariates, permuting either vector gives the same distribution.
        choices.append((feature, model.values))
    for permuted, fixed in choices:
        levels, labels, log_count = _label_values(permuted, bounds)
        if log_count <= max_log_count:
            pvalue = _enumerate_scores(levels, labels, fixed, offset, log_odds, terms, bounds)
            return Tail(pvalue, "exact")
    return None


def _label_values(values: np.ndarray, bounds: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """Return the levels, each row's, and the logarithm of the number of distinct arrangements."""
    rounded = np.rint(values * (1e12 / np.abs(values).max()))
    _, first_rows, labels = np.unique(rounded, return_index=True, return_inverse=True)
    sizes = np.diff(bounds)
    _, counts = np.unique(np.repeat(bounds[:-1], sizes) * len(values) + labels, return_counts=True)
    return values[first_rows], labels, gammaln(sizes + 1).sum() - gammaln(counts + 1).sum()


@kernel
def _enumerate_scores(
    levels: np.ndarray,
    labels: np.ndarray,
    fixed: np.ndarray,
    offset: float,
    log_odds: np.ndarray,
    basis: np.ndarray,
    bounds: np.ndarray,
) -> float:
    """Visit each arrangement once, from the observed `labels` until they recur."""
    observed = labels.copy()
    values = np.empty(len(labels))
    loadings = np.empty(len(basis))
    threshold = null_log_weight = total = extreme = 0.0
    while True:
        is_observed = True
        for row in range(len(labels)):
            values[row] = levels[labels[row]]
            is_observed &= labels[row] == observed[row]
        if is_observed and total:
            return extreme / total
        multiply_vector(basis, values, loadings)
        squares = sum_products(values, values)
        left = squares - sum_products(loadings, loadings)
        score = abs(sum_products(values, fixed) - offset)
        score = score / math.sqrt(left) if left > 1e-10 * squares else 0.0
        log_weight = sum_products(values, log_odds)
        if is_observed:
            threshold = score - 1e-9 * math.sqrt(sum_products(fixed, fixed))
            null_log_weight = log_weight
        weight = math.exp(log_weight - null_log_weight)
        total += weight
        extreme += weight if score >= threshold else 0.0
        for stratum in range(len(bounds) - 1):
            if advance_permutation(labels[bounds[stratum] : bounds[stratum + 1]]):
                break
