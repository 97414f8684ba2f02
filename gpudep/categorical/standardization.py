"""Each feature's map to an approximately standard normal score, for max-T.

Raw statistics are not comparable: dCor grows as n falls, and χ² grows with the levels. The score
is Wilson and Hilferty's cube root of a gamma distribution fitted to the null cumulants. These
depend on the margins alone, so an inexact fit can cost power but not the family-wise level.
"""

import numpy as np

from gpudep.backends.host.max_t_scores import compute_scores
from gpudep.backends.types import Kind, Margins, Pooling
from gpudep.categorical.moments import Moments, compute_null_moments, estimate_entropy_moments
from gpudep.categorical.tables import Tables, compute_observed

_MIN_SKEWNESS = 1e-3
# Below this gamma shape the cube root puts even the median far above 0. The tail of this shape
# is heavier than that of any smaller one, so using it is conservative.
_MIN_SHAPE = 1 / 16
_REFERENCE_SCORE = 4.0  # a typical family-wise threshold
_TIE_TOLERANCE = 1e-9  # covers the rounding of a score


def standardize_tables(tables: Tables) -> tuple[np.ndarray, np.ndarray]:
    """Return each test's score coefficients and observed score.

    dCor and dCov are scored by the pooled squares of their strata's values, because the squares
    have exact moments.
    """
    margins, formula = tables.margins, tables.formula
    threshold = tables.threshold[0]
    if formula.root:
        margins = margins._replace(weight=margins.weight**2)
        formula = formula._replace(root=False, normalise=False)
        squares = compute_observed(margins, formula, tables.summary.discrepancy)[1][0]
        threshold = np.where(np.isnan(threshold), np.nan, squares)

    mean, variance, third = _compute_stratum_cumulants(margins, formula.kind)
    weight = margins.weight
    cumulants = Moments(
        weight * mean + margins.shift, weight**2 * variance, weight**2 * weight * third
    )
    if formula.pooling == Pooling.MAX:
        cumulants = _select_dominant_strata(cumulants, tables.test_of_stratum, len(threshold))
    else:
        cumulants = Moments(*map(tables.sum_by_test, cumulants))
    coefficients = fit_coefficients(cumulants)
    return coefficients, score_thresholds(threshold, coefficients)


def fit_coefficients(cumulants: Moments) -> np.ndarray:
    """The rows that `compute_scores` takes. A test without variance scores 0 in every draw."""
    varies = cumulants.variance > 0
    deviation = np.sqrt(np.where(varies, cumulants.variance, 1.0))
    root_shape = 2 / np.maximum(_compute_skewness(cumulants), _MIN_SKEWNESS)
    shape = np.maximum(root_shape**2, _MIN_SHAPE)
    slope = np.where(varies, root_shape / (deviation * shape), 0.0)
    intercept = root_shape**2 / shape - slope * cumulants.mean
    gain = 3 * np.sqrt(shape)
    return np.column_stack([slope, intercept, gain, 1 / gain - gain])


def score_thresholds(thresholds: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    """Observed scores, lowered so that every tie counts. NaN stays NaN."""
    scores = compute_scores(np.nan_to_num(thresholds), coefficients) - _TIE_TOLERANCE
    return np.where(np.isnan(thresholds), np.nan, scores)


def _compute_skewness(cumulants: Moments) -> np.ndarray:
    variance = np.where(cumulants.variance > 0, cumulants.variance, np.inf)
    return cumulants.third / (variance * np.sqrt(variance))


def _compute_stratum_cumulants(margins: Margins, kind: int) -> Moments:
    """Of each stratum's discrepancy. The third is exact only for `Kind.U_SQUARES`."""
    u_centered = compute_null_moments(margins, Kind.U_SQUARES)
    if kind == Kind.U_SQUARES:
        return u_centered
    if kind == Kind.ENTROPY:
        moments = estimate_entropy_moments(margins)
    else:
        moments = compute_null_moments(margins, kind)
    deviation = np.sqrt(moments.variance)
    skewness = 2 * deviation / moments.mean  # of a gamma distribution that starts at 0
    # That is too small where levels are uneven, for distances, or where most cells are empty.
    cell_count = np.diff(margins.first_row) * np.diff(margins.first_column)
    uses_u_centered = (kind == Kind.SQUARES) | (cell_count > margins.size)
    skewness = np.maximum(skewness, uses_u_centered * _compute_skewness(u_centered))
    return moments._replace(third=skewness * moments.variance * deviation)


def _select_dominant_strata(
    cumulants: Moments, test_of_stratum: np.ndarray, test_count: int
) -> Moments:
    """For a maximum over strata: the stratum with the highest tail, at the largest of the means."""
    slope, intercept, gain, offset = fit_coefficients(cumulants).T
    root = (_REFERENCE_SCORE - offset) / gain
    quantile = np.full(len(slope), -np.inf)
    np.divide(root * root * root - intercept, slope, out=quantile, where=slope > 0)
    order = np.lexsort((quantile, test_of_stratum))
    dominant = order[np.diff(test_of_stratum, append=test_count) > 0]
    tests = test_of_stratum[dominant]
    selected = np.zeros((3, test_count))
    selected[:, tests] = np.array(cumulants)[:, dominant]
    np.maximum.at(selected[0], test_of_stratum, cumulants.mean)
    return Moments(*selected)
