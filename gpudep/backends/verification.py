"""Checking a device against the CPU: every operation, on a small input."""

import hashlib
import logging
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from gpudep.backends.host.swap_tails import make_swap_chain
from gpudep.backends.protocol import Backend
from gpudep.backends.types import (
    Codes,
    DistancePairs,
    EdgeStatisticSpec,
    Formula,
    Kind,
    LinearDraws,
    LinearFeatures,
    Margins,
    MatrixPairs,
    Measurements,
    Metric,
    PairingChain,
    Permutations,
    PointDistances,
    Pooling,
    Power,
    Projections,
    QuadraticForms,
    RowSwaps,
    Sampler,
    Sets,
    SortedColumns,
    VectorPairs,
)
from gpudep.errors import BackendError, Hint
from gpudep.runtime.device_arrays import to_host
from gpudep.runtime.permutations import Design, make_design

# Given a backend and a seeded generator, a case returns an array or a tuple of arrays.
Case = Callable[[Backend, np.random.Generator], Any]
CASES: dict[str, Case] = {}  # by the name of the operation

_ROW_COUNT = 128
_BOUNDS = np.array([0, 50, _ROW_COUNT])
_DRAWS = range(3, 43)
_DCOR = Formula(int(Kind.SQUARES), True, True, int(Pooling.MEAN))
_SETS = Sets(np.array([0, 2, 5]), np.array([0, 3, 1, 2, 3]))


def iter_verdicts(backend: Backend, reference: Backend) -> Iterator[tuple[str, str | None]]:
    """Yield each operation's name, and why it fails on `backend` or None if it does not."""
    for name, case in CASES.items():
        try:
            actual, expected = (_run_case(case, each) for each in (backend, reference))
        except Exception as error:  # Any failure is a verdict.
            yield name, f"{type(error).__name__}: {error}"
        else:
            is_equal = all(map(np.array_equal, actual, expected))
            yield name, None if is_equal else "the result differs from the CPU's"


@cache
def verify_once(backend: Any, reference: Any) -> None:
    """Raise a `BackendError` unless all operations pass. A pass is remembered on disk."""
    marker = _get_marker_path(backend)
    if marker.exists():
        return
    logging.getLogger("gpudep").warning(f"gpudep is checking {backend.description} once.")
    for name, problem in iter_verdicts(backend, reference):
        if problem:
            raise BackendError(
                f"{backend.description} failed the check of {name}: {problem}.",
                hint=Hint("Use {backend}, and report the output of gpudep doctor.", backend="cpu"),
            )
    with suppress(OSError):
        marker.parent.mkdir(parents=True, exist_ok=True)
        marker.touch()


def _get_marker_path(backend: Any) -> Path:
    """The name changes with the device, its driver, CuPy, and the code of the backends."""
    versions = (
        backend.description,
        backend.xp.cuda.runtime.driverGetVersion(),
        backend.xp.__version__,
    )
    digest = hashlib.sha256(repr(versions).encode())
    for path in sorted(Path(__file__).parent.rglob("*")):
        if path.suffix in (".py", ".cu", ".cuh"):
            digest.update(path.read_bytes())
    directory = Path(os.environ.get("CUPY_CACHE_DIR", "~/.cupy/kernel_cache")).expanduser()
    return directory / f"gpudep-{digest.hexdigest()[:20]}.verified"


def _run_case(case: Case, backend: Backend) -> list[np.ndarray]:
    result = case(backend, np.random.default_rng(0))
    return [to_host(array) for array in (result if isinstance(result, tuple) else [result])]


def register_case(case: Case) -> Case:
    """Register a function named `run_OPERATION`."""
    CASES[case.__name__.removeprefix("run_")] = case
    return case


def _make_codes(rng: np.random.Generator) -> Codes:
    """Five variables of three levels. The last has missing values."""
    values = rng.integers(3, size=(5, _ROW_COUNT), dtype=np.int8)
    values[-1, ::7] = -1
    return Codes(values, np.full(5, 3), _ROW_COUNT)


def _make_design() -> Design:
    rows = np.arange(_ROW_COUNT)
    return make_design(rows % 3, 3, np.searchsorted(_BOUNDS, rows, "right") - 1)


def _draw_permutations(backend: Backend) -> Permutations:
    return backend.draw_permutations(_make_design(), 1, _DRAWS)


def _make_margins() -> Margins:
    """One test, with a 3 × 2 stratum for each sampler."""
    count = len(Sampler)
    return Margins(
        np.ones(1, np.uint64),
        np.array([0, count]),
        3 * np.arange(count + 1),
        np.tile([30, 20, 10], count),
        2 * np.arange(count + 1),
        np.tile([35, 25], count),
        np.full(count, 60),
        np.arange(count),
        np.ones(count),
        np.zeros(count),
    )


def _build_edges(backend: Backend, rng: np.random.Generator) -> Any:
    values = rng.integers(-4, 5, (4, _ROW_COUNT)) / 4  # with tied distances
    order = rng.permutation(_ROW_COUNT)
    return backend.build_spanning_forests(
        values, _SETS, order, 2, int(Metric.SQUARED_EUCLIDEAN), "prim"
    )


@register_case
def run_encode_columns(backend: Backend, rng: np.random.Generator) -> Any:
    return backend.encode_columns(rng.integers(2, 9, (70, 5), dtype=np.int8))[:2]


@register_case
def run_count_tables(backend: Backend, rng: np.random.Generator) -> Any:
    codes = _make_codes(rng)
    strata = rng.integers(2, size=_ROW_COUNT, dtype=np.int32)
    return backend.count_tables(codes, codes, np.array([[0, 1], [4, 2]]), strata, 2)


@register_case
def run_count_joint_tables(backend: Backend, rng: np.random.Generator) -> Any:
    variables = np.array([[0, 1, 4], [-1, 2, 3]], np.int32)
    return backend.count_joint_tables(_make_codes(rng), variables, np.array([0, 27, 36]))


@register_case
def run_sum_strata(backend: Backend, rng: np.random.Generator) -> Any:
    variables = np.array([[0, 1, 4], [-1, 2, 3]], np.int32)
    return backend.sum_strata(_make_codes(rng), variables, np.array([0, 27, 36]), int(Kind.ENTROPY))


@register_case
def run_compute_table_statistics(backend: Backend, rng: np.random.Generator) -> Any:
    tables = rng.integers(30, size=(40, 2, 3, 4))
    formulas = [Formula(int(kind), False, False, int(Pooling.SUM)) for kind in Kind]
    return tuple(backend.compute_table_statistics(tables, each) for each in [_DCOR, *formulas])


@register_case
def run_compute_pair_statistics(backend: Backend, rng: np.random.Generator) -> Any:
    return backend.compute_pair_statistics(_make_codes(rng), _BOUNDS, _DCOR, 0, 5)


@register_case
def run_sample_null_statistics(backend: Backend, rng: np.random.Generator) -> Any:
    return backend.sample_null_statistics(_make_margins(), _DCOR, np.arange(1), _DRAWS)


@register_case
def run_count_null_exceedances(backend: Backend, rng: np.random.Generator) -> Any:
    threshold = np.array([2.0 * len(Sampler)])
    return backend.count_null_exceedances(_make_margins(), _DCOR, threshold, np.arange(1), _DRAWS)


@register_case
def run_count_pooled_exceedances(backend: Backend, rng: np.random.Generator) -> Any:
    offsets = np.tile([0, 2, 4], len(Sampler)), np.tile([0, 1], len(Sampler))
    center = len(Sampler) * np.outer([30, 20, 10], [35, 25]).ravel() / 60
    projections = Projections(*offsets, np.array([0, 6]), center, np.array([0, 12]), rng.random(12))
    arguments = projections, np.array([5.0]), np.arange(1), _DRAWS
    return backend.count_pooled_exceedances(_make_margins(), *arguments)


@register_case
def run_estimate_thinned_tails(backend: Backend, rng: np.random.Generator) -> Any:
    return backend.estimate_thinned_tails(_make_margins(), _DCOR, np.array([25.0]), np.array([9.0]))


@register_case
def run_estimate_tempered_tails(backend: Backend, rng: np.random.Generator) -> Any:
    return backend.estimate_tempered_tails(_make_margins(), _DCOR, np.array([16.0]), 1e-12)


@register_case
def run_sample_null_tables(backend: Backend, rng: np.random.Generator) -> Any:
    offsets = np.tile([0, 2, 4], len(Sampler)), np.tile([0, 1], len(Sampler))
    return backend.sample_null_tables(_make_margins(), *offsets, 6, _DRAWS)


@register_case
def run_draw_permutations(backend: Backend, rng: np.random.Generator) -> Any:
    return _draw_permutations(backend).order


@register_case
def run_load_permutations(backend: Backend, rng: np.random.Generator) -> Any:
    return backend.load_permutations(_make_design(), _make_design().order[None]).order


@register_case
def run_compute_distance_products(backend: Backend, rng: np.random.Generator) -> Any:
    rows = np.arange(_ROW_COUNT, dtype=np.int32)
    strata = (rows >= _BOUNDS[1]).astype(np.int32)
    fixed, permuted = (
        PointDistances(
            _BOUNDS,
            strata,
            points,
            rng.random(_ROW_COUNT),
            True,
            np.zeros(_ROW_COUNT, np.int64),
            np.empty(0),
        )
        for points in rng.random((2, 2, _ROW_COUNT))
    )
    return backend.compute_distance_products(fixed, permuted, Design(rows, _BOUNDS, 1), 1, range(4))


@register_case
def run_compute_distance_statistics(backend: Backend, rng: np.random.Generator) -> Any:
    values = np.sort(rng.integers(-1000, 1000, (3, _ROW_COUNT)))
    sums, offsets = rng.random((2, 3, _ROW_COUNT))
    columns = SortedColumns(np.tile(_BOUNDS, (3, 1)), values, values.astype(float), sums, offsets)
    keys = np.arange(3, dtype=np.uint64)
    pairs = DistancePairs(np.array([0, 0, 1]), np.array([1, 2, 2]), keys, rng.random((3, 2)), True)
    statistics = to_host(backend.compute_distance_statistics(columns, pairs, _DRAWS))
    thresholds = statistics[:, 0].copy()
    return statistics, backend.compute_distance_statistics(columns, pairs, _DRAWS, thresholds)


@register_case
def run_screen_permutations(backend: Backend, rng: np.random.Generator) -> Any:
    per_stratum = np.ones((5, 2)), np.zeros((5, 2))
    per_feature = np.full(5, 8.0), rng.uniform(1, 2, (5, 4))
    permutations = _draw_permutations(backend)
    return backend.screen_permutations(
        _make_codes(rng), permutations, _DCOR, *per_stratum, *per_feature
    )


@register_case
def run_screen_linear(backend: Backend, rng: np.random.Generator) -> Any:
    features = LinearFeatures(
        rng.integers(127, size=(4, _ROW_COUNT), dtype=np.int8),
        np.full(4, 126),
        rng.integers(1000, size=4, dtype=np.int32),
        rng.normal(size=(4, 3)),
        np.full(4, 2e-5),
        np.ones(4),
        np.tile([0.25, 1, 12, 0.5 / 6 - 12], (4, 1)),
    )
    digits = rng.integers(-127, 128, (40, _ROW_COUNT), dtype=np.int8)
    draws = LinearDraws(digits, 127, rng.normal(size=(3, 40)), rng.uniform(1, 2, 40))
    return backend.screen_linear(features, _SETS, draws, True)


@register_case
def run_build_spanning_forests(backend: Backend, rng: np.random.Generator) -> Any:
    edges = to_host(_build_edges(backend, rng)).astype(np.int64)
    return np.sort(edges[:, 0] * (_ROW_COUNT + 1) + edges[:, 1])


@register_case
def run_count_edges(backend: Backend, rng: np.random.Generator) -> Any:
    groups = rng.integers(3, size=(1, _ROW_COUNT), dtype=np.uint8)
    return backend.count_edges(_build_edges(backend, rng), groups, np.zeros(2, np.int64), 3)


@register_case
def run_compute_edge_statistics(backend: Backend, rng: np.random.Generator) -> Any:
    group_pairs = np.array([[0, 0], [0, 1], [2, -1]])
    spec = EdgeStatisticSpec(
        group_pairs, rng.random((2, 3)), rng.random((2, 2, 3)), int(Power.SQUARED)
    )
    arguments = _build_edges(backend, rng), spec, _draw_permutations(backend)
    values = to_host(backend.compute_edge_statistics(*arguments))
    return values, backend.compute_edge_statistics(*arguments, values[:, 0].copy())


@register_case
def run_compute_between_squares(backend: Backend, rng: np.random.Generator) -> Any:
    values = rng.integers(-(2**23), 2**23, (4, _ROW_COUNT), dtype=np.int32)
    measurements = Measurements(values, rng.random((4, 3)), rng.random(4))
    arguments = measurements, _SETS, _draw_permutations(backend)
    squares = to_host(backend.compute_between_squares(*arguments))
    return squares, backend.compute_between_squares(*arguments, squares[:, 0].copy())


@register_case
def run_estimate_edge_tails(backend: Backend, rng: np.random.Generator) -> Any:
    group_pairs = np.array([[0, 0], [0, 1], [2, 2]])
    spec = EdgeStatisticSpec(group_pairs, np.zeros((2, 3)), np.ones((2, 1, 3)), int(Power.SIGNED))
    arguments = _build_edges(backend, rng), spec
    null = to_host(backend.compute_edge_statistics(*arguments, _draw_permutations(backend)))
    chain = make_swap_chain(_make_design(), 1e-4)._replace(step_count=20)
    return np.nan_to_num(backend.estimate_edge_tails(*arguments, null.max(axis=1), chain, 1))


@register_case
def run_estimate_mean_tails(backend: Backend, rng: np.random.Generator) -> Any:
    values = rng.integers(-(2**23), 2**23, (50, _ROW_COUNT), dtype=np.int32)
    measurements = Measurements(values, rng.random((50, 3)), rng.random(50))
    arguments = measurements, Sets(np.array([0, 3, 50]), np.arange(50))
    null = to_host(backend.compute_between_squares(*arguments, _draw_permutations(backend)))
    chain = make_swap_chain(_make_design(), 1e-4)._replace(step_count=20)
    return np.nan_to_num(backend.estimate_mean_tails(*arguments, null.max(axis=1), chain, 1))


def _make_floats(rng: np.random.Generator, *shape: int) -> np.ndarray:
    return rng.standard_normal(shape, np.float32) / np.float32(np.sqrt(shape[-1]))


@register_case
def run_permute_bases(backend: Backend, rng: np.random.Generator) -> Any:
    basis, covariates = _make_floats(rng, 2, 2, _ROW_COUNT)
    return backend.permute_bases(basis, covariates, _draw_permutations(backend))


@register_case
def run_sum_projection_norms(backend: Backend, rng: np.random.Generator) -> Any:
    bases = run_permute_bases(backend, rng)
    values = _make_floats(rng, 5, _ROW_COUNT)
    return backend.sum_projection_norms(values, _SETS, np.array([True, False]), bases)


@register_case
def run_sum_edge_products(backend: Backend, rng: np.random.Generator) -> Any:
    edges = rng.integers(_ROW_COUNT, size=(3, 2, 16), dtype=np.uint16)
    edges[0, :, 11:] = _ROW_COUNT
    diagonal = _make_floats(rng, 3, _ROW_COUNT)
    return backend.sum_edge_products(edges, diagonal, run_permute_bases(backend, rng))


@register_case
def run_compute_penalized_distances(backend: Backend, rng: np.random.Generator) -> Any:
    values, penalty = _make_floats(rng, 4, 35), _make_floats(rng, 35, 35)
    return backend.compute_penalized_distances(values, _SETS, penalty, rng.random((2, 2)))


@register_case
def run_temper_quadratic_forms(backend: Backend, rng: np.random.Generator) -> Any:
    n = 12
    rows = np.arange(n, dtype=np.int32)
    cycle = np.column_stack([rows - 1, rows + 1]).ravel() % n  # the graph of the second form
    forms = QuadraticForms(
        np.array([0, 16, 24]),
        _make_floats(rng, 24, n).ravel(),
        np.repeat(np.array([1, 0.1, 1, 0.1], np.float32), [16, 16, 8, 8]),
        np.outer([0, 2], np.arange(n + 1)),
        cycle.astype(np.uint16),
        np.array([[4.0, 0.0], [4.0, np.nan]]),
        np.arange(2, dtype=np.uint64),
    )
    strata = np.repeat([0, 5], [5, 7]), np.repeat([5, 7], [5, 7])
    swaps = RowSwaps(_make_floats(rng, 2, n), rows, *strata, 4, 1e-4)
    return np.nan_to_num(backend.temper_quadratic_forms(forms, swaps))


@register_case
def run_move_pairings(backend: Backend, rng: np.random.Generator) -> Any:
    rows, sizes = np.arange(_ROW_COUNT), np.diff(_BOUNDS)
    strata = np.searchsorted(_BOUNDS, rows, "right") - 1
    swappable = np.column_stack([rows, strata, strata])
    chain = PairingChain(_BOUNDS, _BOUNDS, swappable, 20, np.ones(2), True)
    vectors = VectorPairs(rng.random(2), rng.random((2, _ROW_COUNT)), *rng.random((3, _ROW_COUNT)))
    row_starts = np.cumsum(sizes[strata]) - sizes[strata]
    matrices = MatrixPairs(row_starts, *rng.random((2, sizes @ sizes)))
    particles = np.tile(rows.astype(np.uint32), (3, 1)), np.full((3, 2), 100.0)
    moved = [
        backend.move_pairings(chain, each, *particles, 19.9, 1) for each in (vectors, matrices)
    ]
    return *moved[0], *moved[1]
