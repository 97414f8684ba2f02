"""The choice of a spanning-forest engine, from estimates of the time that each would take."""

from gpudep.backends.cuda import cugraph
from gpudep.backends.cuda.device import get_device, get_working_bytes
from gpudep.backends.cuda.launch import ceil_div
from gpudep.backends.types import has_wide_edges
from gpudep.errors import BackendError, Hint

# Estimates, not measurements. Every engine measures all pairs about once, so that is left out.
PRIM_STEP_SECONDS = 1.5e-6  # for a block to add one vertex to a tree
PRIM_EDGE_SECONDS = 4e-10  # for a block to relax one edge
PRIM_BLOCKS_PER_MULTIPROCESSOR = 4
SCAN_COUNT = 3  # Each scan is followed by k calls of the solver.
SCAN_VERTEX_SECONDS = 2e-7  # to sort the listed edges, and to order the vertices on the host
BORUVKA_CALL_SECONDS = 1e-3
BORUVKA_VERTEX_SECONDS = 1e-8
CUGRAPH_CALL_SECONDS = 1e-2
CUGRAPH_VERTEX_SECONDS = 2e-7


def choose_engine(mst: str, graph_count: int, n: int, k: int) -> str:
    """Return "prim", "boruvka" or "cugraph": the fastest engine that the option `mst` allows."""
    if mst == "cugraph":
        _require_cugraph()
        return mst

    def estimate_sparse_seconds(call_seconds: float, vertex_seconds: float) -> float:
        vertex_count = graph_count * n
        solver_seconds = k * (call_seconds + vertex_count * vertex_seconds)
        return SCAN_COUNT * (vertex_count * SCAN_VERTEX_SECONDS + solver_seconds)

    seconds = {"boruvka": estimate_sparse_seconds(BORUVKA_CALL_SECONDS, BORUVKA_VERTEX_SECONDS)}
    device = get_device()
    max_graphs = get_working_bytes() // (4 * n * n)
    if max_graphs and 8 * n <= device.shared_bytes and not has_wide_edges(n):
        concurrent = min(max_graphs, PRIM_BLOCKS_PER_MULTIPROCESSOR * device.multiprocessors)
        step_count = ceil_div(graph_count, concurrent) * k * n
        seconds["prim"] = step_count * (PRIM_STEP_SECONDS + n * PRIM_EDGE_SECONDS)
    cugraph_seconds = estimate_sparse_seconds(CUGRAPH_CALL_SECONDS, CUGRAPH_VERTEX_SECONDS)
    is_cugraph_fastest = mst == "auto" and cugraph_seconds < min(seconds.values())
    if is_cugraph_fastest and cugraph.find_import_error() is None:  # The import takes seconds.
        return "cugraph"
    return min(seconds, key=seconds.__getitem__)


def _require_cugraph() -> None:
    if error := cugraph.find_import_error():
        raise BackendError(
            Hint("{mst} needs cuGraph", mst="cugraph") + f", which cannot be imported ({error}).",
            hint="Install it with pip install 'gpudep[cugraph13]' "
            + Hint("('gpudep[cugraph12]' for CUDA 12), or use {mst}.", mst="prim"),
        )
