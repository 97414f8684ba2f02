"""Multinomial logistic regression, for a categorical node with parents of any kind."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpudep.inputs.labels import Labels, combine_labels
from gpudep.networks.distributions.effects import (
    PARAMETER_PENALTY,
    Design,
    Effect,
    get_level_numbers,
    iterate_designs,
    sum_effects,
)
from gpudep.networks.distributions.table import Column, draw_levels

_PRIOR_ROUNDS = 2
_LEVEL_PRIOR = 0.05  # The pseudo-count that keeps the intercept of an unseen level finite.
_MIN_PRECISION = 0.02
_MAX_ITERATIONS = 200


class LogisticRegression(NamedTuple):
    """The logits of the levels are `intercepts` plus one effect of each parent."""

    levels: tuple[Any, ...]
    parents: tuple[str, ...]
    intercepts: np.ndarray
    effects: tuple[Effect, ...]
    n_parameters: int

    def compute_probabilities(self, parents: Sequence[Column], n: int) -> np.ndarray:
        return np.exp(self._predict_logs(parents, n))

    def compute_log_probabilities(self, child: Column, parents: Sequence[Column]) -> np.ndarray:
        return self._predict_logs(parents, len(child))[np.arange(len(child)), child.codes]

    def draw_values(self, parents: Sequence[Column], n: int, rng: np.random.Generator) -> Column:
        codes = draw_levels(self.compute_probabilities(parents, n), np.arange(n), rng)
        return pd.Categorical.from_codes(codes, self.levels)

    def _predict_logs(self, parents: Sequence[Column], n: int) -> np.ndarray:
        return _normalize_logits(
            sum_effects(self.effects, parents, np.tile(self.intercepts, (n, 1)))
        )


def fit_logistic_regression(
    child: pd.Categorical, parents: Sequence[Column], names: tuple[str, ...]
) -> LogisticRegression:
    """Return the best of the forms of the parents. An ordered child is also tried as a number."""
    level_count = len(child.categories)
    groups = np.arange(len(child))
    if all(isinstance(parent, pd.Categorical) for parent in parents):  # Merge equal rows.
        labels = [
            Labels(parent.codes.astype(np.int64), len(parent.categories)) for parent in parents
        ]
        groups = combine_labels(labels).codes
    _, first_rows, groups = np.unique(groups, return_index=True, return_inverse=True)
    counts = np.zeros((len(first_rows), level_count))
    np.add.at(counts, (groups, child.codes), 1)
    output_bases = [np.eye(level_count)] + [get_level_numbers(child)[None]] * child.ordered
    fits = (
        _fit_design(Design(design.bases, design.matrix[first_rows]), counts, outputs)
        for design in iterate_designs(parents, len(child))
        for outputs in output_bases
    )
    _, intercepts, effects, parameter_count = max(fits, key=lambda fit: fit[0])
    return LogisticRegression(tuple(child.categories), names, intercepts, effects, parameter_count)


def _fit_design(
    design: Design, counts: np.ndarray, outputs: np.ndarray
) -> tuple[float, np.ndarray, tuple[Effect, ...], int]:
    """Return the penalised log-likelihood, the intercepts, the effects and the parameter count.

    The coefficients of the rows of `outputs` have a normal prior, whose precision is fitted by
    MacKay's update.
    """
    totals = counts.sum(axis=1)
    frequencies = (counts.sum(axis=0) + 0.5) / (totals.sum() + 0.5 * counts.shape[1])
    variances, rotation = np.linalg.eigh(design.matrix.T * totals @ design.matrix)
    rotation = rotation[:, variances > 1e-8]
    # With uncorrelated regressors, the information matrix without effects is nearly diagonal.
    output_variances = outputs**2 @ frequencies - (outputs @ frequencies) ** 2
    information = np.outer(variances[variances > 1e-8], output_variances)
    matrix = design.matrix @ rotation
    precision = 1.0
    intercepts = np.log(frequencies)
    coefficients = np.zeros(information.shape)
    for round_index in range(_PRIOR_ROUNDS):
        intercepts, coefficients, log_likelihood = _maximize_posterior(
            matrix, counts, outputs, (intercepts, coefficients), information, precision
        )
        effective_count = np.sum(information / (information + precision))
        if round_index + 1 < _PRIOR_ROUNDS:
            precision = max((effective_count + 1) / (np.sum(coefficients**2) + 1), _MIN_PRECISION)
    free_outputs = min(len(outputs), counts.shape[1] - 1)
    return (
        log_likelihood - PARAMETER_PENALTY * effective_count * free_outputs / len(outputs),
        intercepts,
        design.build_effects(rotation @ coefficients @ outputs),
        counts.shape[1] - 1 + rotation.shape[1] * free_outputs,
    )


def _maximize_posterior(
    matrix: np.ndarray,
    counts: np.ndarray,
    outputs: np.ndarray,
    start: tuple[np.ndarray, np.ndarray],
    information: np.ndarray,
    precision: float,
) -> tuple[np.ndarray, np.ndarray, float]:
    """Return the intercepts and coefficients at the mode, and the log-likelihood there."""
    from scipy.optimize import minimize

    totals = counts.sum(axis=1)
    level_counts = counts.sum(axis=0) + _LEVEL_PRIOR
    observed = matrix.T @ counts
    scales = 1 / np.sqrt(np.append(level_counts, information + precision))

    def unpack_parameters(point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        intercepts, coefficients = np.split(point * scales, [len(level_counts)])
        return intercepts, coefficients.reshape(information.shape)

    def compute_loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        intercepts, coefficients = unpack_parameters(point)
        slopes = coefficients @ outputs
        weights = slopes.T @ matrix.T  # [level, row], so that the reductions are vectorised
        weights += intercepts[:, None]
        maxima = weights.max(axis=0)
        weights -= maxima
        sums = np.exp(weights, out=weights).sum(axis=0)
        weights *= totals / sums
        # The pseudo-counts of the levels are one more row, at the mean of the regressors.
        logs = _normalize_logits(intercepts[None])[0]
        loss = totals @ (np.log(sums) + maxima) - np.vdot(observed, slopes)
        loss -= (level_counts - _LEVEL_PRIOR) @ intercepts + _LEVEL_PRIOR * logs.sum()
        gradient = np.append(
            weights.sum(axis=1) + _LEVEL_PRIOR * len(logs) * np.exp(logs) - level_counts,
            ((weights @ matrix).T - observed) @ outputs.T + precision * coefficients,
        )
        return loss + precision * np.sum(coefficients**2) / 2, gradient * scales

    options = {"maxiter": _MAX_ITERATIONS, "gtol": 0.02, "ftol": 5e-6}
    result = minimize(
        compute_loss, np.append(*start) / scales, jac=True, method="L-BFGS-B", options=options
    )
    intercepts, coefficients = unpack_parameters(result.x)
    logs = _normalize_logits(intercepts + matrix @ (coefficients @ outputs))
    return intercepts, coefficients, float(np.vdot(counts, logs))


def _normalize_logits(logits: np.ndarray) -> np.ndarray:
    shifted = logits - logits.max(axis=1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))
