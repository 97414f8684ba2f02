"""A correction of Fisher's z for variables with heavy tails, such as mostly zeros.

If a few rows hold most of the variance of both variables, a chance overlap gives a large
correlation. Under independence, √n·r has skewness γ₁γ₂/√n and excess kurtosis κ₁κ₂/n. A gamma
distribution whose skewness covers both has the quantile z + skewness·z²/6 where the normal has z.
"""

from typing import Any

import numpy as np

from gpudep.networks.features import standardize_rows

_MIN_WEIGHT = 2.0  # Samples of a normal distribution stay below this, and get no correction.


def compute_tail_weights(values: np.ndarray) -> np.ndarray:
    """Return max(γ², κ) of each row, or 0 if that is small. NaN is missing."""
    weights = np.empty(len(values))
    for index, row in enumerate(values):
        known = standardize_rows(row[~np.isnan(row)])
        squares = known * known
        count = max(len(known), 1)
        weights[index] = max((squares @ known / count) ** 2, squares @ squares / count - 3)
    return np.where(weights < _MIN_WEIGHT, 0, weights)


def compute_point_mass_weights(values: np.ndarray) -> np.ndarray:
    """Return the tail weight of each row that is mostly one value, and 0 for the others.

    A test on any other variable is then exactly the textbook one.
    """
    known_counts = np.count_nonzero(~np.isnan(values), axis=1, keepdims=True)
    medians = np.take_along_axis(np.sort(values, axis=1), known_counts // 2, axis=1)
    has_point_mass = 2 * np.count_nonzero(values == medians, axis=1) > known_counts[:, 0]
    weights = np.zeros(len(values))
    weights[has_point_mass] = compute_tail_weights(values[has_point_mass])
    return weights


def correct_z(z: np.ndarray, skewness: Any) -> np.ndarray:
    """Return the normal quantile of the tail probability of `z`."""
    with np.errstate(invalid="ignore"):
        return np.where(np.isinf(z), z, 2 * z / (1 + np.sqrt(1 + 2 / 3 * skewness * z)))
