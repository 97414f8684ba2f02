"""The k-MST: the union of k successive, edge-disjoint minimum spanning trees."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpudep import limits
from gpudep.backends.protocol import Backend
from gpudep.backends.selection import Choice, get_cuda_backend, select_backend
from gpudep.backends.types import Metric, Sets
from gpudep.choices import MST_ENGINES
from gpudep.errors import Hint, InputError, check_choice, check_count
from gpudep.inputs.frames import as_frame
from gpudep.inputs.numeric import as_numbers, check_finite
from gpudep.runtime.device_arrays import Array, is_on_device, to_host
from gpudep.runtime.permutations import Design, permute_within_strata
from gpudep.runtime.seeds import Rng, derive_key, resolve_seed

_TIE_STREAM = "ties"  # Hashed into the RNG key: changing it changes the results.
_METRICS = {
    "euclidean": Metric.SQUARED_EUCLIDEAN,
    "manhattan": Metric.MANHATTAN,
    "cityblock": Metric.MANHATTAN,
    "cosine": Metric.SQUARED_EUCLIDEAN,
    "correlation": Metric.SQUARED_EUCLIDEAN,
    "precomputed": Metric.PRECOMPUTED,
}


def kmst(
    points: Any,
    k: int = 5,
    *,
    metric: str = "euclidean",
    mst: str = "auto",
    rng: Rng = 0,
    backend: str | None = None,
) -> Any:
    """Return the edges of the k-MST.

    Parameters
    ----------
    points
        One row for each sample, or a square matrix of distances if `metric` is "precomputed".
    k
        The number of trees. A later one is a forest if earlier ones contain all of a hub's edges.
    metric
        "euclidean", "manhattan", "cosine", "correlation" or "precomputed".
    mst
        The engine on a GPU: "cugraph", "prim" for the built-in kernels, or "auto" for whichever
        should be faster. All return the same edges as the CPU.
    rng
        Seeds the order of equal distances. Distances that agree to 7 digits may count as equal.

    Returns
    -------
    Sorted pairs of row indices, of the shape (edges, 2), on the device if `points` is.

    Examples
    --------
    >>> kmst([[0.0], [1.0], [5.0], [2.0]], k=1).tolist()
    [[0, 1], [1, 3], [2, 3]]
    """
    values = as_coordinates(points, metric)
    config = GraphConfig.from_options(values.shape[1], k, metric, mst, resolve_seed(rng))
    choice = config.select_backend(backend, config.estimate_time(len(values)), values)
    sets = config.make_single_set(len(values))
    edges = to_host(config.build_graphs(choice.backend, values, sets))[0].T.astype(np.int64)
    edges = edges[edges[:, 0] < len(config.order)]
    edges = edges[np.lexsort(edges.T[::-1])]
    return choice.backend.xp.asarray(edges) if is_on_device(points) else edges


@dataclass(frozen=True)
class GraphConfig:
    """The parameters of the k-MSTs on one cohort."""

    k: int
    metric: int
    engine: str
    order: np.ndarray  # A permutation of the rows that breaks ties independently of the groups.

    @classmethod
    def from_options(cls, n: int, k: int, metric: str, engine: str, seed: int) -> "GraphConfig":
        check_choice("mst", engine, MST_ENGINES)
        if n < 2:
            raise InputError(f"A graph needs at least two samples, but points has {n}.")
        limits.GRAPH_SAMPLES.check(n)
        k = min(check_count("k", k), n - 1)
        limits.GRAPH_EDGES.check(k * (n - 1))
        order = np.empty((1, n), np.uint32)
        design = Design(np.arange(n, dtype=np.int32), np.array([0, n]), 1)
        permute_within_strata(design, derive_key(seed, _TIE_STREAM), 0, order)
        return cls(k, int(_METRICS[metric]), engine, order[0].astype(np.int64))

    @property
    def max_edge_count(self) -> int:
        return self.k * (len(self.order) - 1)

    def estimate_time(self, variables: float) -> float:
        return len(self.order) ** 2 * (variables / 100 + self.k / 5)

    def select_backend(self, name: str | None, nanoseconds: float, *inputs: object) -> Choice:
        if self.engine != "cugraph":
            return select_backend(name, nanoseconds, *inputs)
        if name == "cpu":
            hint = Hint("{mst} runs on a GPU, not on {backend}.", mst="cugraph", backend=name)
            raise InputError(hint)
        return select_backend("cuda", nanoseconds)

    def make_single_set(self, variables: int) -> Sets:
        precomputed = self.metric == Metric.PRECOMPUTED
        return Sets(np.array([0, variables]), self.order if precomputed else np.arange(variables))

    def build_graphs(self, backend: Backend, values: Array, sets: Sets) -> Array:
        """`values` is (variables, samples), from -1 to 1."""
        values = to_host(values) if backend.name == "cpu" else values
        return backend.build_spanning_forests(
            values, sets, self.order, self.k, self.metric, self.engine
        )


def as_coordinates(points: Any, metric: str) -> Array:
    """Return `points` as float64 (variables, samples) from -1 to 1, on the same device."""
    check_choice("metric", metric, _METRICS)
    xp = get_cuda_backend().xp if is_on_device(points) else np
    if xp is np and not (type(points) is np.ndarray and points.dtype.kind in "iuf"):
        points = as_numbers(as_frame(points, "points"), "points")
    if points.ndim not in (1, 2) or not points.size:
        raise InputError(f"points must have one row for each sample, not the shape {points.shape}.")
    limits.GRAPH_SAMPLES.check(len(points))
    values = xp.ascontiguousarray(points.reshape(len(points), -1).T, dtype=np.float64)
    check_finite(values, "points")
    # Scaling by a power of two is exact, so it changes no graph.
    largest = max(float(values.max()), -float(values.min()))
    values = values * 2.0 ** -max(math.frexp(largest)[1], -1000)
    if metric == "precomputed":
        is_square = values.shape[0] == values.shape[1]
        if not (is_square and values.min() >= 0 and xp.allclose(values, values.T, 1e-6, 1e-9)):
            raise InputError("Precomputed distances must be square, symmetric and non-negative.")
        return xp.maximum(values, values.T)
    if metric in ("cosine", "correlation"):
        # On the host, since a device would sum in another order.
        return xp.asarray(_project_to_sphere(to_host(values), metric))
    return values


def _project_to_sphere(values: np.ndarray, metric: str) -> np.ndarray:
    """Return unit vectors, whose Euclidean distances have the same order as their angles."""
    is_centred = metric == "correlation"
    is_degenerate = np.ptp(values, axis=0) == 0 if is_centred else ~values.any(axis=0)
    if is_degenerate.any():
        raise InputError(
            f"metric={metric!r} is undefined for row {is_degenerate.argmax()} of points, which has "
            f"zero {'variance' if is_centred else 'norm'}. Use metric='euclidean'."
        )
    values = values - values.mean(axis=0) if is_centred else values
    values = values / np.abs(values).max(axis=0)
    return values / np.linalg.norm(values, axis=0)
