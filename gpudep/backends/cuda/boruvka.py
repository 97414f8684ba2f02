"""The minimum spanning forest of a sparse graph by Borůvka's algorithm, with no synchronisation."""

import numpy as np

from gpudep.backends.cuda.device import DeviceArray, empty, full, zeros
from gpudep.backends.cuda.launch import launch_threads

BYTES_PER_EDGE = 80  # The edge lists of sparse_forests.py, and the buffers that sort them.


def find_forest(endpoints: DeviceArray, graph_count: int, n: int) -> DeviceArray:
    """Return a mask of the forest's edges. `endpoints` is int32 (2, edges), the shortest first."""
    import cupy

    edge_count = endpoints.shape[1]
    size = graph_count * n
    tree = cupy.arange(size, dtype=np.int32)
    parents = empty(size, np.int32)
    shortest = full(size, 2**32 - 1, np.uint32)
    is_selected = zeros(edge_count, bool)
    arguments = endpoints, edge_count, tree, shortest
    for _ in range(n.bit_length() - 1):  # A round doubles the minimum size of an incomplete tree.
        launch_threads("boruvka.find_outgoing", edge_count, *arguments)
        launch_threads("boruvka.link_trees", size, *arguments, size, parents, is_selected)
        launch_threads("boruvka.find_roots", size, parents, size, tree, shortest)
    return is_selected
