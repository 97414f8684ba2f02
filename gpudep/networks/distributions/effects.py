"""Additive effects of parents, as piecewise linear functions, and bases for fitting them."""

from collections.abc import Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple

import numpy as np
import pandas as pd

from gpudep.networks.distributions.table import Column

PARAMETER_PENALTY = 1.5  # In nats, when models are compared. AIC's 1 often overfits.
_PARENT_KNOTS = 17
_MAX_INDICATORS = 256  # Rarer levels have no effect of their own.
_HINGES = (-0.85, 0.0, 0.85)  # Normal scores.
_NUMBER_SCALE = 3.0  # A larger scale makes the prior of a slope wider than that of an indicator.


class Effect(NamedTuple):
    """A function that is linear between `knots` and beyond them. A level's knot is its code."""

    knots: np.ndarray
    values: np.ndarray  # [knot, output]

    def evaluate_at(self, column: Column) -> np.ndarray:
        if isinstance(column, pd.Categorical):
            return self.values[column.codes]
        left = np.searchsorted(self.knots[1:-1], column, side="right")
        fractions = (column - self.knots[left]) / np.diff(self.knots)[left]
        return self.values[left] + fractions[:, None] * np.diff(self.values, axis=0)[left]


def sum_effects(
    effects: Sequence[Effect], parents: Sequence[Column], total: np.ndarray
) -> np.ndarray:
    """Return `total` plus each parent's effect."""
    pairs = zip(effects, parents, strict=True)
    return sum((effect.evaluate_at(parent) for effect, parent in pairs), total)


class Form(Enum):
    """How a numeric or ordinal parent enters a regression."""

    LINEAR = auto()
    NORMAL_SCORES = auto()
    FLEXIBLE = auto()


class Design(NamedTuple):
    """Centred regressors. Each parent has a basis, with one output for each of its regressors."""

    bases: list[Effect]
    matrix: np.ndarray  # [row, regressor]

    def build_effects(self, coefficients: np.ndarray) -> tuple[Effect, ...]:
        """Return the effects for `coefficients`, which are indexed by regressor and output."""
        offsets = np.cumsum([0, *(basis.values.shape[1] for basis in self.bases)])
        return tuple(
            Effect(basis.knots, basis.values @ coefficients[start:stop])
            for basis, start, stop in zip(self.bases, offsets, offsets[1:], strict=False)
        )


def iterate_designs(parents: Sequence[Column], n: int) -> Iterator[Design]:
    """Yield a design for each form that differs for these `parents`."""
    categorical = [parent for parent in parents if isinstance(parent, pd.Categorical)]
    has_numeric = len(categorical) < len(parents)
    has_ordinal = any(parent.ordered for parent in categorical)
    is_distinct = [True, has_numeric, has_numeric or has_ordinal]
    for form in (form for form, distinct in zip(Form, is_distinct, strict=True) if distinct):
        bases = []
        blocks = [np.empty((n, 0))]
        for parent in parents:
            basis = _build_basis(parent, form)
            block = basis.evaluate_at(parent)
            means = block.mean(axis=0)
            bases.append(Effect(basis.knots, basis.values - means))
            blocks.append(block - means)
        yield Design(bases, np.hstack(blocks))


def get_level_numbers(column: pd.Categorical) -> np.ndarray:
    """Return the standardised number of each level: its value if it has one, or else its code."""
    categories = column.categories
    is_number = categories.dtype.kind in "iuf"
    numbers = categories.to_numpy(float) if is_number else np.arange(float(len(categories)))
    return scale_like(numbers, numbers[column.codes])


def choose_knots(values: np.ndarray, count: int) -> np.ndarray:
    """Return up to `count` distinct values, with about evenly spaced normal scores."""
    from scipy.special import ndtr, ndtri

    bound = ndtri(1 - min(0.25, 3 / len(values)))
    fractions = ndtr(np.linspace(-bound, bound, count))
    knots = np.unique(np.quantile(values, fractions, method="nearest"))
    return knots if len(knots) > 1 else np.unique([values.min(), values.max()])


def _build_basis(parent: Column, form: Form) -> Effect:
    from scipy.special import ndtri

    if isinstance(parent, pd.Categorical):
        codes = np.arange(len(parent.categories))
        counts = np.bincount(parent.codes, minlength=len(codes))
        blocks = []
        if parent.ordered:
            blocks.append(_NUMBER_SCALE * get_level_numbers(parent))
        if not parent.ordered or form == Form.FLEXIBLE:
            blocks.extend(codes == np.argsort(-counts, kind="stable")[:_MAX_INDICATORS, None])
        return Effect(codes, np.array(blocks, float).T)
    knots = choose_knots(parent, _PARENT_KNOTS)
    if len(knots) < 2:
        return Effect(np.array([0.0, 1.0]), np.zeros((2, 1)))
    ordered = np.sort(parent)
    ranks = ordered.searchsorted(knots) + ordered.searchsorted(knots, side="right")
    scores = ndtri(ranks / (2 * len(parent)))
    linear = scale_like(knots, parent)
    hinges = [np.maximum(scores - hinge, 0) / _NUMBER_SCALE for hinge in _HINGES]
    functions = {
        Form.LINEAR: [linear],
        Form.NORMAL_SCORES: [scores],
        Form.FLEXIBLE: [linear, scores, *hinges],
    }
    return Effect(knots, _NUMBER_SCALE * np.transpose(functions[form]))


def scale_like(points: np.ndarray, sample: np.ndarray) -> np.ndarray:
    """Return `points` on the scale on which `sample` has mean 0 and variance 1."""
    unit = np.ptp(sample)  # Dividing first avoids overflow.
    if unit == 0:
        return np.zeros(len(points))
    return (points / unit - np.mean(sample / unit)) / np.std(sample / unit)
