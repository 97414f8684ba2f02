"""How much likelihood a normal distribution loses on residuals of another shape."""

import math

import numpy as np

from gpudep.runtime.jit import helper

_RANGE = 8.0  # In standard deviations. Values beyond it fall into the outermost bins.
_SMOOTHING = (1 / 16, 4 / 16, 6 / 16, 4 / 16, 1 / 16)
_SMOOTHING_VARIANCE = 1 + 1 / 6  # In squared bin widths, with that of linear binning.
_NOISE_NATS = 30.0  # The estimate for a normal sample rarely exceeds this.


def allocate_histogram(n: int) -> np.ndarray:
    return np.empty(round(2 * _RANGE / (0.3 * n**-0.2)) + 2 * len(_SMOOTHING))


@helper
def compute_negentropy(residuals: np.ndarray, histogram: np.ndarray) -> float:
    """Return n times the negentropy of centred `residuals`, less its noise and at least 0.

    The density estimate is smooth in the residuals, so a useless regressor changes it little.
    """
    n = len(residuals)
    square_sum = 1e-300
    for residual in residuals:
        square_sum += residual * residual
    half = len(histogram) / 2 - len(_SMOOTHING)
    bins_per_deviation = half / _RANGE
    scale = bins_per_deviation / math.sqrt(square_sum / n)
    histogram[:] = 0.0
    for residual in residuals:
        position = min(max(residual * scale, -half), half) + len(histogram) / 2
        index = np.uint32(position)
        histogram[index] += 1 - (position - index)
        histogram[index + np.uint32(1)] += position - index
    total = n / 2 * math.log(2 * math.pi * math.e * (bins_per_deviation**2 + _SMOOTHING_VARIANCE))
    for start in range(len(histogram) - len(_SMOOTHING) + 1):
        count = 0.0
        for offset, weight in enumerate(_SMOOTHING):
            count += weight * histogram[start + offset]
        if count > 0:
            total += count * math.log(count / n)
    return max(total - _NOISE_NATS, 0.0)
