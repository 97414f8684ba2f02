"""Drawing missing values of a numeric or mixed table from chained regressions."""

from collections.abc import Sequence

import numpy as np

from gpudep.networks.features import build_features, solve_least_squares
from gpudep.networks.kinds import Kind

_SWEEPS = 8
_MAX_PARTNERS = 10
_MIN_PARTNER_Z = 3.0
_MIN_ROWS_PER_FEATURE = 3


def find_associated(values: np.ndarray, kinds: Sequence[Kind]) -> np.ndarray:
    """Mark in each row that variable's most correlated partners, by pairwise complete rows."""
    blocks = [build_features(row, kind) for row, kind in zip(values, kinds, strict=True)]
    starts = np.cumsum([0, *map(len, blocks[:-1])])
    features = np.nan_to_num(np.vstack(blocks))
    known = (~np.isnan(values)).astype(float)
    products = np.maximum.reduceat(
        np.maximum.reduceat(abs(features @ features.T), starts), starts, axis=1
    )
    z = products / np.sqrt(known @ known.T + 1)
    np.fill_diagonal(z, 0)
    cutoffs = np.sort(z, axis=1)[:, -min(_MAX_PARTNERS, len(z)), None]
    return z >= np.maximum(cutoffs, _MIN_PARTNER_Z)


def find_markov_blankets(dag: np.ndarray) -> np.ndarray:
    """Mark in each row that variable's parents, its children and their other parents."""
    blankets = dag | dag.T
    for is_parent in dag.T:
        blankets[np.ix_(is_parent, is_parent)] = True
    np.fill_diagonal(blankets, False)
    return blankets


def impute_values(
    values: np.ndarray,
    is_missing: np.ndarray,
    kinds: Sequence[Kind],
    predictors: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Replace the entries of `values` at `is_missing` by chained draws.

    A row of `predictors` marks the regressors of that variable. Earlier draws are the starting
    point, and an entry that is still NaN starts from its margin.
    """
    incomplete = np.flatnonzero(is_missing.any(axis=1)).tolist()
    for row, is_unset in zip(values, np.isnan(values), strict=True):
        row[is_unset] = rng.choice(row[~is_unset], is_unset.sum())
    for _ in range(_SWEEPS):
        for variable in incomplete:
            missing = is_missing[variable]
            regressors = np.flatnonzero(predictors[variable]).tolist()
            blocks = [build_features(values[v], kinds[v]) for v in regressors]
            design = np.vstack([np.ones(len(missing)), *blocks])
            design = design[: max(1, np.sum(~missing) // _MIN_ROWS_PER_FEATURE)]
            draw = _draw_numbers if kinds[variable] == Kind.NUMERIC else _draw_levels
            values[variable, missing] = draw(
                values[variable, ~missing], design[:, ~missing], design[:, missing], rng
            )


def _draw_numbers(
    observed: np.ndarray, design: np.ndarray, new_design: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return predictions plus resampled residuals."""
    coefficients = solve_least_squares(observed, design)
    residuals = observed - coefficients @ design
    return coefficients @ new_design + rng.choice(residuals, new_design.shape[1])


def _draw_levels(
    observed: np.ndarray, design: np.ndarray, new_design: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return draws from the class probabilities of linear discriminant analysis."""
    levels, codes, counts = np.unique(observed, return_inverse=True, return_counts=True)
    means = np.array([np.bincount(codes, row) for row in design]) / counts
    centred = design - means[:, codes]
    covariance = (centred @ centred.T + np.eye(len(design))) / len(observed)
    weights = np.linalg.solve(covariance, means)
    logits = new_design.T @ weights - (means * weights).sum(axis=0) / 2 + np.log(counts)
    return levels[np.argmax(logits + rng.gumbel(size=logits.shape), axis=1)]
