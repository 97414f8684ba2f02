"""The null model of one target: how it is resampled, and how features are compared with it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from gpudep.backends.types import LinearDraws
from gpudep.linear.cohort import Cohort, hash_array
from gpudep.linear.draws import CaseSampler, DrawCache, gather_digits
from gpudep.linear.features import FeatureValues
from gpudep.linear.kinship import Spectrum, Whitening
from gpudep.linear.logistic import LogisticRegression, fit_null_model, match_case_counts
from gpudep.linear.projection import Projection, make_projection, make_stratum_indicators
from gpudep.linear.regression import compute_feature_residuals, multiply_codes
from gpudep.runtime.seeds import derive_key

MAX_EXPLICIT_STRATA = 50  # for fits that need an indicator of each stratum

_MAX_DIGIT = 127
_HUBER_THRESHOLD = 1.345 / 0.6745  # in median absolute deviations
_HUBER_ITERATIONS = 20

type Transform = Callable[[np.ndarray], np.ndarray]


class Stage(NamedTuple):
    """A least-squares problem. `transform` maps the features' residuals of the previous one."""

    projection: Projection
    residuals: np.ndarray  # of the target
    transform: Transform | None = None


class NullModel(ABC):
    """A draw q has the score (g - Ba)'(q - center), scaled, for a feature g with loadings a."""

    cohort: Cohort
    stages: list[Stage]  # The first is ordinary least squares.
    projection: Projection  # of the draws
    values: np.ndarray  # that are resampled
    digits: np.ndarray  # `values`, rounded
    center: np.ndarray  # the expected digits
    lattice_step: float  # between `values` if there are no covariates and they are evenly spaced
    skewness: float  # The score's skewness is this times that of the feature.
    max_digit: int

    def __init__(self, cohort: Cohort, cache_bytes: float) -> None:
        self.cohort = cohort
        self._draws = DrawCache(cache_bytes)

    @abstractmethod
    def sample_digits(self, draws: range) -> np.ndarray: ...

    @abstractmethod
    def compute_draw_scales(self, loadings: np.ndarray) -> np.ndarray:
        """Return the factors that standardize the scores of draws with `loadings`."""

    def get_draws(self, draws: range) -> LinearDraws:
        def make_draws(draws: range) -> LinearDraws:
            return self.describe_draws(self.sample_digits(draws))

        return self._draws.get_block(draws, len(self.digits), make_draws)

    def describe_draws(self, digits: np.ndarray) -> LinearDraws:
        basis = self.projection.basis
        loadings = multiply_codes(digits, basis) - (basis * self.center).sum(axis=1)
        # The last term subtracts the fractional part of each feature's expected product.
        terms = np.ones((len(basis) + 1, len(digits)))
        terms[:-1] = loadings.T
        return LinearDraws(digits, self.max_digit, terms, self.compute_draw_scales(loadings))

    def transform_features(self, features: FeatureValues) -> np.ndarray:
        """Return the unrounded g - Ba."""
        residuals = compute_feature_residuals(features, self.stages[0].projection)
        for stage in self.stages[1:]:
            assert stage.transform
            residuals = stage.projection.compute_residuals(stage.transform(residuals))
        if self.projection is self.stages[-1].projection:
            return residuals
        return self.projection.compute_residuals(residuals)


class NumericModel(NullModel):
    """Freedman and Lane's permutation of residuals, after making them exchangeable.

    Whitening and scaling transform the features too, so that each draw stays a plain permutation.
    """

    max_digit = _MAX_DIGIT

    def __init__(
        self, cohort: Cohort, target: np.ndarray, spectrum: Spectrum | None, cache_bytes: float
    ) -> None:
        super().__init__(cohort, cache_bytes)
        self.stages = [Stage(cohort.projection, cohort.projection.compute_residuals(target))]
        is_binary = np.isin(target, (0, 1)).all()  # Such a target gets this model with a kinship.
        self.effect_scale = 1 / target.var() if is_binary else 1.0  # approximates log odds
        if spectrum is not None:
            self.stages.append(_make_whitened_stage(self.stages[0], spectrum))
        self.values = _compute_huber_residuals(self.stages[-1])
        scales = cohort.scale_model.fit_scales(self.values)
        self.has_varying_scale = scales is not None
        if scales is not None:
            # Unweighted residuals understate how the scale varies, and weighted ones overstate it.
            weighted = _compute_huber_residuals(_make_scaled_stage(self.stages[-1], scales))
            if (refitted := cohort.scale_model.fit_scales(weighted * scales)) is not None:
                scales = np.sqrt(scales * refitted)
            if is_binary:  # Its mean absolute deviation is proportional to its variance.
                scales = np.sqrt(scales)
            self.stages.append(_make_scaled_stage(self.stages[-1], scales))
            self.values = _compute_huber_residuals(self.stages[-1])

        self.projection = self.stages[-1].projection
        strata = self.projection.drop_covariates()
        self.values = strata.compute_residuals(self.values)
        is_plain = len(self.stages) == 1 and not len(self.projection.basis)
        self.lattice_step = _find_lattice_step(target) if is_plain else 0.0
        self.digits = _round_values(self.values, strata, self.lattice_step)
        centered = strata.compute_residuals(self.digits)
        self.center = self.digits - centered
        self._squares = (centered**2).sum()
        count = len(target)
        self.skewness = (centered**3).sum() / self._squares**1.5
        self.skewness *= count * np.sqrt(count - 1) / (count - 2)

    def sample_digits(self, draws: range) -> np.ndarray:
        return gather_digits(self.digits, self.cohort.get_permutations(draws))

    def compute_draw_scales(self, loadings: np.ndarray) -> np.ndarray:
        squares = self._squares - (loadings**2).sum(axis=1)
        squares[squares < 1e-10 * self._squares] = np.inf  # The covariates explain the draw.
        return np.sqrt(self.projection.residual_df / squares)


class BinaryModel(NullModel):
    """Cases are redrawn from a logistic fit, since residuals of unequal means cannot be swapped."""

    max_digit = 1

    def __init__(self, cohort: Cohort, target: np.ndarray, cache_bytes: float) -> None:
        super().__init__(cohort, cache_bytes)
        design = cohort.projection
        self.log_odds, _ = fit_null_model(target, design, is_penalized=len(design.basis) > 0)
        self.log_odds = match_case_counts(self.log_odds, target, design)
        self.values = target
        self.digits = target.astype(np.int8)
        self.center = expit(self.log_odds)
        weights = self.center * expit(-self.log_odds)
        self.cubic_weights = weights * (1 - 2 * self.center)
        self.projection, _ = make_projection(design.basis, design.bounds, weights)
        self.stages = [
            Stage(
                design,
                weights * self.projection.compute_residuals((target - self.center) / weights),
            )
        ]
        self.lattice_step = 0.0 if len(design.basis) else 1.0
        self.skewness = 1.0
        # Fixing a stratum's number of cases multiplies the variance by about size / (size - 1).
        self.score_scale = np.sqrt(1 - len(design.stratum_weights) / len(target))

    @cached_property
    def sampler(self) -> CaseSampler:
        # Targets that shared random numbers would have correlated draws, even if independent.
        key = derive_key(self.cohort.key, hash_array(self.digits))
        return CaseSampler(self.values, self.log_odds, self.projection.bounds, key)

    @cached_property
    def regression(self) -> LogisticRegression | None:
        """None for many strata, whose intercepts would bias maximum likelihood."""
        design = self.cohort.projection
        if len(design.stratum_weights) > min(MAX_EXPLICIT_STRATA, max(1, len(self.values) // 20)):
            return None
        terms = np.vstack([make_stratum_indicators(design), design.basis])
        return LogisticRegression(self.values, design, terms)

    def sample_digits(self, draws: range) -> np.ndarray:
        return self.sampler.sample_cases(draws)

    def compute_draw_scales(self, loadings: np.ndarray) -> np.ndarray:
        return np.full(len(loadings), self.score_scale)


def _make_stage(
    terms: np.ndarray, target: np.ndarray, bounds: np.ndarray, transform: Transform
) -> Stage:
    projection, _ = make_projection(terms, bounds)
    return Stage(projection, projection.compute_residuals(target), transform)


def _make_whitened_stage(previous: Stage, spectrum: Spectrum) -> Stage:
    projection, residuals, _ = previous
    whitening = Whitening(spectrum, residuals, projection)
    # With one stratum, the whitened intercept is constant.
    terms = whitening.terms[len(projection.bounds) == 2 :]
    return _make_stage(whitening(terms), whitening(residuals), projection.bounds, whitening)


def _make_scaled_stage(previous: Stage, scales: np.ndarray) -> Stage:
    """The feature is multiplied where the target is divided, which keeps their product."""
    projection, residuals, _ = previous
    terms = np.vstack([np.ones(len(scales)), projection.basis]) / scales
    return _make_stage(terms, residuals / scales, projection.bounds, partial(np.multiply, scales))


def _compute_huber_residuals(stage: Stage) -> np.ndarray:
    """Least squares spreads an outlier over all residuals, in a pattern that permuting destroys."""
    residuals = stage.residuals
    for _ in range(_HUBER_ITERATIONS if len(stage.projection.basis) else 0):
        limit = _HUBER_THRESHOLD * np.median(np.abs(residuals - np.median(residuals)))
        clipped = np.clip(residuals, -limit, limit)
        step = clipped - stage.projection.compute_residuals(clipped)
        residuals = residuals - step
        if np.abs(step).max() <= 1e-3 * limit:
            break
    return residuals


def _find_lattice_step(values: np.ndarray) -> float:
    """Return a step of which all differences are multiples, or 0 if the digits have none."""
    distinct = np.unique(values) - values.min()
    for step in (np.diff(distinct).min(), 1.0, 0.5, 0.1, 0.01):
        multiples = distinct / step
        if (
            0.5 < multiples[-1] < 2 * _MAX_DIGIT + 0.5
            and abs(multiples - multiples.round()).max() < 1e-6
        ):
            return float(step)
    return 0.0


def _round_values(values: np.ndarray, strata: Projection, lattice_step: float) -> np.ndarray:
    """On a lattice the digits are exact, so that tied sums stay tied."""
    shifted = values - strata.expand_strata(np.minimum.reduceat(values, strata.bounds[:-1]))
    step = lattice_step or shifted.max() / (2 * _MAX_DIGIT)
    return (np.rint(shifted / step) - _MAX_DIGIT).astype(np.int8)
