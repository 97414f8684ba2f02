"""The common scale on which max-T compares features.

A feature's score is `gain * cbrt(slope * value + intercept) + offset`. Its four coefficients are
one row of an array, in that order: slope, intercept, gain, offset.
"""

import numpy as np

from gpudep.runtime.jit import inline, kernel
from gpudep.runtime.simd import reinterpret

_CUBE_ROOT_BIAS = 0x2A9F7893782DA1CE  # A third of the bits plus this is the root within 4%.
_MIN_RADICAND = 1e-30
_ROUNDING_MARGIN = 1e-6  # far above the rounding error of a score


@inline
def _compute_cube_root(value: float) -> float:
    """Use Newton's method, since library roots differ between devices in the last bit."""
    root = reinterpret(reinterpret(value, np.int64) // 3 + _CUBE_ROOT_BIAS, np.float64)
    for _ in range(4):
        root = (root + root + value / (root * root)) / 3.0
    return root


@inline
def compute_score(value: float, coefficients: np.ndarray) -> float:
    slope, intercept, gain, offset = coefficients
    return gain * _compute_cube_root(max(slope * value + intercept, _MIN_RADICAND)) + offset


@inline
def find_cutoff(score: float, coefficients: np.ndarray) -> float:
    """Return a value below which every score is less than `score`, without a cube root."""
    slope, intercept, gain, offset = coefficients
    root = (score - offset - _ROUNDING_MARGIN) / gain
    radicand = root * root * root
    if radicand <= _MIN_RADICAND:
        return -np.inf
    return (radicand - intercept - 1e-14 * abs(intercept)) / slope


@kernel
def compute_scores(values: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    """Score `values`. `coefficients` has one row for all values, or one row for each."""
    scores = np.empty(len(values))
    for i in range(len(values)):
        scores[i] = compute_score(values[i], coefficients[min(i, len(coefficients) - 1)])
    return scores
