"""P-values of linear scores that are too small to count."""

import numpy as np

from gpudep.linear.exact import enumerate_tail
from gpudep.linear.models import BinaryModel
from gpudep.linear.saddlepoint import estimate_case_tails, estimate_permutation_tails
from gpudep.linear.scores import Scores
from gpudep.resampling.batch import AUTO_ENUMERATION_LIMIT
from gpudep.resampling.tails.tail import Tail

_MAX_ENUMERATED_ROWS = 60


def estimate_tails(scores: Scores, features: np.ndarray) -> list[Tail | None]:
    model = scores.model
    vectors = model.transform_features(scores.values.select_features(features))
    pvalues, min_pvalues = compute_tail_probabilities(
        scores, features, vectors, scores.columns["score"][features]
    )
    tails: list[Tail | None] = []
    for vector, pvalue, min_pvalue in zip(
        vectors, pvalues.tolist(), min_pvalues.tolist(), strict=True
    ):
        is_small = len(vector) <= _MAX_ENUMERATED_ROWS
        if is_small and (exact := enumerate_tail(model, vector, AUTO_ENUMERATION_LIMIT)):
            tails.append(exact)
        elif np.isnan(pvalue):
            tails.append(None)
        elif pvalue < min_pvalue:  # Only the most extreme arrangement on each side is left.
            tails.append(Tail(2 * min_pvalue, "saddlepoint", np.nan, is_bound=True))
        else:
            tails.append(Tail(pvalue, "saddlepoint", np.nan))
    return tails


def compute_tail_probabilities(
    scores: Scores, features: np.ndarray, vectors: np.ndarray, thresholds: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return P(|score| ≥ |threshold|) of each feature, and the chance of one arrangement.

    `vectors` are the features after `transform_features`.
    """
    model = scores.model
    bounds, weights, stratum_weights, basis = model.projection
    norms = np.sqrt((vectors**2 * weights).sum(axis=1))
    vectors = vectors / norms[:, None]
    lattice_steps = np.zeros(len(features))
    if model.lattice_step:
        integers = scores.values.integers[features, : len(weights)]
        is_exact = (scores.values.float_rows[features] < 0) & (integers.min(axis=1) >= 0)
        divisors = np.gcd.reduce(integers - integers.min(axis=1, keepdims=True), axis=1)
        lattice_steps = is_exact * divisors * model.lattice_step / norms
    if isinstance(model, BinaryModel):
        statistics = thresholds / model.score_scale
        pvalues = estimate_case_tails(vectors, model.center, bounds, statistics, lattice_steps)
        return pvalues, np.full(len(features), model.sampler.observed_probability)
    # Each draw is projected off the covariates again. This maps its correlation with the feature
    # to the plain correlation that has the same tail for normal data.
    df = len(weights) - len(stratum_weights) - 1.5
    exponent = max(df - len(basis), 0.5) / df
    squares = np.minimum(thresholds**2 / model.projection.residual_df, 1)
    statistics = np.copysign(np.sqrt(1 - (1 - squares) ** exponent), thresholds)
    norm = np.sqrt((model.values**2).sum())
    return estimate_permutation_tails(
        vectors, model.values / norm, bounds, statistics, lattice_steps / norm
    )
