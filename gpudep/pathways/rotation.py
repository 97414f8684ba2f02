"""The omnibus test of a design with too few arrangements for permutations.

Normal residuals are invariant under rotations, of which there are infinitely many. For one
contrast, the tails of the mean and the direction under rotation have closed forms.
"""

import math
from collections.abc import Iterator
from itertools import combinations
from typing import Any

import numpy as np

from gpudep.backends.selection import CPU
from gpudep.backends.types import Sets
from gpudep.edge_count.batch import GraphBatch
from gpudep.edge_count.definitions import EDGE_STATISTICS, SCREEN_COMPONENTS
from gpudep.edge_count.sets import sum_variables
from gpudep.inputs.covariates import extend_basis, make_basis, make_indicators
from gpudep.pathways.model import LinearModel
from gpudep.resampling.batch import Batch
from gpudep.resampling.pvalues import compute_simes_factors
from gpudep.resampling.tails.tail import Tail
from gpudep.results.notes import add_note, make_blank_notes
from gpudep.runtime.jit import kernel
from gpudep.runtime.threads import map_ranges

MIN_ROTATION_PVALUE = 1e-12  # the accuracy of the quadrature
_MIN_RESIDUAL_FRACTION = 1e-10
_QUADRATURE_STEP = 0.125
_QUADRATURE_POINTS = np.exp(np.arange(-320, 321) * _QUADRATURE_STEP)


class RotationBatch(Batch):
    """Its p-values are known without draws."""

    uses_simes = True

    def __init__(
        self,
        residuals: np.ndarray,
        sets: Sets,
        model: LinearModel,
        groups: np.ndarray | None,
        background_squares: np.ndarray,
        split_count: float,
        graphs: GraphBatch | None,
    ) -> None:
        """`groups` is None for a numeric outcome. Without `graphs` there are two components.

        `background_squares` is each sample's sum of squared errors over all variables.
        """
        blocks = (residuals[members] for members in np.split(sets.members, sets.offsets[1:-1]))
        grams = np.array([block.T @ block for block in blocks])
        error_maker = make_error_maker(model)
        error_squares = np.diagonal(error_maker @ grams @ error_maker, 0, 1, 2)
        squares = np.trace(grams, 0, 1, 2)
        sums = sum_variables(sets, residuals)

        weightings = _list_weightings(groups, error_maker, background_squares, error_squares)
        by_contrast = np.array(
            [
                np.max([_compute_tails(grams, sums, contrast, w) for w in weightings], axis=0)
                for contrast in _iter_contrasts(model, groups)
            ]
        )
        pvalues = (compute_simes_factors(by_contrast) * by_contrast).min(axis=0)
        # Discrete values can fit exactly by chance, which the normal model cannot describe.
        error_total = error_squares.sum(axis=1)
        is_degenerate = error_total <= _MIN_RESIDUAL_FRACTION * squares
        min_pvalues = np.where(is_degenerate, 1 / split_count, MIN_ROTATION_PVALUE)

        tests = np.flatnonzero(squares > 0)
        self.known_tails = {} if graphs is None else _enumerate_graph_tails(graphs, tests)
        for name, row in zip(("mean", "direction"), pvalues, strict=True):
            component = SCREEN_COMPONENTS.index(name)
            is_bound = ~is_degenerate & (row <= min_pvalues)
            results = zip(np.maximum(row, min_pvalues)[tests], is_bound[tests], strict=True)
            for test, (pvalue, bound) in zip(tests.tolist(), results, strict=True):
                self.known_tails[component, test] = Tail(pvalue, "rotation", 0.0, bound)
        self.threshold = np.full((len(SCREEN_COMPONENTS), len(squares)), np.nan)
        for key in self.known_tails:
            self.threshold[key] = 0.0

        rank, n = model.basis.shape
        with np.errstate(divide="ignore", invalid="ignore"):
            f_ratio = (squares / error_total.clip(0) - 1) * (model.residual_df - rank) / rank
        notes = make_blank_notes(len(squares))
        add_note(notes, squares == 0, "nothing to test: all samples are the same")
        self.columns = {"statistic": f_ratio, "n": np.full(len(notes), n), "note": notes}

    def _reject_draws(self, *_: Any, **__: Any) -> Any:
        raise NotImplementedError("A rotation test has known tails, and makes no draws.")

    estimate_cost = sample_statistics = compute_asymptotic_pvalues = _reject_draws


def make_error_maker(model: LinearModel) -> np.ndarray:
    """Return the projection onto what neither the nuisance terms nor the tested variable fit."""
    fitted = np.vstack([model.make_nuisance_basis(), model.basis])
    return np.eye(fitted.shape[1]) - fitted.T @ fitted


def _iter_contrasts(model: LinearModel, groups: np.ndarray | None) -> Iterator[np.ndarray]:
    """Yield (samples, columns) of nuisance terms and one tested column, for each pair of groups."""
    nuisance = model.make_nuisance_basis().T
    if groups is None:
        yield np.hstack([nuisance, model.basis.T])
        return
    for first, second in combinations(model.levels, 2):
        merged = make_indicators(np.where(groups == second, first, groups))
        null = make_basis([nuisance[:, 1:], merged], len(groups))
        if (tested := extend_basis(null, (groups == second)[:, None].astype(float))).size:
            yield np.hstack([null, tested])


def _list_weightings(
    groups: np.ndarray | None,
    error_maker: np.ndarray,
    background_squares: np.ndarray,
    error_squares: np.ndarray,
) -> list[np.ndarray]:
    """Return the samples' weights under each model of the groups' variances.

    The models are equal variances, those of all variables, and those of each set. A test takes the
    largest of their p-values, because pooling is anti-conservative if a small group varies more.
    """
    weightings = [np.ones((1, len(error_maker)))]
    if groups is None:
        return weightings
    is_same = groups[:, None] == groups
    group_df = is_same @ np.diagonal(error_maker)
    is_balanced = np.ptp(group_df) < 1e-6
    if group_df.min() < 1e-6 or (is_balanced and len(np.unique(groups)) == 2):
        return weightings
    for squares in [background_squares[None], error_squares][: 1 if is_balanced else 2]:
        variances = (squares[:, None, :] * is_same).sum(axis=2) / group_df
        largest = variances.max(axis=1, keepdims=True).clip(1e-300)
        weightings.append((variances / largest).clip(1e-6) ** -0.5)
    return weightings


def _compute_tails(
    grams: np.ndarray, sums: np.ndarray, contrast: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return the p-values of the mean and the direction, by weighted least squares."""
    from scipy.special import betainc

    weights = weights[:, :, None]
    # The first axis is the tested one, and the others span the errors.
    axes = weights * np.linalg.qr(weights * contrast, "complete").Q[..., contrast.shape[1] - 1 :]
    projected = axes.mT @ grams @ axes
    excess = np.linalg.eigvalsh(projected) - projected[:, :1, 0]
    excess /= np.abs(excess).max(axis=1, keepdims=True).clip(1e-300)
    mean = np.empty(len(excess))
    map_ranges(lambda a, b: _integrate_tails(excess[a:b], mean[a:b]), len(mean), 40_000)

    squares = (sums[:, None] @ axes)[:, 0] ** 2
    total = squares.sum(axis=1)
    error_fraction = squares[:, 1:].sum(axis=1) / total.clip(1e-300)
    direction = betainc((axes.shape[2] - 1) / 2, 0.5, error_fraction.clip(0, 1))
    direction[total <= _MIN_RESIDUAL_FRACTION * np.trace(projected, 0, 1, 2)] = 1.0
    return np.array([mean, direction]).clip(0, 1)


@kernel
def _integrate_tails(weights: np.ndarray, pvalues: np.ndarray) -> None:
    """Imhof's integral for P(Σ weight · χ²₁ ≥ 0) of each row, by the trapezoidal rule in log t."""
    for index in range(len(weights)):
        total = 0.0
        for t in _QUADRATURE_POINTS:
            product = 1.0 + 0.0j
            turns = 0  # around the origin, so that one arctangent gives the sum of all
            for weight in weights[index]:
                rotated = product * complex(1.0, weight * t)
                if (rotated.imag < 0) != (product.imag < 0) and (weight > 0) == (rotated.imag < 0):
                    turns += 1 if weight > 0 else -1
                product = rotated
            squared_modulus = product.real**2 + product.imag**2
            if not squared_modulus < 1e80:
                break
            angle = math.atan2(product.imag, product.real) + 2 * math.pi * turns
            total += math.sin(angle / 2) / math.sqrt(math.sqrt(squared_modulus))
        pvalues[index] = 0.5 + total * _QUADRATURE_STEP / math.pi


def _enumerate_graph_tails(graphs: GraphBatch, tests: np.ndarray) -> dict[tuple[int, int], Tail]:
    tails: dict[tuple[int, int], Tail] = {}
    for component, name in enumerate(graphs.components):
        if name in EDGE_STATISTICS and len(tests):
            results = graphs.enumerate_tails(CPU, component, tests)
            tails |= {(component, t): tail for t, tail in zip(tests.tolist(), results, strict=True)}
    return tails
