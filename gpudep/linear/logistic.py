"""Logistic regression: the null model of a binary target, and each feature's log odds ratio."""

import math
from typing import Any

import numpy as np
from scipy.special import expit, logit

from gpudep.linear.algebra import (
    WIDTH,
    add_combination,
    factor_cholesky,
    find_range,
    multiply_vector,
    solve_cholesky,
    sum_products,
)
from gpudep.linear.features import FeatureValues, load_feature
from gpudep.linear.projection import Projection, make_projection
from gpudep.runtime.exponential import exp
from gpudep.runtime.jit import helper, inline, kernel
from gpudep.runtime.simd import load, make_aligned_zeros, store
from gpudep.runtime.threads import map_ranges

_MAX_LOG_ODDS = 30.0
_MAX_STEP = 2.0  # in any row's log odds
_MAX_ITERATIONS = 30
_TOLERANCE = 1e-3  # of the last step in standard errors. The step is still applied.
_APPROXIMATE_ITERATIONS = 4  # These reuse the null model's Hessian for the covariates.
_MAX_APPROXIMATE_CHI_SQUARE = 4.0  # A stronger feature changes that Hessian too much.


def fit_null_model(
    target: np.ndarray, design: Projection, is_penalized: bool
) -> tuple[np.ndarray, bool]:
    """Return the log odds given the covariates, and whether they converged.

    Firth's penalty keeps them finite, and removes most of the bias that small strata cause.
    """
    sizes = np.diff(design.bounds)
    log_odds = design.expand_strata(logit(np.add.reduceat(target, design.bounds[:-1]) / sizes))
    for _ in range(_MAX_ITERATIONS * (1 + is_penalized)):
        means = expit(log_odds)
        weights = means * expit(-log_odds)
        projection, _ = make_projection(design.basis, design.bounds, weights)
        errors = target - means
        if is_penalized:
            intercepts = design.expand_strata(1 / projection.stratum_weights)
            errors += weights * (intercepts + (projection.basis**2).sum(axis=0)) * (0.5 - means)
        step = errors / weights - projection.compute_residuals(errors / weights)
        size = np.abs(step).max()
        log_odds = np.clip(
            log_odds + step / max(1, size / _MAX_STEP), -_MAX_LOG_ODDS, _MAX_LOG_ODDS
        )
        if size < 1e-6:
            return log_odds, True
    return log_odds, False


def match_case_counts(log_odds: np.ndarray, target: np.ndarray, design: Projection) -> np.ndarray:
    """Shift each stratum's log odds until it expects its observed number of cases."""
    for _ in range(100):
        means = expit(log_odds)
        errors, weights = np.add.reduceat(
            [target - means, means * (1 - means)], design.bounds[:-1], 1
        )
        steps = np.clip(errors / weights, -1, 1)
        log_odds = log_odds + design.expand_strata(steps)
        if np.abs(steps).max() < 1e-10:
            break
    return log_odds


class LogisticRegression:
    """Maximum likelihood on each feature's complete rows."""

    def __init__(self, target: np.ndarray, design: Projection, terms: np.ndarray) -> None:
        """`terms` are the covariates of `design` and the indicators of its strata."""
        log_odds, self._has_maximum = fit_null_model(target, design, is_penalized=False)
        if not self._has_maximum:
            log_odds, _ = fit_null_model(target, design, is_penalized=True)
        weights = expit(log_odds) * expit(-log_odds)
        projection, _ = make_projection(terms, design.bounds[[0, -1]], weights)
        basis = make_aligned_zeros((1 + len(projection.basis), len(target)), float)
        basis[0] = weights.sum() ** -0.5
        basis[1:] = projection.basis
        self._model = target, log_odds, weights, basis

    def fit_features(self, features: FeatureValues) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the coefficients, their standard errors, and which needed Firth's penalty."""
        results = np.full((len(features.integers), 3), np.nan)

        def fit_range(start: int, stop: int) -> None:
            selected = features.select_features(slice(start, stop))
            _fit_features(selected, *self._model, self._has_maximum, results[start:stop])

        map_ranges(fit_range, len(results), self._model[-1].size)
        return results[:, 0], results[:, 1], results[:, 2] == 1


@kernel
def _fit_features(
    features: FeatureValues,
    target: np.ndarray,
    null_log_odds: np.ndarray,
    null_weights: np.ndarray,
    basis: np.ndarray,
    has_maximum: bool,
    results: np.ndarray,
) -> None:
    term_count, row_count = basis.shape
    vectors = np.empty((5, row_count))
    values = vectors[0]
    log_odds = vectors[1]
    errors = vectors[2]
    weights = vectors[3]
    scratch = vectors[4]
    missing_buffer = np.empty(row_count, np.int64)
    gradient = np.empty(term_count)
    cross_terms = np.empty(term_count)
    hessian = np.empty((term_count, term_count))
    for feature in range(len(results)):
        missing_rows = missing_buffer[: load_feature(features, feature, values, missing_buffer)]
        low, high, is_separated = _compare_ranges(values, target, missing_rows, scratch)
        if not low < high:
            continue
        for row in missing_rows:
            values[row] = (low + high) / 2
        for row in range(row_count):
            scratch[row] = null_weights[row] * values[row]
            log_odds[row] = null_log_odds[row]
        multiply_vector(basis, scratch, gradient)
        add_combination(values, basis, gradient, -1.0)

        beta = information = 0.0
        has_converged = False
        for iteration in range(_MAX_ITERATIONS if has_maximum and not is_separated else 0):
            _evaluate_model(log_odds, target, missing_rows, errors, weights)
            for row in range(row_count):
                scratch[row] = weights[row] * values[row]
            score = sum_products(values, errors)
            information = sum_products(values, scratch)
            if not information > 0:
                break
            if not iteration:  # At the null model, the covariates have no gradient.
                beta = _limit_step(score / information, high - low)
                for row in range(row_count):
                    log_odds[row] += beta * values[row]
                continue
            multiply_vector(basis, errors, gradient)
            multiply_vector(basis, scratch, cross_terms)
            is_exact = iteration > _APPROXIMATE_ITERATIONS or 20 * len(missing_rows) > row_count
            is_exact |= beta * beta * information > _MAX_APPROXIMATE_CHI_SQUARE
            _factor_hessian(basis, weights, is_exact, scratch, hessian)
            decrement = solve_cholesky(hessian, gradient)
            score -= sum_products(cross_terms, gradient)
            information -= solve_cholesky(hessian, cross_terms)
            if not information > 0:
                break
            step = score / information
            # Under separation the decrement vanishes too, but the step does not.
            if decrement + score * step < _TOLERANCE**2 and abs(step) * (high - low) < 0.01:
                beta += step
                has_converged = True
                break
            limited = _limit_step(step, high - low)
            damping = min(1.0, 3 / math.sqrt(decrement))
            for term in range(term_count):
                gradient[term] = damping * gradient[term] - limited * cross_terms[term]
            add_combination(log_odds, basis, gradient, 1.0)
            for row in range(row_count):
                log_odds[row] += limited * values[row]
            beta += limited

        if not has_converged:  # Firth's estimate, with the covariates' effects held fixed
            beta = 0.0
            for _ in range(_MAX_ITERATIONS):
                for row in range(row_count):
                    log_odds[row] = null_log_odds[row] + beta * values[row]
                _evaluate_model(log_odds, target, missing_rows, errors, weights)
                for row in range(row_count):
                    scratch[row] = weights[row] * values[row]
                    weights[row] = scratch[row] * values[row] * (0.5 - target[row] + errors[row])
                information = sum_products(values, scratch)
                score = sum_products(values, errors) + sum_products(values, weights) / information
                # The penalty adds up to as much curvature again, so a full step would oscillate.
                step = _limit_step(0.7 * score / information, high - low)
                beta += step
                if step * step * information < _TOLERANCE**2:
                    break
        results[feature, 0] = beta
        results[feature, 1] = 1 / math.sqrt(information)
        results[feature, 2] = not has_converged


@helper
def _limit_step(step: float, value_range: float) -> float:
    limit = 2 * _MAX_STEP / value_range
    return min(max(step, -limit), limit)


@helper
def _compare_ranges(
    values: np.ndarray, target: np.ndarray, missing_rows: np.ndarray, scratch: np.ndarray
) -> tuple[float, float, bool]:
    """Return the range of the complete `values`, and whether they separate cases from controls."""
    case_low, case_high = _find_label_range(values, target, 1.0, missing_rows, scratch)
    control_low, control_high = _find_label_range(values, target, 0.0, missing_rows, scratch)
    is_separated = case_high <= control_low or control_high <= case_low
    return min(case_low, control_low), max(case_high, control_high), is_separated


@helper
def _find_label_range(
    values: np.ndarray,
    target: np.ndarray,
    label: float,
    missing_rows: np.ndarray,
    scratch: np.ndarray,
) -> tuple[float, float]:
    for row in range(len(target)):
        value = values[row]
        scratch[row] = value if target[row] == label else np.nan
    for row in missing_rows:
        scratch[row] = np.nan
    return find_range(scratch)


@inline
def _compute_errors(log_odds: Any, target: Any) -> tuple[Any, Any]:
    """Return the residuals and their variances, of one row or of lanes of rows."""
    mean = 1.0 / (exp(0.0 - log_odds) + 1.0)
    return target - mean, mean * (1.0 - mean)


@helper
def _evaluate_model(
    log_odds: np.ndarray,
    target: np.ndarray,
    missing_rows: np.ndarray,
    errors: np.ndarray,
    weights: np.ndarray,
) -> None:
    vector_stop = len(target) - len(target) % WIDTH
    for row in range(0, vector_stop, WIDTH):
        results = _compute_errors(load(log_odds, row, WIDTH), load(target, row, WIDTH))
        store(errors, row, results[0])
        store(weights, row, results[1])
    for row in range(vector_stop, len(target)):
        errors[row], weights[row] = _compute_errors(log_odds[row], target[row])
    for row in missing_rows:
        errors[row] = weights[row] = 0.0


@helper
def _factor_hessian(
    basis: np.ndarray, weights: np.ndarray, is_exact: bool, scratch: np.ndarray, hessian: np.ndarray
) -> None:
    for term in range(len(basis)):
        if is_exact:
            for row in range(len(weights)):
                scratch[row] = weights[row] * basis[term, row]
            multiply_vector(basis[: term + 1], scratch, hessian[term])
        else:
            for other in range(term + 1):
                hessian[term, other] = term == other
    factor_cholesky(hessian, len(basis), 1e-9)
