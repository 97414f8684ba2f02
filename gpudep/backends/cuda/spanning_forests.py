"""k-MSTs, in chunks of graphs that fit in memory."""

import numpy as np

from gpudep.backends.cuda import boruvka, cugraph
from gpudep.backends.cuda.complete_graphs import CompleteGraphs
from gpudep.backends.cuda.device import (
    DeviceArray,
    full,
    get_working_bytes,
    split_chunks,
)
from gpudep.backends.cuda.forest_engines import choose_engine
from gpudep.backends.cuda.launch import WARP, ceil_div, launch_kernel, launch_threads
from gpudep.backends.cuda.sparse_forests import SparseEngine
from gpudep.backends.cuda.transfers import upload, upload_rows
from gpudep.backends.host.candidate_graph import choose_list_size
from gpudep.backends.types import EDGE_PADDING, Sets, has_wide_edges
from gpudep.runtime.device_arrays import Array

_MAX_THREADS, _LOADS = 512, 4  # As in spanning_forests.cu.


def build_spanning_forests(
    values: Array, sets: Sets, order: np.ndarray, k: int, metric: int, engine: str
) -> DeviceArray:
    n, count = len(order), len(sets.offsets) - 1
    capacity = ceil_div(k * (n - 1), EDGE_PADDING) * EDGE_PADDING
    edges = full((count, 2, capacity), n, np.uint32 if has_wide_edges(n) else np.uint16)
    if not edges.size:
        return edges
    values, members = upload_rows(values, sets.members)
    order = upload(order, np.int32)
    graphs = CompleteGraphs(values, upload(sets.offsets), upload(members), order, metric)

    engine = choose_engine(engine, count, n, k)
    if engine == "prim":
        fill = _fill_by_prim
        chunks = split_chunks(count, 4 * n * n)
    else:
        solver = cugraph if engine == "cugraph" else boruvka
        max_edge_count = get_working_bytes() / solver.BYTES_PER_EDGE
        list_size = choose_list_size(k, min(WARP, max_edge_count / n - k))
        fill = SparseEngine(solver.find_forest, list_size).fill_forests
        graph_bytes = solver.BYTES_PER_EDGE * (list_size + k) * n
        chunks = split_chunks(count, graph_bytes, cugraph.MAX_VERTICES // n)
    for chunk in chunks:
        fill(graphs.select_graphs(chunk), k, edges[chunk])
    arguments = edges, count, capacity, order, n
    launch_threads(
        "spanning_forests.map_to_points", count * capacity, *arguments, Point=edges.dtype
    )
    return edges


def _fill_by_prim(graphs: CompleteGraphs, k: int, edges: DeviceArray) -> None:
    n = len(graphs.order)
    threads = min(_MAX_THREADS, WARP * ceil_div(n, _LOADS * WARP))  # one round of loads per step
    arguments = graphs.compute_lengths(), n, k, edges.shape[2], edges
    launch_kernel(
        "spanning_forests.run_prim", len(edges), threads, *arguments, shared=8 * n, Point=np.uint16
    )
