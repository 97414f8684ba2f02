"""The saddlepoint tails of linear screens, against importance sampling.

python -m bench.linear_tails

A feature marks carriers, so a draw is a subset: of the residuals that the carriers receive, or of
the samples that are cases. Subsets are drawn with tilted odds, and weighted by their exact ratio.
"""

from itertools import product

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit
from scipy.stats import norm

from gpudep.inputs.column_source import ColumnSource
from gpudep.linear.analysis import Analysis
from gpudep.linear.draws import CaseSampler
from gpudep.linear.features import read_features
from gpudep.linear.models import BinaryModel
from gpudep.linear.scores import score_features
from gpudep.linear.tails import compute_tail_probabilities
from gpudep.linear.variables import read_variables

DRAW_COUNT = 1000
MIN_PVALUE = 1e-13


def compute_log_normalizer(log_odds, size):
    """Return the logarithm of the sum, over all subsets of `size`, of the product of their odds."""
    sums = np.append(0, np.full(size, -np.inf))
    for value in log_odds:
        sums[1:] = np.logaddexp(sums[1:], sums[:-1] + value)
    return sums[-1]


def sample_subsets(rng, log_odds, values, size, total):
    """Return subsets whose `values` add up to about `total`, and their importance weights."""

    def tilt_odds(tilt):
        tilted = log_odds + tilt * values
        limit = 40 + abs(tilted).max()
        return tilted + brentq(lambda shift: expit(tilted + shift).sum() - size, -limit, limit)

    def compute_excess(tilt):
        return expit(tilt_odds(tilt)) @ values - total

    limit = 100 / abs(values).max()
    if compute_excess(-limit) * compute_excess(limit) > 0:  # `total` is out of reach.
        tilted = tilt_odds(np.copysign(limit, total))
    else:
        tilted = tilt_odds(brentq(compute_excess, -limit, limit))
    first = (np.arange(len(values)) < size) * 1.0
    sampler = CaseSampler(
        first, tilted, np.array([0, len(values)]), rng.integers(2**63, dtype="u8")
    )
    subsets = sampler.sample_cases(range(DRAW_COUNT))[:, : len(values)]
    shift = compute_log_normalizer(tilted, size) - compute_log_normalizer(log_odds, size)
    return subsets, np.exp(subsets @ (log_odds - tilted) + shift)


def sample_scores(rng, model, carriers, vector, score):
    """Return the scores of draws near `score`, and their weights. `vector` has unit length."""
    if isinstance(model, BinaryModel):
        offset = vector @ model.center
        subsets, weights = sample_subsets(
            rng, model.log_odds, vector, model.digits.sum(), score + offset
        )
        return (subsets @ vector - offset) * model.score_scale, weights
    residuals = model.values / model.values.std()
    total = score * carriers.std() * len(carriers) ** 0.5
    subsets, weights = sample_subsets(rng, 0 * residuals, residuals, carriers.sum(), total)
    draws = np.empty(subsets.shape)
    draws[:, carriers.argsort()] = residuals[(subsets + rng.random(subsets.shape)).argsort()]
    squares = len(carriers) - ((draws @ model.projection.basis.T) ** 2).sum(axis=1)
    return draws @ vector * np.sqrt(model.projection.residual_df / squares), weights


def compare_tails(rng, noise, row_count, frequency, covariate_count, scores=(3, 5, 7, 10, 14)):
    """Yield the true two-sided tail, the saddlepoint's, and the normal one, at each score."""
    covariates = rng.normal(size=(row_count, covariate_count))
    confounder = covariates[:, :1].sum(axis=1)
    ranks = (0.5 * confounder + rng.logistic(size=row_count)).argsort().argsort()
    carriers = (ranks >= (1 - frequency) * row_count) * 1
    errors = rng.lognormal(size=row_count) if noise == "skewed" else rng.normal(size=row_count)
    target = confounder + errors
    if noise == "binary":
        target = target > np.quantile(target, 0.95)
    source = ColumnSource(carriers[:, None], "omit")
    variables = read_variables(source, target, covariates, None)
    model = Analysis(source, variables, 0).fit_model(0, (-1, False))
    features = np.zeros(1, int)
    (observed,) = score_features(read_features(source, features), [model])
    vectors = model.transform_features(observed.values)
    vector = vectors[0] / np.sqrt(vectors[0] ** 2 @ model.projection.weights)
    for score in scores:
        upper, lower = (
            sample_scores(rng, model, carriers, vector, sign * score) for sign in (1, -1)
        )
        threshold = np.sort(upper[0])[DRAW_COUNT // 2]  # a value that the score can take
        truth = sum(
            (weights * (sign * values >= threshold - 1e-9)).mean()
            for sign, (values, weights) in [(1, upper), (-1, lower)]
        )
        if truth < MIN_PVALUE or threshold < 0.9 * score:
            break
        tails = compute_tail_probabilities(observed, features, vectors, np.array([threshold]))
        yield truth, np.maximum(*tails).item(), 2 * norm.sf(threshold)


def main():
    rng = np.random.default_rng(0)
    print("| Trait | Samples | Tails | Smallest | Saddlepoint ÷ truth | Normal ÷ truth |")
    print("|---|--:|--:|--:|--:|--:|")
    for row_count, noise in product([2000, 100], ["normal", "skewed", "binary"]):
        designs = product(
            [0.01 if row_count > 100 else 0.05, 0.3], [0, 10 if row_count > 100 else 2]
        )
        tails = [t for design in designs for t in compare_tails(rng, noise, row_count, *design)]
        truth, *estimates = np.transpose(tails)
        ranges = [f"{min(each / truth):.2g} to {max(each / truth):.2g}" for each in estimates]
        cells = [noise, f"{row_count:,}", str(len(truth)), f"{truth.min():.0e}", *ranges]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
