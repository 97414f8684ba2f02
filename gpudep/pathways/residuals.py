"""Residuals of variables on a model. A variable's bits do not depend on the other variables."""

from typing import NamedTuple

import numpy as np

from gpudep.pathways.model import LinearModel
from gpudep.runtime.jit import helper, kernel
from gpudep.runtime.simd import SIMD_WIDTH, fma, load, splat, store

_MIN_RESIDUAL_FRACTION = 1e-20  # of the sum of squares; less is rounding error


class VariableSummary(NamedTuple):
    """Per variable."""

    largest: np.ndarray  # a bound on the absolute values
    centred_squares: np.ndarray  # about the mean
    residual_squares: np.ndarray  # about the strata and the covariates
    coordinates: np.ndarray  # (variables, rank), in the model's basis

    @classmethod
    def allocate(cls, count: int, model: LinearModel) -> "VariableSummary":
        return cls._make([*np.zeros((3, count)), np.zeros((count, len(model.basis)))])


def residualize_rows(values: np.ndarray, model: LinearModel) -> VariableSummary:
    """Replace each row of (variables, samples) by its residuals, and summarise it."""
    summary = VariableSummary.allocate(len(values), model)
    sizes = np.bincount(model.strata)
    _residualize_rows(values, model.strata, sizes, model.covariates, model.basis, summary)
    return summary


@helper
def _compute_dot(left: np.ndarray, right: np.ndarray, lanes: np.ndarray) -> float:
    stop = len(left) - len(left) % SIMD_WIDTH
    sums = splat(0.0, SIMD_WIDTH)
    for index in range(0, stop, SIMD_WIDTH):
        sums = fma(load(left, index, SIMD_WIDTH), load(right, index, SIMD_WIDTH), sums)
    store(lanes, 0, sums)
    total = 0.0
    for lane in lanes:
        total += lane
    for index in range(stop, len(left)):
        total += left[index] * right[index]
    return total


@kernel
def _residualize_rows(
    values: np.ndarray,
    strata: np.ndarray,
    sizes: np.ndarray,
    covariates: np.ndarray,
    basis: np.ndarray,
    out: VariableSummary,
) -> None:
    n = values.shape[1]
    lanes, means, ones = np.empty(SIMD_WIDTH), np.empty(len(sizes)), np.ones(n)
    for v in range(len(values)):
        x = values[v]
        origin = x[0]  # Centring on a value avoids cancellation, and a constant's sums are 0.
        for i in range(n):
            x[i] -= origin
        mean = _compute_dot(x, ones, lanes) / n
        for i in range(n):
            x[i] -= mean
        squares = out.centred_squares[v] = _compute_dot(x, x, lanes)
        out.largest[v] = abs(origin + mean) + np.sqrt(squares)
        if len(sizes) > 1:
            for stratum in range(len(sizes)):
                means[stratum] = 0.0
            for i in range(n):
                means[np.uint64(strata[i])] += x[i]
            for stratum in range(len(sizes)):
                means[stratum] /= sizes[stratum]
            for i in range(n):
                x[i] -= means[np.uint64(strata[i])]
        for index in range(len(covariates)):
            covariate = covariates[index]
            slope = _compute_dot(x, covariate, lanes)
            for i in range(n):
                x[i] -= slope * covariate[i]
        out.residual_squares[v] = _compute_dot(x, x, lanes)
        if out.residual_squares[v] <= _MIN_RESIDUAL_FRACTION * squares:
            out.residual_squares[v] = 0.0
            for i in range(n):
                x[i] = 0.0
        for index in range(len(basis)):
            out.coordinates[v, index] = _compute_dot(x, basis[index], lanes)
