"""Tail probabilities of large-sample distributions."""

import numpy as np


def compute_chi2_tail(statistic: np.ndarray, df: np.ndarray) -> np.ndarray:
    from scipy.special import chdtrc

    return chdtrc(df, np.maximum(statistic, 0.0))


def compute_pearson3_tail(
    centred: np.ndarray, variance: np.ndarray, third_cumulant: np.ndarray
) -> np.ndarray:
    """Return the upper tail of the shifted gamma distribution with mean 0 and these cumulants.

    A skewness that is not positive gives the normal tail, which is the heavier.
    """
    varies = variance > 0
    deviation = np.sqrt(np.where(varies, variance, 1.0))
    df = 8 / np.maximum(third_cumulant / deviation**3, 1e-4) ** 2
    return np.where(varies, compute_chi2_tail(df + centred / deviation * np.sqrt(2 * df), df), 1.0)
