"""The minimum spanning forest of a sparse graph by cuGraph.

Its solver breaks ties with noise that depends on vertex numbers, and can return cycles when
weights nearly tie. So each edge's weight is its rank, which also identifies it in the result.
"""

from functools import cache
from importlib import import_module

import numpy as np

from gpudep.backends.cuda.device import DeviceArray, zeros
from gpudep.backends.cuda.transfers import download, upload
from gpudep.errors import BackendError, Hint

BYTES_PER_EDGE = 200  # Estimated: the edge lists here, and cuGraph's copies of both directions.
MAX_VERTICES = 2**24  # in a forest: with 32 edges each, they fit the library's 32-bit indices


@cache
def find_import_error() -> str | None:
    """Return the reason why pylibcugraph cannot be imported, or None if it can."""
    try:
        import_module("pylibcugraph")
    except Exception as error:  # Its loader also raises OSError and RuntimeError.
        return f"{type(error).__name__}: {error}".splitlines()[0]
    return None


def find_forest(endpoints: DeviceArray, graph_count: int, n: int) -> DeviceArray:
    """Return a mask of the forest's edges. `endpoints` is int32 (2, edges), the shortest first."""
    import cupy
    from scipy.sparse import coo_array, csgraph

    a, b = endpoints
    ranks = cupy.arange(1.0, len(a) + 1)
    sources, targets, weights = _run_cugraph(
        cupy.concatenate([a, b]), cupy.concatenate([b, a]), cupy.concatenate([ranks, ranks])
    )
    forward = sources < targets  # The result has each edge in both directions.
    forest = np.array([sources[forward], targets[forward]])
    selected = upload(np.clip(weights[forward] - 1, 0, len(a) - 1), np.int64)

    if not np.array_equal(download(endpoints[:, selected]), forest):
        raise _make_error("edges that it was not given")
    size = graph_count * n
    graph = coo_array((weights[forward], tuple(forest)), shape=(size, size))
    tree_count, tree = csgraph.connected_components(graph, directed=False)
    if tree_count + len(selected) != size:
        raise _make_error("a cycle")
    tree = upload(tree)
    if bool((tree[a] != tree[b]).any()):
        raise _make_error("a forest that does not span the graph")
    is_selected = zeros(len(a), bool)
    is_selected[selected] = True
    return is_selected


def _run_cugraph(
    sources: DeviceArray, targets: DeviceArray, weights: DeviceArray
) -> list[np.ndarray]:
    import cupy
    import pylibcugraph

    cupy.cuda.runtime.deviceSynchronize()  # The library uses a separate stream.
    # It allocates through RMM, which cannot use the blocks that CuPy has cached.
    cupy.get_default_memory_pool().free_all_blocks()
    try:
        # It zeroes its results on CuPy's current stream and fills them on the per-thread stream.
        # Only the null stream orders the two.
        with cupy.cuda.Stream.null:
            handle = pylibcugraph.ResourceHandle()
            properties = pylibcugraph.GraphProperties(is_symmetric=True, is_multigraph=False)
            graph = pylibcugraph.SGGraph(
                handle,
                properties,
                sources,
                targets,
                weight_array=weights,
                store_transposed=False,
                renumber=False,
            )
            result = pylibcugraph.minimum_spanning_tree(handle, graph, False)
            cupy.cuda.runtime.deviceSynchronize()
            return [download(column) for column in result[:3]]
    except RuntimeError as error:
        if "bad_alloc" in str(error) or "out_of_memory" in str(error):
            raise MemoryError(f"cuGraph ran out of device memory: {error}") from error
        raise


def _make_error(defect: str) -> BackendError:
    return BackendError(
        f"cuGraph returned {defect}.", hint=Hint("Use {mst}, and please report this.", mst="prim")
    )
