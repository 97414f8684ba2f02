"""The evidence for a numeric child of a mixed table: the best of three linear regressions.

The effects are additive and linear, additive and flexible, or linear within each combination of
the categorical parents. The residuals may have any distribution. If they had to be normal, a
flexible regression of a skewed cause on its effects would beat the true model.
"""

import math
from typing import NamedTuple

import numpy as np

from gpudep.networks.order_search.counting import PackedColumns
from gpudep.networks.order_search.mixed_design import (
    FLEXIBLE,
    LINEAR,
    NUMERIC,
    MixedDesign,
    compute_parameter_cost,
    factor_in_place,
    factor_selected,
    select_features,
)
from gpudep.networks.order_search.negentropy import allocate_histogram, compute_negentropy
from gpudep.runtime.jit import helper, inline

_MAX_STRATA = 64
_MAX_STRATUM_TERMS = 8  # The intercept, the numeric parents and the child.
_MIN_ROWS_PER_PARAMETER = 10
_VARIANCE_PRIOR_ROWS = 4
_MAX_TIED_FRACTION = 0.05  # Of the most frequent value of a variable that has a density.


class LinearBuffers(NamedTuple):
    has_density: np.ndarray  # [variable]. The residuals of the others count as normal.
    null_negentropy: np.ndarray  # [variable]; NaN until it is needed.
    residuals: np.ndarray
    histogram: np.ndarray
    strata: np.ndarray  # Of each row.
    factors: np.ndarray  # [stratum, term, term]: sums of products, then their Cholesky factor.


def build_linear_buffers(values: np.ndarray) -> LinearBuffers:
    size, n = values.shape
    tied_counts = np.array([np.unique(row, return_counts=True)[1].max() for row in values])
    return LinearBuffers(
        tied_counts <= _MAX_TIED_FRACTION * n,
        np.full(size, math.nan),
        np.empty(n),
        allocate_histogram(n),
        np.empty(n, np.uint16),
        np.empty((_MAX_STRATA, _MAX_STRATUM_TERMS, _MAX_STRATUM_TERMS)),
    )


@helper
def score_linear_regression(
    design: MixedDesign,
    columns: PackedColumns,
    buffers: LinearBuffers,
    child: int,
    parents: np.ndarray,
    has_light_tails: bool,
) -> float:
    """Return the log Bayes factor against no parents.

    A form's residuals are examined only if it beats the simpler forms under normal errors. The
    strata may differ in variance unless that could merely reflect the child's ties.
    """
    n = len(buffers.residuals)
    best = best_normal = -math.inf
    for form in (LINEAR, FLEXIBLE):
        count = 0
        cost = 0.0
        for parent in parents:
            count = select_features(design, count, parent, design.widths[form, parent])
            cost += compute_parameter_cost(design, design.widths[form, parent])
        if form == LINEAR or count * _MIN_ROWS_PER_PARAMETER <= n:
            factor_selected(design, select_features(design, count, child, 1))
            evidence = _compute_fit(n, count, design.factor[count, count] ** 2) - cost
            if evidence > best_normal:
                best_normal = evidence
                _compute_additive_residuals(design, buffers.residuals, count)
                best = max(best, evidence + _compute_shape_gain(design, buffers, child))
    has_free_variances = has_light_tails or buffers.has_density[child]
    evidence = _score_stratified(
        design, columns, buffers, child, parents, has_free_variances, best_normal
    )
    return max(best, evidence)


@inline
def _compute_fit(n: int, parameter_count: int, unexplained: float) -> float:
    """Return the log-likelihood ratio, with Bartlett's correction for small samples."""
    return -max(n - 2 - parameter_count, 0) / 2 * math.log(unexplained / (1 + 1 / n))


@helper
def _compute_shape_gain(design: MixedDesign, buffers: LinearBuffers, child: int) -> float:
    """Return the change of the log-likelihood ratio if neither model has normal errors."""
    if not buffers.has_density[child]:
        return 0.0
    if math.isnan(buffers.null_negentropy[child]):
        values = design.features[design.starts[child]]
        buffers.null_negentropy[child] = compute_negentropy(values, buffers.histogram)
    return compute_negentropy(buffers.residuals, buffers.histogram) - buffers.null_negentropy[child]


@inline
def _solve_coefficients(factor: np.ndarray, last: int) -> None:
    """Replace row `last` of a Cholesky factor by that term's regression on the earlier ones."""
    for term in range(last - 1, -1, -1):
        for later in range(term + 1, last):
            factor[last, term] -= factor[later, term] * factor[last, later]
        factor[last, term] /= factor[term, term]


@inline
def _compute_additive_residuals(design: MixedDesign, residuals: np.ndarray, last: int) -> None:
    _solve_coefficients(design.factor, last)
    residuals[:] = 0.0
    for term in range(last + 1):
        coefficient = design.factor[last, term] if term < last else -1.0
        values = design.features[design.selected[term]]
        for row in range(len(residuals)):
            residuals[row] -= coefficient * values[row]


@inline
def _score_stratified(
    design: MixedDesign,
    columns: PackedColumns,
    buffers: LinearBuffers,
    child: int,
    parents: np.ndarray,
    has_free_variances: bool,
    baseline: float,
) -> float:
    """Return the evidence, or -inf if with normal errors it does not exceed `baseline`."""
    n = len(buffers.strata)
    stratum_count = 1
    slope_count = 0
    for parent in parents:
        if design.kinds[parent] == NUMERIC:
            slope_count = select_features(design, slope_count, parent, 1)
        else:
            stratum_count = min(stratum_count * columns.levels[parent], _MAX_STRATA + 1)
    last = slope_count + 1  # The child's term. Term 0 is the intercept.
    parameter_count = stratum_count * last - 1
    if (
        not 1 < stratum_count <= _MAX_STRATA
        or last >= _MAX_STRATUM_TERMS
        or parameter_count * _MIN_ROWS_PER_PARAMETER > n
    ):
        return -math.inf
    select_features(design, slope_count, child, 1)
    _assign_strata(design, columns, buffers.strata, parents)
    factors = buffers.factors[:stratum_count]
    _sum_products(design, buffers.strata, factors, last)
    residual_sum = 1.0  # The ridge of `factor_selected`.
    for stratum in range(stratum_count):
        factor_in_place(factors[stratum], last + 1, 1e-6)
        residual_sum += factors[stratum, last, last] ** 2
    evidence = _compute_fit(n, parameter_count, residual_sum / n)
    evidence -= compute_parameter_cost(design, parameter_count)
    gain = _fit_variances(factors, last, residual_sum / (n - parameter_count - 1))
    gain -= compute_parameter_cost(design, stratum_count - 1)
    if has_free_variances and gain > 0:
        evidence += gain
    else:
        factors[:, last, last] = 1.0
    if evidence <= baseline:
        return -math.inf
    _compute_stratified_residuals(design, buffers, factors, last)
    return evidence + _compute_shape_gain(design, buffers, child)


@inline
def _assign_strata(
    design: MixedDesign, columns: PackedColumns, strata: np.ndarray, parents: np.ndarray
) -> None:
    strata[:] = 0
    for parent in parents:
        if design.kinds[parent] != NUMERIC:
            codes = columns.codes[parent]
            level_count = np.uint16(columns.levels[parent])
            for row in range(len(strata)):
                strata[row] = strata[row] * level_count + codes[row]


@inline
def _sum_products(design: MixedDesign, strata: np.ndarray, products: np.ndarray, last: int) -> None:
    """Fill each stratum's lower triangle, for the intercept and the selected features."""
    products[:] = 0.0
    for stratum in strata:
        products[stratum, 0, 0] += 1
    for first in range(1, last + 1):
        left = design.features[design.selected[first - 1]]
        for row in range(len(strata)):
            products[strata[row], np.uint64(first), 0] += left[row]
        for second in range(1, first + 1):
            right = design.features[design.selected[second - 1]]
            for row in range(len(strata)):
                products[strata[row], np.uint64(first), np.uint64(second)] += left[row] * right[row]


@inline
def _fit_variances(factors: np.ndarray, last: int, pooled: float) -> float:
    """Store 1/σ of each stratum as its last pivot. Return the gain over the `pooled` variance."""
    gain = 0.0
    for stratum in range(len(factors)):
        df = max(factors[stratum, 0, 0] ** 2 - last, 0.0)
        squares = factors[stratum, last, last] ** 2
        variance = (squares + _VARIANCE_PRIOR_ROWS * pooled) / (df + _VARIANCE_PRIOR_ROWS)
        gain += (df * math.log(pooled / variance) + squares / pooled - squares / variance) / 2
        factors[stratum, last, last] = 1 / math.sqrt(variance)
    return gain


@inline
def _compute_stratified_residuals(
    design: MixedDesign, buffers: LinearBuffers, factors: np.ndarray, last: int
) -> None:
    for stratum in range(len(factors)):
        _solve_coefficients(factors[stratum], last)
    for row in range(len(buffers.strata)):
        coefficients = factors[buffers.strata[row], last]
        residual = design.features[design.selected[last - 1], row] - coefficients[0]
        for term in range(1, last):
            residual -= coefficients[term] * design.features[design.selected[term - 1], row]
        buffers.residuals[row] = residual * coefficients[last]
