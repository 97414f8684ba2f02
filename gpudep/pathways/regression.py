"""The omnibus test with covariates, or of a numeric or survival outcome.

Each draw permutes the rows of the model's basis, removes the covariates from it again and rescales
it (Dekker's method). The four statistics are quadratic forms in that basis.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gpudep.backends.protocol import Backend
from gpudep.backends.types import (
    DRAWS_PER_TILE,
    FEATURE_PADDING,
    Metric,
    Permutations,
    QuadraticForms,
    RowSwaps,
    Sets,
)
from gpudep.edge_count.definitions import SCREEN_COMPONENTS
from gpudep.edge_count.graph import GraphConfig
from gpudep.edge_count.sets import (
    concatenate_sets,
    make_sets,
    make_singletons,
    select_sets,
    sum_by_set,
    sum_variables,
)
from gpudep.pathways.model import LinearModel
from gpudep.pathways.residuals import residualize_rows
from gpudep.resampling.batch import Batch, Cost, TailRecorder
from gpudep.resampling.tails.tail import Tail
from gpudep.results.notes import add_note, make_blank_notes
from gpudep.runtime.device_arrays import Array, to_host
from gpudep.runtime.seeds import derive_key
from gpudep.settings import get_memory_budget

MIN_REGRESSION_PVALUE = 1e-8  # The null distribution is approximate, so deeper tails are bounds.
FLOAT32_TOLERANCE = 2e-5  # Statistics that agree to this fraction are ties.
_EXIT_DRAWS = 4096
_MIN_SWEEP_STEPS = 128
_PERMUTATION_STREAM = "regression"  # Hashed into the RNG key: changing it changes the results.
_EDGES = SCREEN_COMPONENTS.index("edges")  # It is first, and the others are sums of squares.


class _Form(NamedTuple):
    """One element of `QuadraticForms`."""

    features: np.ndarray
    weights: np.ndarray
    degrees: np.ndarray
    neighbours: np.ndarray


class RegressionBatch(Batch):
    draws_step = 4 * DRAWS_PER_TILE
    uses_simes = True

    def __init__(
        self,
        residuals: np.ndarray,
        sets: Sets,
        model: LinearModel,
        config: GraphConfig,
        seed: int,
        backend: Backend,
    ) -> None:
        """`residuals` is (variables, samples), and each variable has a norm of at most 1."""
        self.design = model.design
        self.basis = model.basis.astype(np.float32)
        self.covariates = model.covariates.astype(np.float32)
        self.key = derive_key(seed, _PERMUTATION_STREAM)
        rank, n = self.basis.shape
        tests = np.arange(len(sets.offsets) - 1)
        squares = sum_by_set(sets, np.square(residuals).sum(axis=1))
        self.edges = _sort_edges(_build_graphs(backend, residuals, sets, squares, model, config))
        degrees = _count_degrees(self.edges, n)
        self.diagonal = (degrees / (n - 2)).astype(np.float32)

        # The spread and the direction are the mean's statistic for one further variable each.
        centred_degrees = degrees.astype(float)
        residualize_rows(centred_degrees, model)
        variables = [residuals, centred_degrees, sum_variables(sets, residuals)]
        self.values = np.concatenate(variables, dtype=np.float32)
        spread = make_singletons(len(residuals) + tests)
        direction = make_singletons(len(residuals) + len(tests) + tests)
        self.sets = concatenate_sets([spread, sets, direction])

        identity = backend.load_permutations(self.design, self.design.order[None])
        statistics = self._compute_statistics(backend, tests, identity, 1)
        observed = np.array([to_host(each)[:, 0] for each in statistics], float)
        edge_deviation = np.sqrt(rank * degrees.sum(axis=1) / 2) / n
        self.threshold = observed - FLOAT32_TOLERANCE * np.abs(observed)
        self.threshold[_EDGES] -= 10 * FLOAT32_TOLERANCE * edge_deviation
        self.threshold[:, squares == 0] = np.nan
        self.columns = {
            "statistic": observed[_EDGES] / edge_deviation,
            "n": np.full(len(tests), n),
            "note": make_blank_notes(len(tests)),
        }
        add_note(self.columns["note"], squares == 0, "nothing to test: all samples are the same")

    def _select_sets(self, tests: np.ndarray) -> Sets:
        return select_sets(self.sets, (len(self.edges) * np.arange(3)[:, None] + tests).ravel())

    def estimate_cost(self, tests: np.ndarray) -> Cost:
        member_count = np.diff(self.sets.offsets)[len(self.edges) + tests].sum()
        variable_count = min(len(self.values), member_count + 2 * len(tests))
        nanoseconds = self.basis.size * (4 + variable_count / 40 + len(tests) / 4)
        return Cost(nanoseconds, 8 * self.basis.size + 20 * len(tests))

    def sample_statistics(
        self, backend: Backend, tests: np.ndarray, draws: range
    ) -> Sequence[Array]:
        permutations = backend.draw_permutations(self.design, int(self.key), draws)
        return self._compute_statistics(backend, tests, permutations, len(draws))

    def _compute_statistics(
        self, backend: Backend, tests: np.ndarray, permutations: Permutations, draw_count: int
    ) -> list[Array]:
        bases = backend.permute_bases(self.basis, self.covariates, permutations)
        index = backend.xp.asarray(tests)
        edges, diagonal = (backend.to_device(array)[index] for array in (self.edges, self.diagonal))
        products = backend.sum_edge_products(edges, diagonal, bases)
        is_squared = np.ones(3 * len(tests), bool)
        sums = backend.sum_projection_norms(
            self.values, self._select_sets(tests), is_squared, bases
        )
        return [each[:, :draw_count] for each in (products, *sums.reshape(3, len(tests), -1))]

    def choose_exit_draws(self) -> int:
        return _EXIT_DRAWS

    def estimate_tails(self, backend: Backend, keys: np.ndarray, record: TailRecorder) -> None:
        sizes = np.diff(self.design.bounds)
        strata = np.repeat(self.design.bounds[:-1], sizes), np.repeat(sizes, sizes)
        step_count = max(self.basis.shape[1], _MIN_SWEEP_STEPS)
        swaps = RowSwaps(self.basis, self.design.order, *strata, step_count, MIN_REGRESSION_PVALUE)
        width = np.diff(self.sets.offsets).max() + 3 * len(self.covariates) + FEATURE_PADDING
        form_bytes = 8 * width * step_count + 128 * len(self.basis) * (width + step_count)
        group_size = int(max(1, min(32 * backend.speedup, get_memory_budget() / 4 / form_bytes)))
        for start in range(0, len(keys), group_size):
            group = keys[start : start + group_size]
            estimates = backend.temper_quadratic_forms(self._make_forms(group), swaps)
            record(group, [_make_tail(*estimate) for estimate in estimates.tolist()])

    def _make_forms(self, keys: np.ndarray) -> QuadraticForms:
        forms = [self._make_form(component, test) for component, test in keys.tolist()]
        degrees = np.pad([form.degrees for form in forms], ((0, 0), (1, 0)))
        origins = np.where(keys[:, 0] == _EDGES, np.nan, 0.0)
        return QuadraticForms(
            np.cumsum([0] + [form.features.shape[1] for form in forms]),
            np.concatenate([form.features.ravel() for form in forms], dtype=np.float32),
            np.concatenate([form.weights.ravel() for form in forms], dtype=np.float32),
            np.cumsum(degrees).reshape(degrees.shape),
            np.concatenate([form.neighbours for form in forms]),
            np.column_stack([self.threshold[*keys.T], origins]),
            np.array([derive_key(self.key, each) for each in keys[:, 0].tolist()], np.uint64),
        )

    def _make_form(self, component: int, test: int) -> _Form:
        n = self.basis.shape[1]
        if component == _EDGES:
            edges = self.edges[test][:, self.edges[test, 0] < n]
            rows, neighbours = edges.ravel(), edges[::-1].ravel()
            variables, signs = _correct_graph(
                rows, neighbours, self.diagonal[test], self.covariates
            )
        else:
            rows = neighbours = np.empty(0, np.uint16)
            index = (component - 1) * len(self.edges) + test
            variables = self.values[self.sets.members[slice(*self.sets.offsets[index : index + 2])]]
            signs = np.ones(len(variables))
        stop = len(variables) + len(self.covariates)
        features = np.zeros((n, stop + -stop % FEATURE_PADDING), np.float32)
        features[:, :stop] = np.vstack([variables, self.covariates]).T
        weights = np.zeros((2, features.shape[1]))
        weights[0, : len(variables)] = signs
        weights[1, len(variables) : stop] = 1
        by_row = np.argsort(rows, kind="stable")
        return _Form(features, weights, np.bincount(rows, minlength=n), neighbours[by_row])

    def compute_asymptotic_pvalues(self) -> Any:
        raise NotImplementedError("The omnibus statistic has no large-sample distribution.")


def _make_tail(pvalue: float, error: float) -> Tail:
    if pvalue <= MIN_REGRESSION_PVALUE or np.isnan(error):
        return Tail(max(pvalue, MIN_REGRESSION_PVALUE), "tempering", np.nan, True)
    return Tail(pvalue, "tempering", error)


def _correct_graph(
    rows: np.ndarray, neighbours: np.ndarray, diagonal: np.ndarray, covariates: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return signed variables whose squares turn a graph's form A into (I - H) A (I - H).

    With H = QᵀQ and B = QA - QAQᵀQ / 2, the difference is -QᵀB - BᵀQ.
    """
    q = covariates.astype(float)
    product = q * diagonal
    for vector, total in zip(q, product, strict=True):
        total += np.bincount(rows, vector[neighbours], len(diagonal)) / 2
    b = product - product @ q.T @ q / 2
    return np.vstack([q - b, q + b]), np.repeat([0.5, -0.5], len(q))


def _build_graphs(
    backend: Backend,
    residuals: np.ndarray,
    sets: Sets,
    squares: np.ndarray,
    model: LinearModel,
    config: GraphConfig,
) -> np.ndarray:
    """Build the k-MSTs on distances whose null mean is the same for all pairs of samples.

    Residuals have smaller variances at high leverage, and are correlated through the hat matrix.
    Plain distances would reflect both, and through them the groups' covariates.
    """
    if not model.has_nuisance:
        return to_host(config.build_graphs(backend, residuals, sets))
    n = len(model.strata)
    weights = (1 - model.compute_leverages()) ** -0.5
    nuisance = model.make_nuisance_basis() * weights
    penalty = np.maximum(2 - 2 * (nuisance.T @ nuisance), 0).astype(np.float32)
    np.fill_diagonal(penalty, 0)
    studentized = (residuals * weights).astype(np.float32)
    scales = 0.125 / np.diff(sets.offsets)  # so that no distance exceeds 1
    coefficients = np.column_stack([scales, scales * squares / model.residual_df])
    config = replace(config, metric=int(Metric.PRECOMPUTED))
    max_bytes = min(8 * backend.block_bytes, backend.memory_budget / 4)
    step = max(1, int(max_bytes / (8 * n * n)))
    edges = []
    for start in range(0, len(scales), step):
        tests = np.arange(start, min(len(scales), start + step))
        distances = backend.compute_penalized_distances(
            studentized, select_sets(sets, tests), penalty, coefficients[tests]
        )
        members = n * np.arange(len(tests))[:, None] + config.order
        matrices = make_sets(np.full(len(tests), n), members.ravel())
        edges.append(to_host(config.build_graphs(backend, distances.reshape(-1, n), matrices)))
    return np.concatenate(edges)


def _sort_edges(edges: np.ndarray) -> np.ndarray:
    """Backends order the edges differently, and a sum of floats depends on the order."""
    keys = np.sort(edges[:, 0].astype(np.uint32) << 16 | edges[:, 1])
    return np.stack([keys >> 16, keys & 0xFFFF], axis=1).astype(np.uint16)


def _count_degrees(edges: np.ndarray, n: int) -> np.ndarray:
    cells = (n + 1) * np.arange(len(edges))[:, None, None] + edges
    return np.bincount(cells.ravel(), minlength=len(edges) * (n + 1)).reshape(-1, n + 1)[:, :n]
