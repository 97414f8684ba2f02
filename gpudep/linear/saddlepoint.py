"""Tails of a linear statistic under resampling, by Skovgaard's double saddlepoint.

Each item, a bin of rows, independently picks a class, and adds its value times that of the class.
Conditioning on the size of each class in each stratum makes that a permutation. For a numeric
target the items are residuals and the classes are the feature's values; for a binary one the items
are the feature's values, and the classes are case and control. What binning loses is added back
as a normal term.
"""

import math
from typing import NamedTuple

import numpy as np

from gpudep.linear.algebra import factor_cholesky, find_range, solve_cholesky, sum_products
from gpudep.runtime.jit import array_helper, helper, kernel

_CLASS_BINS = 12
_RESIDUAL_BINS = 128
_FEATURE_BINS = 64  # for a binary target, in each of the bins of its log odds
_ODDS_BINS = 12
# A smaller stratum gets independent items with its variance: the error of conditioning would add up
# over many such strata.
_MIN_CONDITIONED_SIZE = 16
_MIN_LOG_TAIL = -750.0
_NEGLIGIBLE_LOG_RATIO = 12.0  # between the two tails


class _Problem(NamedTuple):
    item_bounds: np.ndarray  # by stratum
    item_sizes: np.ndarray
    item_values: np.ndarray
    item_log_odds: np.ndarray  # added for the first class
    class_bounds: np.ndarray
    class_sizes: np.ndarray
    class_values: np.ndarray
    class_log_weights: np.ndarray
    stratum_sizes: np.ndarray
    normal_variance: float


def estimate_permutation_tails(
    features: np.ndarray,
    residuals: np.ndarray,
    bounds: np.ndarray,
    statistics: np.ndarray,
    lattice_steps: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return P(|feature · permuted residuals| ≥ |statistic|), and the chance of one arrangement.

    `features` and `residuals` are centered in each stratum. Each statistic is on a lattice with
    its step, unless that is 0.
    """
    indices, item_bounds = _bin_rows(residuals, _RESIDUAL_BINS, np.zeros(bounds[-1], int), bounds)
    sizes = np.bincount(indices).astype(float)
    means = np.bincount(indices, residuals) / sizes
    squares = np.add.reduceat([residuals**2, means[indices] ** 2], bounds[:-1], axis=1)
    items = item_bounds, sizes, means, np.ascontiguousarray(squares)
    pvalues = np.empty(len(features))
    min_pvalues = np.empty(len(features))
    for index, feature in enumerate(features):
        *problem, min_pvalues[index] = _make_permutation_problem(feature, bounds, *items)
        pvalues[index] = _compute_tails(_Problem(*problem), statistics[index], lattice_steps[index])
    return pvalues, min_pvalues


def estimate_case_tails(
    features: np.ndarray,
    means: np.ndarray,
    bounds: np.ndarray,
    statistics: np.ndarray,
    lattice_steps: np.ndarray,
) -> np.ndarray:
    """Return P(|feature · (cases - means)| ≥ |statistic|), given each stratum's number of cases."""
    log_odds = np.log(means / (1 - means))
    groups, _ = _bin_rows(log_odds, _ODDS_BINS, np.zeros(len(means), int), bounds[[0, -1]])
    pvalues = np.empty(len(features))
    for index, feature in enumerate(features):
        problem = _Problem(*_make_case_problem(feature, means, groups, bounds))
        pvalues[index] = _compute_tails(problem, statistics[index], lattice_steps[index])
    return pvalues


@kernel
def _bin_rows(
    values: np.ndarray, bin_count: int, groups: np.ndarray, bounds: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Number the occupied (stratum, group, bin) cells. Return each row's, and their bounds."""
    low, high = find_range(values)
    factor = (bin_count - 1e-6) / (high - low) if high - low > 1e-12 * abs(high) else 0.0
    slots = np.zeros(bin_count * _ODDS_BINS, np.int64)  # one more than a cell's latest index
    indices = np.empty(len(values), np.int64)
    index_bounds = np.zeros(len(bounds), np.int64)
    count = 0
    for stratum in range(len(bounds) - 1):
        for row in range(bounds[stratum], bounds[stratum + 1]):
            cell = groups[row] * bin_count + int((values[row] - low) * factor)
            if slots[cell] <= index_bounds[stratum]:
                count += 1
                slots[cell] = count
            indices[row] = slots[cell] - 1
        index_bounds[stratum + 1] = count
    return indices, index_bounds


@kernel
def _make_permutation_problem(
    feature: np.ndarray,
    bounds: np.ndarray,
    item_bounds: np.ndarray,
    item_sizes: np.ndarray,
    item_values: np.ndarray,
    residual_squares: np.ndarray,
) -> tuple:
    """Return the fields of `_Problem`, and the chance of one assignment of rows to classes."""
    groups = np.zeros(len(feature), np.int64)
    indices, class_bounds = _bin_rows(feature, np.int64(_CLASS_BINS), groups, bounds)
    sizes = np.zeros(class_bounds[-1])
    values = np.zeros(len(sizes))
    log_weights = np.zeros(len(sizes))
    stratum_sizes = np.zeros(len(bounds) - 1)
    for row in range(len(feature)):
        sizes[indices[row]] += 1
        values[indices[row]] += feature[row]
    variance = log_probability = 0.0
    for stratum in range(len(stratum_sizes)):
        members = feature[bounds[stratum] : bounds[stratum + 1]]
        stratum_sizes[stratum] = len(members)
        binned_squares = 0.0
        log_probability -= math.lgamma(len(members) + 1.0)
        for index in range(class_bounds[stratum], class_bounds[stratum + 1]):
            values[index] /= sizes[index]
            log_weights[index] = math.log(sizes[index])
            binned_squares += sizes[index] * values[index] ** 2
            log_probability += math.lgamma(sizes[index] + 1)
        lost = sum_products(members, members) * residual_squares[0, stratum]
        variance += (lost - binned_squares * residual_squares[1, stratum]) / max(
            1, len(members) - 1
        )
    items = item_bounds, item_sizes, item_values, np.zeros(len(item_sizes))
    classes = class_bounds, sizes, values, log_weights
    return *items, *classes, stratum_sizes, max(variance, 0.0), math.exp(log_probability)


@kernel
def _make_case_problem(
    feature: np.ndarray, means: np.ndarray, groups: np.ndarray, bounds: np.ndarray
) -> tuple:
    """Return the fields of `_Problem`."""
    indices, item_bounds = _bin_rows(feature, np.int64(_FEATURE_BINS), groups, bounds)
    sums = np.zeros((4, item_bounds[-1]))
    sizes = sums[0]
    values = sums[1]
    log_odds = sums[2]
    weights = sums[3]
    variance = 0.0
    for row in range(len(feature)):
        weight = means[row] * (1 - means[row])
        sizes[indices[row]] += 1
        values[indices[row]] += weight * feature[row]
        log_odds[indices[row]] += means[row]
        weights[indices[row]] += weight
        variance += weight * feature[row] ** 2
    stratum_sizes = np.zeros(len(bounds) - 1)
    class_bounds = np.zeros(len(bounds), np.int64)
    classes = np.zeros((3, 2 * len(stratum_sizes)))
    for stratum in range(len(stratum_sizes)):
        stratum_sizes[stratum] = bounds[stratum + 1] - bounds[stratum]
        class_bounds[stratum + 1] = 2 * stratum + 2
        classes[1, 2 * stratum] = 1.0
        for item in range(item_bounds[stratum], item_bounds[stratum + 1]):
            case_count = log_odds[item]
            classes[0, 2 * stratum] += case_count
            values[item] /= weights[item]
            log_odds[item] = math.log(case_count / (sizes[item] - case_count))
            variance -= case_count * (1 - case_count / sizes[item]) * values[item] ** 2
    items = item_bounds, sizes, values, log_odds
    return (
        *items,
        class_bounds,
        classes[0],
        classes[1],
        classes[2],
        stratum_sizes,
        max(variance, 0.0),
    )


@kernel
def _compute_tails(problem: _Problem, statistic: float, lattice_step: float) -> float:
    size = abs(statistic)
    # On a lattice, the opposite tail starts at the first point that is at least as far out.
    opposite = size
    if lattice_step:
        opposite = math.ceil(2 * size / lattice_step - 1e-6) * lattice_step - size
    sign = math.copysign(1.0, statistic)
    first = _compute_tail(problem, sign, size, lattice_step, _MIN_LOG_TAIL)
    if not first > 0:
        return first
    min_log_tail = math.log(first) - _NEGLIGIBLE_LOG_RATIO
    return first + _compute_tail(problem, -sign, opposite, lattice_step, min_log_tail)


@array_helper
def _compute_tail(
    problem: _Problem, sign: float, distance: float, lattice_step: float, min_log_tail: float
) -> float:
    """Return the chance of being `distance` or more from the mean, on the side of `sign`."""
    count = len(problem.class_sizes)
    vectors = np.zeros((5, count))
    multipliers = vectors[0]
    start = vectors[1]
    direction = vectors[2]
    solved = vectors[3:]
    scratch = np.empty((_CLASS_BINS + 1, _CLASS_BINS))
    origin, mean, curvature, _, null_determinant = _evaluate_cumulants(
        problem, 0.0 * sign, multipliers, solved, scratch
    )
    distance -= lattice_step / 2  # Daniels's second continuity correction
    if distance < 0.1 * math.sqrt(curvature):
        return 0.5
    target = mean + sign * distance
    tilt = objective = decrement = 0.0
    slope = mean
    determinant = null_determinant
    for _ in range(200):  # Newton's method, with backtracking
        tilt_step = (target - slope) / curvature
        decrement += tilt_step * (target - slope)
        if decrement < 1e-5:
            break
        for index in range(count):
            start[index] = multipliers[index]
            direction[index] = -solved[0, index] - tilt_step * solved[1, index]
        fraction = 1.0
        expected_decrease = decrement
        while True:
            for index in range(count):
                multipliers[index] = start[index] + fraction * direction[index]
            new_tilt = tilt + fraction * tilt_step
            value, slope, curvature, decrement, determinant = _evaluate_cumulants(
                problem, new_tilt, multipliers, solved, scratch
            )
            value -= origin + new_tilt * target
            if value <= objective - 0.25 * fraction * expected_decrease or fraction < 1e-12:
                break
            fraction /= 2
        tilt = new_tilt
        objective = value
        if objective < min_log_tail or not curvature > 0 or fraction < 1e-12:
            return 0.0  # The statistic is at the end of its range, or beyond.
    root = math.sqrt(-2 * objective)
    tilt = abs(tilt)
    if lattice_step:
        tilt = 2 * math.sinh(tilt * lattice_step / 2) / lattice_step
    log_ratio = math.log(tilt * math.sqrt(curvature) / root) + (determinant - null_determinant) / 2
    return math.erfc((root + log_ratio / root) / math.sqrt(2)) / 2


@helper
def _evaluate_cumulants(
    problem: _Problem, tilt: float, multipliers: np.ndarray, solved: np.ndarray, scratch: np.ndarray
) -> tuple[float, float, float, float, float]:
    """Evaluate K(tilt, multipliers) - multipliers · class sizes, with the multipliers profiled.

    Return its value, its first two derivatives in the tilt, and the Newton decrement and log
    determinant of the multipliers. `solved` gets their gradient and their cross-derivatives with
    the tilt, each times the inverse of their Hessian.
    """
    slope = problem.normal_variance * tilt
    value = slope * tilt / 2
    curvature = problem.normal_variance
    decrement = log_determinant = 0.0
    hessian = scratch[:-1]
    weights = scratch[-1]
    for stratum in range(len(problem.stratum_sizes)):
        first = problem.class_bounds[stratum]
        class_count = problem.class_bounds[stratum + 1] - first
        class_values = problem.class_values[first : first + class_count]
        size = problem.stratum_sizes[stratum]
        is_conditioned = size >= _MIN_CONDITIONED_SIZE
        free_count = class_count - 1 if is_conditioned else 0  # The last multiplier stays 0.
        factor = 1.0 if is_conditioned else math.sqrt(size / max(1.0, size - 1))
        gradient = solved[0, first : first + free_count]
        cross_terms = solved[1, first : first + free_count]
        for index in range(free_count):
            value -= multipliers[first + index] * problem.class_sizes[first + index]
            gradient[index] = -problem.class_sizes[first + index]
            cross_terms[index] = 0.0
            for other in range(index + 1):
                hessian[index, other] = 0.0
        for item in range(problem.item_bounds[stratum], problem.item_bounds[stratum + 1]):
            item_size = problem.item_sizes[item]
            item_value = factor * problem.item_values[item]
            largest = -np.inf
            for index in range(class_count):
                weights[index] = (
                    tilt * item_value * class_values[index] + multipliers[first + index]
                )
                weights[index] += problem.class_log_weights[first + index]
                weights[index] += 0.0 if index else problem.item_log_odds[item]
                largest = max(largest, weights[index])
            total = mean = 0.0
            for index in range(class_count):
                weights[index] = math.exp(weights[index] - largest)
                total += weights[index]
            for index in range(class_count):
                weights[index] /= total
                mean += weights[index] * class_values[index]
            value += item_size * (largest + math.log(total))
            slope += item_size * item_value * mean
            for index in range(class_count):
                mass = item_size * weights[index]
                deviation = item_value * (class_values[index] - mean)
                curvature += mass * deviation**2
                if index < free_count:
                    gradient[index] += mass
                    cross_terms[index] += mass * deviation
                    hessian[index, index] += mass
                    for other in range(index + 1):
                        hessian[index, other] -= mass * weights[other]
        if free_count:
            log_determinant += factor_cholesky(hessian, free_count, 1e-13)[1]
            decrement += solve_cholesky(hessian, gradient)
            slope -= sum_products(cross_terms, gradient)
            curvature -= solve_cholesky(hessian, cross_terms)
    return value, slope, curvature, decrement, log_determinant
