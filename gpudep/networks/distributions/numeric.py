"""A transformation model for a numeric node: P(Y ≤ y) = Φ(h(y) - the parents' effects).

The function h is increasing and piecewise linear. With two knots this is a linear regression with
normal errors, and with more it fits any margin. An integer is the interval of width 1 around it,
and a zero of a non-negative variable is everything below, so both get probabilities. Other values
get densities. The log-likelihood is concave, and Newton's method maximises it.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpudep.networks.distributions.effects import (
    PARAMETER_PENALTY,
    Design,
    Effect,
    choose_knots,
    iterate_designs,
    scale_like,
    sum_effects,
)
from gpudep.networks.distributions.table import Column, index_configurations

_KNOT_COUNTS = (2, 7, 17, 49)
_MIN_ROWS_PER_KNOT = 10
_MAX_STRATA = 256
_MIN_STRATUM_ROWS = 30
_DENSITY_WIDTH = 1e-4  # A density is averaged over this fraction of the distance between knots.
_RIDGE = 0.05  # Bounds the effect of a level whose rows are all zero.
_MAX_NEWTON_STEPS = 50


class Support(NamedTuple):
    is_integer: bool
    is_nonnegative: bool  # Zero then has a probability, and negative values are impossible.

    def find_intervals(self, values: np.ndarray, knots: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return each value's interval: two bounds, whether it is open below, and its log width."""
        is_open = (values == 0) & self.is_nonnegative
        if self.is_integer:
            return values - 0.5, values + 0.5, is_open, np.zeros(len(values))
        spacings = np.diff(knots)[np.searchsorted(knots[1:-1], values, side="right")]
        radii = np.maximum(_DENSITY_WIDTH / 2 * spacings, np.spacing(abs(values)))
        lower, upper = values - radii, np.where(is_open, 0, values + radii)
        return lower, upper, is_open, np.where(is_open, 0, np.log(upper - lower))


class Component(NamedTuple):
    transform: Effect  # h
    effects: tuple[Effect, ...]

    def predict_shifts(self, parents: Sequence[Column], n: int) -> np.ndarray:
        return sum_effects(self.effects, parents, np.zeros((n, 1)))[:, 0]

    def compute_log_probabilities(
        self, support: Support, child: np.ndarray, parents: Sequence[Column]
    ) -> np.ndarray:
        *bounds, is_open, log_widths = support.find_intervals(child, self.transform.knots)
        shifts = self.predict_shifts(parents, len(child))
        lower, upper = (self.transform.evaluate_at(bound)[:, 0] - shifts for bound in bounds)
        return _compute_log_mass(np.where(is_open, -np.inf, lower), upper) - log_widths


class NumericRegression(NamedTuple):
    """A combination of the categorical parents' levels may have its own component."""

    levels: tuple[Any, ...]  # The values seen, if they are integers.
    parents: tuple[str, ...]
    support: Support
    pooled: Component
    strata: dict[int, Component]  # By the index of the combination.
    n_parameters: int

    def compute_probabilities(self, parents: Sequence[Column], n: int) -> np.ndarray:
        """Return the probability that each of `levels` is the nearest to the value."""
        from scipy.special import ndtr

        cuts = np.convolve(self.levels, [0.5, 0.5])[1:-1]
        below = np.empty((n, len(cuts)))
        for component, rows, selected in self._split_rows(parents, n):
            shifts = component.predict_shifts(selected, len(rows))
            below[rows] = ndtr(component.transform.evaluate_at(cuts)[:, 0] - shifts[:, None])
        return np.diff(below, prepend=0, append=1)

    def compute_log_probabilities(self, child: Column, parents: Sequence[Column]) -> np.ndarray:
        logs = np.empty(len(child))
        for component, rows, selected in self._split_rows(parents, len(child)):
            logs[rows] = component.compute_log_probabilities(self.support, child[rows], selected)
        return np.where(self._restrict_values(child) == child, logs, -np.inf)

    def draw_values(self, parents: Sequence[Column], n: int, rng: np.random.Generator) -> Column:
        values = rng.normal(size=n)
        for component, rows, selected in self._split_rows(parents, n):
            knots, heights = component.transform
            inverse = Effect(heights[:, 0], knots[:, None])
            latent = values[rows] + component.predict_shifts(selected, len(rows))
            values[rows] = inverse.evaluate_at(latent)[:, 0]
        return self._restrict_values(values)

    def _restrict_values(self, values: np.ndarray) -> np.ndarray:
        rounded = np.rint(values) if self.support.is_integer else values
        return np.maximum(rounded, 0) if self.support.is_nonnegative else rounded

    def _split_rows(
        self, parents: Sequence[Column], n: int
    ) -> Iterator[tuple[Component, np.ndarray, list[Column]]]:
        strata = _index_strata(parents, n)
        groups = [(self.pooled, ~np.isin(strata, list(self.strata)))]
        groups += [(component, strata == index) for index, component in self.strata.items()]
        for component, is_member in groups:
            yield component, np.flatnonzero(is_member), [parent[is_member] for parent in parents]


class _Fit(NamedTuple):
    score: float  # The penalised log-likelihood.
    component: Component
    parameter_count: int


def fit_numeric_regression(
    child: np.ndarray, parents: Sequence[Column], names: tuple[str, ...]
) -> NumericRegression:
    """Fit a `child` that is not constant, choosing the knots, the forms and the strata."""
    is_integer = bool(np.all((child == np.rint(child)) & (abs(child) < 2**50)))
    support = Support(is_integer, bool(child.min() >= 0 if is_integer else child.min() == 0))
    _, pooled, parameter_count = _fit_component(support, child, parents)
    pooled_logs = pooled.compute_log_probabilities(support, child, parents)
    strata = _index_strata(parents, len(child))
    indices, sizes = np.unique(strata, return_counts=True)
    components = {}
    for index in indices[(sizes >= _MIN_STRATUM_ROWS) & (sizes < len(child))].tolist():
        rows = strata == index
        if np.ptp(child[rows]) > 0:
            fit = _fit_component(support, child[rows], [parent[rows] for parent in parents])
            if fit.score > pooled_logs[rows].sum() + PARAMETER_PENALTY:
                components[index] = fit.component
                parameter_count += fit.parameter_count
    levels = tuple(np.unique(child).astype(np.int64).tolist()) if is_integer else ()
    return NumericRegression(levels, names, support, pooled, components, parameter_count)


def _index_strata(parents: Sequence[Column], n: int) -> np.ndarray:
    """Return each row's combination of categorical levels, or 0 if there are too many."""
    categorical = [parent for parent in parents if isinstance(parent, pd.Categorical)]
    count = math.prod(len(parent.categories) for parent in categorical)
    return index_configurations(categorical if count <= _MAX_STRATA else [], n)


def _fit_component(support: Support, child: np.ndarray, parents: Sequence[Column]) -> _Fit:
    """Return the best fit. More knots are tried while they improve on fewer."""
    designs = list(iterate_designs(parents, len(child)))
    fits: list[_Fit] = []
    for knot_count in _KNOT_COUNTS:
        if fits and knot_count * _MIN_ROWS_PER_KNOT > len(child):
            break
        knots = _choose_child_knots(support, child, knot_count)
        trials = [_fit_design(support, child, design, knots) for design in designs]
        best = int(np.argmax([trial.score for trial in trials]))
        if fits:
            designs = [designs[best]]
            if trials[best].score < fits[-1].score:
                break
        fits.append(trials[best])
    return fits[-1]


def _choose_child_knots(support: Support, child: np.ndarray, count: int) -> np.ndarray:
    if not support.is_integer:
        positive = child[child > 0]
        if support.is_nonnegative and len(positive) < len(child):
            return np.append(
                0, choose_knots(positive, count)[1:] if np.ptp(positive) else positive[0]
            )
        return choose_knots(child, count)
    # A knot needs rows on both sides, or the likelihood would have no maximum.
    values = np.unique(child)
    knots = values[:-1] if len(values) <= count else choose_knots(child[child < values[-1]], count)
    return knots + 0.5 if len(knots) > 1 else values[[0, -1]]


def _fit_design(support: Support, child: np.ndarray, design: Design, knots: np.ndarray) -> _Fit:
    *bounds, is_open, log_widths = support.find_intervals(child, knots)
    variances, rotation = np.linalg.eigh(design.matrix.T @ design.matrix)
    rotation = rotation[:, variances > 1e-8]
    regressors = design.matrix @ rotation
    hats = Effect(knots, np.eye(len(knots)))
    lower, upper = (np.hstack([hats.evaluate_at(bound), -regressors]) for bound in bounds)

    # The start is the least-squares fit of the linear model.
    standardized = scale_like(child, child)
    slopes = regressors.T @ standardized / variances[variances > 1e-8]
    deviation = max(np.std(standardized - regressors @ slopes), 1e-4)
    start = np.append(scale_like(knots, child), slopes) / deviation
    # The prior is on the scale of the child, whatever the residual variance.
    ridges = np.repeat([1e-6, _RIDGE], [len(knots), len(slopes)]) * deviation**2
    point, log_mass = _maximize_likelihood(lower, upper, is_open, start, ridges, len(knots))
    heights, slopes = np.split(point[:, None], [len(knots)])
    component = Component(Effect(knots, heights), design.build_effects(rotation @ slopes))
    return _Fit(log_mass - log_widths.sum() - PARAMETER_PENALTY * len(point), component, len(point))


def _maximize_likelihood(
    lower: np.ndarray,
    upper: np.ndarray,
    is_open: np.ndarray,
    point: np.ndarray,
    ridges: np.ndarray,
    knot_count: int,
) -> tuple[np.ndarray, float]:
    """Maximise Σ log(Φ(upper @ point) - Φ(lower @ point)), keeping the first entries increasing."""

    def compute_logs(point: np.ndarray) -> np.ndarray:
        return _compute_log_mass(np.where(is_open, -np.inf, lower @ point), upper @ point)

    def compute_objective(point: np.ndarray, logs: np.ndarray) -> float:
        is_increasing = np.diff(point[:knot_count]).min() > 0
        return logs.sum() - ridges @ point**2 / 2 if is_increasing else -math.inf

    logs = compute_logs(point)
    for _ in range(_MAX_NEWTON_STEPS):
        low, high = lower @ point, upper @ point
        low_ratio = np.exp(np.where(is_open, -np.inf, _compute_log_density(low) - logs))
        high_ratio = np.exp(_compute_log_density(high) - logs)
        gradients = high_ratio[:, None] * upper - low_ratio[:, None] * lower
        gradient = gradients.sum(axis=0) - ridges * point
        hessian = gradients.T @ gradients + np.diag(ridges)
        hessian += upper.T * (high * high_ratio) @ upper - lower.T * (low * low_ratio) @ lower
        step = np.linalg.lstsq(hessian, gradient)[0]
        if not gradient @ step > 0.01:
            break
        objective = compute_objective(point, logs)
        for trial in (point + step / 2**halvings for halvings in range(30)):
            if compute_objective(trial, trial_logs := compute_logs(trial)) > objective:
                point, logs = trial, trial_logs
                break
        else:
            break
    return point, logs.sum()


def _compute_log_density(z: np.ndarray) -> np.ndarray:
    return -(z**2 + math.log(2 * math.pi)) / 2


def _compute_log_mass(lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """Return log(Φ(upper) - Φ(lower)), accurately in both tails."""
    from scipy.special import log_ndtr

    is_right = lower > 0
    near = log_ndtr(np.where(is_right, -lower, upper))
    far = log_ndtr(np.where(is_right, -upper, lower))
    with np.errstate(all="ignore"):  # A trial step may reverse the bounds.
        return near + np.log(-np.expm1(far - near))
