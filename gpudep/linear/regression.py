"""Least squares of each feature on the covariates, and its rounding for the integer product.

A missing value is replaced by its fit on the complete rows. Its residual is then 0, so the
feature's coefficient for any target is that of the complete rows.
"""

import math
from typing import NamedTuple

import numpy as np

from gpudep.linear.algebra import (
    add_combination,
    factor_cholesky,
    find_range,
    multiply_vector,
    solve_cholesky,
    sum_products,
)
from gpudep.linear.features import FeatureValues, load_feature
from gpudep.linear.projection import (
    COLLINEARITY_TOLERANCE,
    CONSTANT_TOLERANCE,
    Projection,
    center_row,
    compute_loadings,
)
from gpudep.runtime.jit import array_helper, helper, kernel
from gpudep.runtime.threads import map_ranges

_MAX_CODE = 126
_MAX_SCORE_ERROR = 0.02  # from rounding imputed values; smaller codes multiply faster


class Regression(NamedTuple):
    """Each field has a row for each feature, and describes its complete rows."""

    counts: np.ndarray
    means: np.ndarray
    df: np.ndarray  # left by the covariates
    squares: np.ndarray  # of the residuals; 0 if the covariates determine the feature
    products: np.ndarray  # (features, targets)
    target_squares: np.ndarray  # (features, targets)


class Encoding(NamedTuple):
    """Integers that are proportional to each feature, up to a combination of the covariates."""

    codes: np.ndarray
    max_codes: np.ndarray
    steps: np.ndarray  # the feature's units for each unit of the codes
    loadings: np.ndarray  # of the codes, as are the rest
    squares: np.ndarray
    skewness: np.ndarray  # Σ c x³ / (Σ w x²)^1.5, for the centered codes x and cubic weights c


def regress_features(
    features: FeatureValues,
    projection: Projection,
    targets: np.ndarray,
    cubic_weights: np.ndarray | None = None,
) -> tuple[Regression, Encoding]:
    """`targets` are orthogonal to the covariates. Missing values require unit weights."""
    codes = features.integers
    if len(features.floats) or codes[:, : len(projection.weights)].min() < 0:
        codes = np.empty_like(codes)
    return _run_regressions(
        features, projection, targets, cubic_weights, codes, features.floats[:0]
    )


def compute_feature_residuals(features: FeatureValues, projection: Projection) -> np.ndarray:
    residuals = np.zeros((len(features.integers), len(projection.weights)))
    _run_regressions(features, projection, residuals[:0], None, features.integers, residuals)
    return residuals


def _run_regressions(
    features: FeatureValues,
    projection: Projection,
    targets: np.ndarray,
    cubic_weights: np.ndarray | None,
    codes: np.ndarray,
    residuals: np.ndarray,
) -> tuple[Regression, Encoding]:
    count = len(codes)
    term_count, sample_count = projection.basis.shape
    regression = Regression(*np.zeros((4, count)), *np.zeros((2, count, len(targets))))
    max_codes = np.zeros(count, np.int64)
    loadings = np.zeros((count, term_count))
    encoding = Encoding(codes, max_codes, np.ones(count), loadings, *np.zeros((2, count)))
    inputs = features, projection, projection.basis.T.copy(), targets
    outputs = regression, encoding, codes is not features.integers, residuals
    weights = projection.weights if cubic_weights is None else cubic_weights
    map_ranges(
        lambda start, stop: _regress_range(start, stop, *inputs, weights, *outputs),
        count,
        sample_count * (5 + term_count + len(targets)) / 10,
    )
    return regression, encoding


@kernel
def _regress_range(
    start: int,
    stop: int,
    features: FeatureValues,
    projection: Projection,
    basis_by_row: np.ndarray,
    targets: np.ndarray,
    cubic_weights: np.ndarray,
    regression: Regression,
    encoding: Encoding,
    has_separate_codes: bool,
    residuals: np.ndarray,
) -> None:
    """Fill `residuals` if it has rows, and otherwise `encoding`."""
    sample_count, term_count = basis_by_row.shape
    values = np.empty(sample_count)
    scratch = np.empty(sample_count)
    missing_buffer = np.empty(sample_count, np.int64)
    means = np.empty(len(projection.stratum_weights))
    target_squares = np.empty(len(targets))
    for target in range(len(targets)):
        target_squares[target] = sum_products(targets[target], targets[target])

    for feature in range(start, stop):
        missing_rows = missing_buffer[: load_feature(features, feature, values, missing_buffer)]
        loadings = encoding.loadings[feature]
        count = sample_count - len(missing_rows)
        stratum_count = _fill_stratum_means(values, missing_rows, projection.bounds, scratch)
        center_row(values, projection, means)
        compute_loadings(values, projection, scratch, loadings)
        total = sum_products(values, scratch)
        for target in range(len(targets)):
            regression.target_squares[feature, target] = target_squares[target]
        rank = term_count
        explained = sum_products(loadings, loadings)
        if len(missing_rows):
            rank, explained = _impute_values(
                values,
                missing_rows,
                projection.bounds,
                basis_by_row,
                loadings,
                targets,
                regression.target_squares[feature],
            )
        mean, offset_squares = _pool_means(means, projection, missing_rows)
        limit = COLLINEARITY_TOLERANCE * total + CONSTANT_TOLERANCE * offset_squares
        squares = total - explained if total - explained > limit else 0.0
        regression.counts[feature] = count
        regression.means[feature] = mean
        regression.df[feature] = count - stratum_count - rank
        regression.squares[feature] = squares
        multiply_vector(targets, values, regression.products[feature])

        if len(residuals):
            if squares:
                add_combination(values, projection.basis, loadings, -1.0)
                center_row(values, projection, means)
                for row in range(sample_count):
                    residuals[feature, row] = values[row]
            continue
        codes = encoding.codes[feature]
        is_integer = features.float_rows[feature] < 0
        if has_separate_codes:
            integers = features.integers[feature]
            for row in range(len(codes)):
                codes[row] = integers[row] * np.int8(squares > 0)
        if squares and (len(missing_rows) or not is_integer):
            step = 0.0
            if is_integer:
                step = _round_imputed(
                    values, missing_rows, projection.bounds, means, squares, codes
                )
            if not step:
                add_combination(values, projection.basis, loadings, -1.0)
                center_row(values, projection, means)
                step = _round_residuals(values, codes)
            encoding.steps[feature] = step
            for row in range(sample_count):
                values[row] = np.int32(codes[row])
            center_row(values, projection, means)
            compute_loadings(values, projection, scratch, loadings)
            total = sum_products(values, scratch)
            squares = total - sum_products(loadings, loadings)
        for row in range(sample_count):
            scratch[row] = cubic_weights[row] * values[row] * values[row]
        encoding.max_codes[feature] = _find_max_code(codes)
        encoding.squares[feature] = squares
        encoding.skewness[feature] = sum_products(values, scratch) / (total * math.sqrt(total))


@helper
def _find_max_code(codes: np.ndarray) -> np.int64:
    max_code = np.int8(0)
    for row in range(len(codes)):
        max_code = max(max_code, codes[row])
    return np.int64(max_code)


@helper
def _fill_stratum_means(
    values: np.ndarray, missing_rows: np.ndarray, bounds: np.ndarray, ones: np.ndarray
) -> int:
    """Set missing values to their stratum's mean. Return how many strata have complete rows."""
    stratum_count = len(bounds) - 1
    if not len(missing_rows):
        return stratum_count
    for row in range(len(ones)):
        ones[row] = 1.0
    first = 0
    for stratum in range(len(bounds) - 1):
        last = _skip_rows(missing_rows, first, bounds[stratum + 1])
        members = values[bounds[stratum] : bounds[stratum + 1]]
        if last - first == len(members):
            stratum_count -= 1
        elif last > first:
            mean = sum_products(members, ones) / (len(members) - (last - first))
            for row in missing_rows[first:last]:
                values[row] = mean
        first = last
    return stratum_count


@helper
def _skip_rows(rows: np.ndarray, index: int, bound: int) -> int:
    """Return the first index from `index` on at which `rows` reaches `bound`."""
    while index < len(rows) and rows[index] < bound:
        index += 1
    return index


@helper
def _pool_means(
    means: np.ndarray, projection: Projection, missing_rows: np.ndarray
) -> tuple[float, float]:
    """Return the mean of the complete rows, and the sum of squares that centering removed."""
    total = weight = squares = 0.0
    first = 0
    for stratum in range(len(means)):
        last = _skip_rows(missing_rows, first, projection.bounds[stratum + 1])
        stratum_weight = projection.stratum_weights[stratum] - (last - first)
        weight += stratum_weight
        total += stratum_weight * means[stratum]
        squares += stratum_weight * means[stratum] ** 2
        first = last
    return total / weight, squares


@array_helper
def _impute_values(
    values: np.ndarray,
    missing_rows: np.ndarray,
    bounds: np.ndarray,
    basis_by_row: np.ndarray,
    loadings: np.ndarray,
    targets: np.ndarray,
    target_squares: np.ndarray,
) -> tuple[int, float]:
    """Refit `loadings` and `target_squares` on the complete rows, and fill in `values`.

    Return the rank of the covariates, and the sum of squares that they explain. The cross-products
    of the complete rows are those of all rows, less those of a few removed vectors.
    """
    term_count = len(loadings)
    width = len(missing_rows) + min(len(missing_rows), len(bounds) - 1)
    removed = np.zeros((term_count + 1, width))
    for term in range(term_count):
        _list_removed(basis_by_row.ravel()[term:], term_count, missing_rows, bounds, removed[term])
    factor = np.empty((term_count, term_count))
    for term in range(term_count):
        for other in range(term + 1):
            factor[term, other] = (term == other) - sum_products(removed[term], removed[other])
    rank, _ = factor_cholesky(factor, term_count, COLLINEARITY_TOLERANCE)
    explained = solve_cholesky(factor, loadings)

    products = np.empty(term_count)
    for target in range(len(targets)):
        _list_removed(targets[target], 1, missing_rows, bounds, removed[-1])
        multiply_vector(removed[:-1], removed[-1], products)
        target_squares[target] -= sum_products(removed[-1], removed[-1])
        target_squares[target] -= solve_cholesky(factor, products)

    first = 0
    for stratum in range(len(bounds) - 1):
        last = _skip_rows(missing_rows, first, bounds[stratum + 1])
        total = 0.0
        for row in missing_rows[first:last]:
            values[row] = sum_products(loadings, basis_by_row[row])
            total += values[row]
        for row in missing_rows[first:last]:
            values[row] += total / max(1, bounds[stratum + 1] - bounds[stratum] - (last - first))
        first = last
    return rank, explained


@helper
def _list_removed(
    vector: np.ndarray, stride: int, rows: np.ndarray, bounds: np.ndarray, removed: np.ndarray
) -> None:
    """List a centered vector's values at `rows`, and then the scaled shift of each stratum mean."""
    first = 0
    count = len(rows)
    for stratum in range(len(bounds) - 1):
        last = _skip_rows(rows, first, bounds[stratum + 1])
        if last > first:
            total = 0.0
            for index in range(first, last):
                removed[index] = vector[rows[index] * stride]
                total += removed[index]
            size = bounds[stratum + 1] - bounds[stratum] - (last - first)
            removed[count] = total / math.sqrt(max(1, size))
            count += 1
        first = last


@helper
def _round_imputed(
    values: np.ndarray,
    missing_rows: np.ndarray,
    bounds: np.ndarray,
    means: np.ndarray,
    squares: float,
    codes: np.ndarray,
) -> float:
    """Multiply `codes` by the least power of two that resolves the imputed `values`.

    Return the step, or 0 if there is no such factor.
    """
    max_code = _find_max_code(codes)
    factor = 1
    while factor * max_code <= _MAX_CODE:
        error = 0.0
        stratum = 0
        for row in missing_rows:
            while bounds[stratum + 1] <= row:
                stratum += 1
            scaled = (values[row] + means[stratum]) * factor
            code = min(max(np.rint(scaled), 0.0), factor * max_code)
            error += (scaled - code) ** 2
            codes[row] = -1 - np.int8(code)  # The sign marks it as already scaled.
        if error <= (_MAX_SCORE_ERROR * factor) ** 2 * squares:
            for row in range(len(codes)):
                signed = codes[row]
                codes[row] = np.int8(-1 - signed) if signed < 0 else np.int8(signed * factor)
            return 1 / factor
        factor *= 2
    return 0.0


@helper
def _round_residuals(values: np.ndarray, codes: np.ndarray) -> float:
    """Return the step. The grid includes 0, near which most residuals of a rare variant are."""
    low, high = find_range(values)
    factor = (_MAX_CODE - 1) / (high - low)
    min_code = np.rint(low * factor)
    for row in range(len(values)):
        codes[row] = np.int32(np.rint(values[row] * factor) - min_code)
    return 1 / factor


def multiply_codes(codes: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Return `codes @ vectors.T`, ignoring the padding of `codes`."""
    products = np.empty((len(codes), len(vectors)))
    map_ranges(
        lambda start, stop: _multiply_codes(codes[start:stop], vectors, products[start:stop]),
        len(codes),
        vectors.size / 8,
    )
    return products


@kernel
def _multiply_codes(codes: np.ndarray, vectors: np.ndarray, products: np.ndarray) -> None:
    values = np.empty(vectors.shape[1])
    for feature in range(len(codes)):
        for row in range(len(values)):
            values[row] = np.int32(codes[feature, row])
        multiply_vector(vectors, values, products[feature])
