"""A fake `pylibcugraph` that raises on input for which the real one is silently wrong."""

import numpy as np
from scipy.sparse import coo_array, csgraph

from tests.cuda_emulator import fake_cupy
from tests.cuda_emulator.arrays import Stream, device

BYTES_PER_DIRECTED_EDGE = 40


class ResourceHandle:
    pass


class GraphProperties:
    def __init__(self, is_symmetric=False, is_multigraph=False):
        self.is_symmetric, self.is_multigraph = is_symmetric, is_multigraph


class SGGraph:
    def __init__(
        self,
        resource_handle,
        graph_properties,
        src_or_offset_array,
        dst_or_index_array,
        weight_array=None,
        store_transposed=False,
        renumber=False,
        do_expensive_check=False,
    ):
        _require_rule(isinstance(resource_handle, ResourceHandle), "a handle comes first")
        _require_rule(graph_properties.is_symmetric, "the graph must be symmetric")
        _require_rule(not store_transposed, "the solver assumes a graph that is not transposed")
        self.sources = _read_array(src_or_offset_array, ["int32"])
        self.targets = _read_array(dst_or_index_array, ["int32"])
        self.weights = _read_array(weight_array, ["float32", "float64"])
        _require_rule(
            len(self.sources) == len(self.targets) == len(self.weights), "lengths must agree"
        )
        _require_rule(len(self.sources) > 0, "there must be an edge")
        free_bytes = device.memory - device.used - device.cached
        if BYTES_PER_DIRECTED_EDGE * len(self.sources) > free_bytes:
            raise RuntimeError(
                "non-success value returned from cugraph_graph_create_sg(): CUGRAPH_UNKNOWN_ERROR "
                "std::bad_alloc: out_of_memory: CUDA error (failed to allocate)"
            )
        self.size = int(max(self.sources.max(), self.targets.max())) + 1
        _require_rule(self.sources.min() >= 0 and self.size < 2**26, "vertices must be in 0..2**26")
        forward = np.lexsort((self.targets, self.sources))
        backward = np.lexsort((self.sources, self.targets))
        _require_rule(
            np.array_equal(self.sources[forward], self.targets[backward])
            and np.array_equal(self.targets[forward], self.sources[backward])
            and np.array_equal(self.weights[forward], self.weights[backward]),
            "each edge must be listed in both directions",
        )
        pairs = self.sources.astype(np.int64) * self.size + self.targets
        _require_rule(len(np.unique(pairs)) == len(pairs), "no edge may be repeated")
        _require_rule((self.sources != self.targets).all(), "no edge may be a loop")


def minimum_spanning_tree(resource_handle, graph, do_expensive_check):
    is_forward = graph.sources < graph.targets
    weights = graph.weights[is_forward]
    ordered = np.sort(weights)
    # cuGraph adds noise below half the least difference. If it rounds away, cycles appear.
    ulps = np.diff(ordered).min(initial=np.inf) / np.spacing(np.abs(ordered).max())
    _require_rule(ulps > 2**10, "weights must be distinct and well separated")
    ranks = np.searchsorted(ordered, weights) + 1
    endpoints = graph.sources[is_forward], graph.targets[is_forward]
    forest = csgraph.minimum_spanning_tree(coo_array((ranks, endpoints), (graph.size,) * 2)).tocoo()
    columns = [
        np.concatenate([forest.row, forest.col]).astype(np.int32),
        np.concatenate([forest.col, forest.row]).astype(np.int32),
        np.tile(ordered[forest.data.astype(np.int64) - 1], 2),
    ]
    if Stream.get_current().non_blocking:  # It may zero the results after they were filled.
        columns = [np.zeros_like(column) for column in columns]
    order = np.random.default_rng(0).permutation(2 * forest.nnz)
    return *(fake_cupy.asarray(column[order]) for column in columns), fake_cupy.asarray(
        [0, len(order)]
    )


def _read_array(array, dtypes):
    _require_rule(isinstance(array, fake_cupy.ndarray), "arrays must be on the device")
    _require_rule(
        array.ndim == 1 and array.flags.c_contiguous, "arrays must be flat and contiguous"
    )
    _require_rule(array.dtype.name in dtypes, f"the type must be one of {dtypes}")
    return array._values.copy()


def _require_rule(condition, rule):
    if not condition:
        raise ValueError(f"pylibcugraph: {rule}")
