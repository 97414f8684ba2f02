"""P-values adjusted for the number of tests."""

import numpy as np


def adjust_benjamini_hochberg(pvalues: np.ndarray, untested_count: int = 0) -> np.ndarray:
    """Adjusted p-values. NaN stays out of the family; `untested_count` more tests count as p = 1.

    SciPy's version takes neither, and importing scipy.stats would double a small command's time.
    """
    order = np.argsort(pvalues)[: np.count_nonzero(~np.isnan(pvalues))]
    scaled = pvalues[order] * ((len(order) + untested_count) / np.arange(1, len(order) + 1))
    adjusted = np.full(len(pvalues), np.nan)
    adjusted[order] = np.minimum(np.minimum.accumulate(scaled[::-1])[::-1], 1.0)
    return adjusted


def adjust_westfall_young(thresholds: np.ndarray, maxima: np.ndarray) -> np.ndarray:
    """Single-step max-T p-values, from each draw's largest statistic."""
    exceedances = len(maxima) - np.searchsorted(np.sort(maxima), thresholds)
    return np.where(np.isnan(thresholds), np.nan, (1 + exceedances) / (1 + len(maxima)))


def find_fwer_threshold(maxima: np.ndarray, alpha: float = 0.05) -> float:
    """Return the score above which adjusted p-values are at most `alpha`, or inf if none is."""
    rank = int(alpha * (1 + len(maxima)))
    return float(np.sort(maxima)[-rank]) if rank else np.inf
