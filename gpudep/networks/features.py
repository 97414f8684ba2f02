"""Variables of any kind as regressors. A variable is a row of floats, with NaN where missing."""

import numpy as np

from gpudep.networks.kinds import MAX_ORDINAL_LEVELS, Kind

_MAX_INDICATORS = 32  # Rarer levels are pooled with the most frequent one.
_KNOT_QUANTILES = (0.2, 0.5, 0.8)


def build_features(values: np.ndarray, kind: Kind, *, flexible: bool = False) -> np.ndarray:
    """Return standardised features, one in each row.

    A nominal variable has indicators of its levels, and any other has its value. If `flexible`,
    indicators or hinge functions follow the value, so that its effect need not be linear.
    """
    if kind != Kind.NOMINAL and not flexible:
        return standardize_rows(values[None])
    known = values[~np.isnan(values)]
    levels, counts = np.unique(known, return_counts=True)
    if kind == Kind.NOMINAL:
        frequent = levels[np.argsort(-counts, kind="stable")[1 : _MAX_INDICATORS + 1]]
        features = values == frequent[:, None]
    elif len(levels) <= MAX_ORDINAL_LEVELS:
        features = np.vstack([values, values == levels[1:-1, None]])
    else:
        knots = np.unique(np.quantile(known, _KNOT_QUANTILES))
        knots = knots[(levels[0] < knots) & (knots < levels[-1])]
        features = np.vstack([values, np.maximum(values - knots[:, None], 0)])
    return standardize_rows(np.where(np.isnan(values), np.nan, features))


def standardize_rows(values: np.ndarray) -> np.ndarray:
    """Return rows of mean 0 and variance 1 over their known values. A constant row becomes 0."""
    known = ~np.isnan(values)
    counts = np.maximum(known.sum(axis=-1, keepdims=True), 1)
    # Scaling first avoids overflow, and makes a constant row exactly ±1.
    scaled = values / np.fmax.reduce(abs(values), axis=-1, keepdims=True, initial=1e-300)
    scaled -= scaled.sum(axis=-1, keepdims=True, where=known) / counts
    variances = np.sum(scaled**2, axis=-1, keepdims=True, where=known) / counts
    return scaled / np.sqrt(np.where(variances > 0, variances, 1))


def compute_residuals(responses: np.ndarray, regressors: np.ndarray) -> np.ndarray:
    """Return the least-squares residuals of each row of `responses`, with an intercept."""
    design = np.vstack([np.ones(responses.shape[-1]), regressors])
    return responses - solve_least_squares(responses, design) @ design


def solve_least_squares(responses: np.ndarray, design: np.ndarray) -> np.ndarray:
    """Return coefficients for the rows of `design`, which are standardised and may be collinear."""
    gram = design @ design.T
    gram.flat[:: len(gram) + 1] += 1e-10 * design.shape[1]
    return np.linalg.solve(gram, design @ responses.T).T
