"""The evidence for a categorical child of a mixed table: a multinomial logistic regression.

Numeric parents are rounded to fine bins. Each parent then contributes one factor for each of its
levels, so the rows need no exponentials, and rows with equal levels are visited once. An ordinal
child has logits that are linear in its level's number: the adjacent-categories model.

The parameters are whitened by the information matrix of the model without parents. L-BFGS then
converges in a few steps, and a standard normal prior is worth one row.
"""

import math
from typing import NamedTuple

import numpy as np

from gpudep.networks.order_search.counting import FamilyTable, PackedColumns
from gpudep.networks.order_search.lane_math import sum_lanes
from gpudep.networks.order_search.main_effects import sum_log_normalisers
from gpudep.networks.order_search.mixed_design import (
    FLEXIBLE,
    LINEAR,
    NUMERIC,
    ORDINAL,
    MixedDesign,
    compute_parameter_cost,
    factor_selected,
    select_features,
)
from gpudep.runtime.jit import helper, inline
from gpudep.runtime.simd import SIMD_WIDTH, load, splat, store

MAX_LEVELS = 128  # Of any member of a family. Larger families are left to the table score.
_MAX_CHILD_LEVELS = 32
_MAX_PARAMETERS = 160
_MAX_EVALUATIONS = 40
_TOLERANCE = 0.2  # The predicted gain, in nats, below which the fit stops.
_MAX_LOGIT_RANGE = 600.0  # Of all parents together, so that no product of factors underflows.


class LogisticBuffers(NamedTuple):
    level_features: np.ndarray  # [feature, level of its variable]: the feature's mean.
    frequencies: np.ndarray  # [variable, level]
    widths: np.ndarray  # The number of features of each parent.
    coefficients: np.ndarray  # [feature, level of the child]; the last row is the intercept.
    factors: np.ndarray  # [parent, its level, level of the child]
    observed: np.ndarray  # As `factors`: counts.
    expected: np.ndarray
    normalisers: np.ndarray  # [configuration]
    vectors: np.ndarray  # The parameters, the gradient, a trial's two, and the direction.
    history: np.ndarray  # [step, change of the parameters or of the gradient, parameter]
    weights: np.ndarray  # [step]


class _Family(NamedTuple):
    table: FamilyTable
    child: int
    parents: np.ndarray
    levels: np.ndarray  # Of all variables.
    feature_count: int
    is_ordinal: bool


def build_logistic_buffers(
    design: MixedDesign, columns: PackedColumns, max_parents: int
) -> LogisticBuffers:
    n = columns.codes.shape[1]
    level_features = np.zeros((len(design.features), MAX_LEVELS))
    frequencies = np.zeros((len(columns.codes), MAX_LEVELS))
    for variable in np.flatnonzero(columns.levels <= MAX_LEVELS):
        codes = columns.codes[variable]
        counts = np.bincount(codes, minlength=MAX_LEVELS)
        frequencies[variable] = counts / n
        for feature in design.starts[variable] + np.arange(design.widths[FLEXIBLE, variable]):
            sums = np.bincount(codes, design.features[feature], MAX_LEVELS)
            level_features[feature] = sums / np.maximum(counts, 1)
    capacity = 2 * _MAX_PARAMETERS + _MAX_CHILD_LEVELS  # With a redundant level and intercepts.
    shape = (max_parents, MAX_LEVELS, _MAX_CHILD_LEVELS)
    return LogisticBuffers(
        level_features,
        frequencies,
        np.empty(max_parents, np.int64),
        np.empty((_MAX_PARAMETERS + 1, _MAX_CHILD_LEVELS)),
        factors=np.zeros(shape),
        observed=np.zeros(shape),
        expected=np.zeros(shape),
        normalisers=np.empty(n + SIMD_WIDTH),
        vectors=np.empty((5, capacity)),
        history=np.empty((_MAX_EVALUATIONS, 2, capacity)),
        weights=np.empty(_MAX_EVALUATIONS),
    )


@helper
def score_logistic_regression(
    design: MixedDesign,
    buffers: LogisticBuffers,
    table: FamilyTable,
    levels: np.ndarray,
    child: int,
    parents: np.ndarray,
) -> float:
    """Return the log Bayes factor against no parents, or -inf if the family is too large.

    Ordinal variables are tried as numbers, and as categories if the numbers fit badly.
    """
    for parent in parents:
        if levels[parent] > MAX_LEVELS:
            return -math.inf
    if levels[child] > _MAX_CHILD_LEVELS:
        return -math.inf
    for slot, parent in enumerate(parents):
        buffers.observed[slot, : levels[parent]] = 0.0
    for cell in table.cells:
        for slot in range(len(parents)):
            parent_level = table.parent_levels[cell.configuration, slot]
            buffers.observed[slot, parent_level, cell.level] += cell.count
    best = -math.inf
    linear_cost = 0.0
    for form in (LINEAR, FLEXIBLE):
        is_ordinal = form == LINEAR and design.kinds[child] == ORDINAL
        outputs = 1 if is_ordinal else levels[child] - 1
        feature_count = 0
        cost = 0.0
        for slot, parent in enumerate(parents):
            width = 1 if design.kinds[parent] == NUMERIC else design.widths[form, parent]
            buffers.widths[slot] = width
            feature_count = select_features(design, feature_count, parent, width)
            cost += compute_parameter_cost(design, width * outputs)
        family = _Family(table, child, parents, levels, feature_count, is_ordinal)
        if feature_count * outputs > _MAX_PARAMETERS:
            break
        if form == LINEAR:
            linear_cost = cost
        elif not 0 < cost - linear_cost < _estimate_misfit(design, buffers, family):
            break
        factor_selected(design, feature_count)
        best = max(best, _maximize_posterior(design, buffers, family) - cost)
    return best


@inline
def _estimate_misfit(design: MixedDesign, buffers: LogisticBuffers, family: _Family) -> float:
    """Return a score statistic of the last fit: about twice what free levels would gain."""
    total = 0.0
    for slot, parent in enumerate(family.parents):
        numbers = buffers.level_features[design.starts[parent]]
        for level in range(family.levels[family.child]):
            chi2 = trend = count = moment = square = 0.0
            for parent_level in range(family.levels[parent]):
                expected = buffers.expected[slot, parent_level, level] + 1e-9
                residual = buffers.observed[slot, parent_level, level] - expected
                chi2 += residual**2 / (expected + 1)
                trend += residual * numbers[parent_level]
                count += expected
                moment += expected * numbers[parent_level]
                square += expected * numbers[parent_level] ** 2
            is_numeric = design.kinds[parent] == NUMERIC
            total += trend**2 / (square - moment**2 / count + 1) if is_numeric else chi2
    return total


@inline
def _maximize_posterior(design: MixedDesign, buffers: LogisticBuffers, family: _Family) -> float:
    """Run L-BFGS with backtracking, from the model without parents."""
    level_count = family.levels[family.child]
    size = level_count + family.feature_count * (1 if family.is_ordinal else level_count)
    vectors = buffers.vectors
    point, gradient = vectors[0, :size], vectors[1, :size]
    trial, trial_gradient, direction = vectors[2, :size], vectors[3, :size], vectors[4, :size]
    point[:] = direction[:] = gradient[:] = 0.0
    best = -math.inf
    slope = 0.0
    step = 1.0
    stored = 0
    for evaluation in range(_MAX_EVALUATIONS):
        for index in range(size):
            trial[index] = point[index] + step * direction[index]
        value = _evaluate_posterior(design, buffers, family, trial, trial_gradient)
        if not value > best + 1e-4 * step * slope:
            step /= 3
            continue
        displacement, gradient_change = (
            buffers.history[stored, 0, :size],
            buffers.history[stored, 1, :size],
        )
        for index in range(size):
            displacement[index] = trial[index] - point[index]
            gradient_change[index] = gradient[index] - trial_gradient[index]
            point[index], gradient[index] = trial[index], trial_gradient[index]
        stored += evaluation > 0 and _sum_products(displacement, gradient_change) > 0
        _find_direction(buffers, stored, gradient, direction, design.features.shape[1])
        best, slope, step = value, _sum_products(gradient, direction), 1.0
        if slope < 2 * _TOLERANCE:
            return best + slope / 2
    return best


@helper
def _find_direction(
    buffers: LogisticBuffers, stored: int, gradient: np.ndarray, direction: np.ndarray, n: int
) -> None:
    """Apply the two-loop recursion. Before any step, the Hessian is n times the identity."""
    history = buffers.history
    size = len(direction)
    for index in range(size):
        direction[index] = gradient[index]
    scale = 1 / n
    for step in range(stored - 1, -1, -1):
        displacement, gradient_change = history[step, 0, :size], history[step, 1, :size]
        curvature = _sum_products(displacement, gradient_change)
        buffers.weights[step] = _sum_products(displacement, direction) / curvature
        for index in range(size):
            direction[index] -= buffers.weights[step] * gradient_change[index]
        if step == stored - 1:
            scale = curvature / _sum_products(gradient_change, gradient_change)
    for index in range(size):
        direction[index] *= scale
    for step in range(stored):
        displacement, gradient_change = history[step, 0, :size], history[step, 1, :size]
        overshoot = _sum_products(gradient_change, direction) / _sum_products(
            displacement, gradient_change
        )
        for index in range(size):
            direction[index] += (buffers.weights[step] - overshoot) * displacement[index]


@inline
def _sum_products(left: np.ndarray, right: np.ndarray) -> float:
    total = 0.0
    for index in range(len(left)):
        total += left[index] * right[index]
    return total


@helper
def _evaluate_posterior(
    design: MixedDesign,
    buffers: LogisticBuffers,
    family: _Family,
    point: np.ndarray,
    gradient: np.ndarray,
) -> float:
    """Return the log posterior, relative to no parents, and store its gradient."""
    _unwhiten_parameters(design, buffers, family, point)
    value = _compute_factors(design, buffers, family) - _compute_expected(buffers, family)
    _compute_gradient(design, buffers, family, gradient)
    for index in range(len(point)):
        gradient[index] -= point[index]
    return value - _sum_products(point, point) / 2


@inline
def _locate_parameter(
    design: MixedDesign, buffers: LogisticBuffers, family: _Family, feature: int, level: int
) -> tuple[int, float]:
    """Return the index of the parameter behind a whitened coefficient, and its multiplier."""
    level_count = family.levels[family.child]
    scale = 1 / math.sqrt(buffers.frequencies[family.child, level])
    if feature == family.feature_count:
        return level, scale
    if family.is_ordinal:
        return level_count + feature, buffers.level_features[design.starts[family.child], level]
    return level_count * (feature + 1) + level, scale


@inline
def _unwhiten_parameters(
    design: MixedDesign, buffers: LogisticBuffers, family: _Family, point: np.ndarray
) -> None:
    coefficients = buffers.coefficients
    count = family.feature_count
    for level in range(family.levels[family.child]):
        for feature in range(count, -1, -1):
            index, multiplier = _locate_parameter(design, buffers, family, feature, level)
            value = point[index] * multiplier
            if feature < count:
                for later in range(feature + 1, count):
                    value -= design.factor[later, feature] * coefficients[later, level]
                value /= design.factor[feature, feature]
            coefficients[feature, level] = value


@inline
def _compute_factors(design: MixedDesign, buffers: LogisticBuffers, family: _Family) -> float:
    """Fill `factors`, with the intercepts in the first parent's. Return Σ observed · log factor."""
    level_count = family.levels[family.child]
    min_logit = -_MAX_LOGIT_RANGE / len(family.parents)
    total = 0.0
    first = 0
    for slot, parent in enumerate(family.parents):
        for parent_level in range(family.levels[parent]):
            factors = buffers.factors[slot, parent_level]
            max_logit = -math.inf
            for level in range(level_count):
                logit = buffers.coefficients[family.feature_count, level] * (slot == 0)
                for feature in range(first, first + buffers.widths[slot]):
                    value = buffers.level_features[design.selected[feature], parent_level]
                    logit += value * buffers.coefficients[feature, level]
                factors[level] = logit
                max_logit = max(max_logit, logit)
            for level in range(level_count):
                logit = max(factors[level] - max_logit, min_logit)
                total += buffers.observed[slot, parent_level, level] * logit
                factors[level] = math.exp(logit)
            factors[level_count:] = 0.0
            buffers.expected[slot, parent_level] = 0.0
        first += buffers.widths[slot]
    return total


@inline
def _compute_expected(buffers: LogisticBuffers, family: _Family) -> float:
    """Fill `expected`. Return the sum over the rows of the log of their normaliser."""
    table = family.table
    count = len(table.totals)
    span = family.levels[family.child]
    products = buffers.coefficients[0]  # The coefficients are no longer needed.
    for configuration in range(count):
        sums = splat(0.0, SIMD_WIDTH)
        for level in range(0, span, SIMD_WIDTH):
            product = load(buffers.frequencies, family.child * MAX_LEVELS + level, SIMD_WIDTH)
            for slot in range(len(family.parents)):
                offset = _get_offset(table, configuration, slot) + level
                product *= load(buffers.factors, offset, SIMD_WIDTH)
            store(products, level, product)
            sums += product
        buffers.normalisers[configuration] = normaliser = sum_lanes(sums)
        for level in range(0, span, SIMD_WIDTH):
            counts = load(products, level, SIMD_WIDTH) * (table.totals[configuration] / normaliser)
            for slot in range(len(family.parents)):
                offset = _get_offset(table, configuration, slot) + level
                store(buffers.expected, offset, load(buffers.expected, offset, SIMD_WIDTH) + counts)
    return sum_log_normalisers(buffers.normalisers, table.totals)


@inline
def _get_offset(table: FamilyTable, configuration: int, slot: int) -> np.int64:
    parent_level = table.parent_levels[np.uint64(configuration), np.uint64(slot)]
    return (slot * MAX_LEVELS + np.int64(parent_level)) * _MAX_CHILD_LEVELS


@inline
def _compute_gradient(
    design: MixedDesign, buffers: LogisticBuffers, family: _Family, gradient: np.ndarray
) -> None:
    """Store the gradient of the log-likelihood with respect to the whitened parameters."""
    count = family.feature_count
    sums = buffers.coefficients
    gradient[:] = 0.0
    for level in range(family.levels[family.child]):
        sums[: count + 1, level] = 0.0
        first = 0
        for slot, parent in enumerate(family.parents):
            for parent_level in range(family.levels[parent]):
                residual = buffers.observed[slot, parent_level, level]
                residual -= buffers.expected[slot, parent_level, level]
                sums[count, level] += residual * (slot == 0)
                for feature in range(first, first + buffers.widths[slot]):
                    value = buffers.level_features[design.selected[feature], parent_level]
                    sums[feature, level] += residual * value
            first += buffers.widths[slot]
        for feature in range(count + 1):
            if feature < count:
                for earlier in range(feature):
                    sums[feature, level] -= design.factor[feature, earlier] * sums[earlier, level]
                sums[feature, level] /= design.factor[feature, feature]
            index, multiplier = _locate_parameter(design, buffers, family, feature, level)
            gradient[index] += sums[feature, level] * multiplier
