"""k-MSTs in linear memory: a solver for sparse graphs, applied to a candidate graph."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpudep.backends.cuda.complete_graphs import CompleteGraphs
from gpudep.backends.cuda.device import DeviceArray, empty, zeros
from gpudep.backends.cuda.transfers import download, upload
from gpudep.backends.host.candidate_graph import EdgeList, Scan, run_scans


class SparseEngine(NamedTuple):
    find_forest: Callable[[DeviceArray, int, int], DeviceArray]  # as in boruvka.py
    list_size: int

    def fill_forests(self, graphs: CompleteGraphs, k: int, edges: DeviceArray) -> None:
        import cupy

        n = len(graphs.order)
        selected = EdgeList(empty(0, np.uint64), empty(0, np.int64))

        def add_edges(scan: Scan) -> tuple[np.ndarray, EdgeList]:
            nonlocal selected
            listed = graphs.list_edges(scan, self.list_size)
            last_keys = download(listed.keys[:, :, -1])
            listed = _merge_edges(listed, selected)
            endpoints = _split_pairs(listed.pairs)
            is_used = zeros(len(listed.keys), bool)
            for _ in range(k):
                forest = cupy.flatnonzero(~is_used)
                if len(forest):  # cuGraph rejects a graph with no edges.
                    forest = forest[self.find_forest(upload(endpoints[:, forest]), len(edges), n)]
                    is_used[forest] = True
            selected = EdgeList(*(column[is_used] for column in listed))
            return last_keys, EdgeList(*(download(column[forest]) for column in listed))

        run_scans(len(edges), n, add_edges)
        endpoints = _split_pairs(cupy.sort(selected.pairs))
        graph = endpoints[0] // n
        index = cupy.arange(len(graph)) - cupy.searchsorted(graph, graph)
        for side in range(2):
            edges[graph, side, index] = (endpoints[side] % n).astype(edges.dtype)


def _merge_edges(listed: EdgeList, selected: EdgeList) -> EdgeList:
    """Return the distinct edges of both lists, sorted by key and then by pair."""
    import cupy

    is_edge = listed.pairs >= 0
    pairs = cupy.concatenate([listed.pairs[is_edge], selected.pairs])
    pairs, indices = cupy.unique(pairs, return_index=True)
    keys = cupy.concatenate([listed.keys[is_edge], selected.keys])[indices]
    indices = cupy.argsort(keys, kind="stable")
    return EdgeList(keys[indices], pairs[indices])


def _split_pairs(pairs: DeviceArray) -> DeviceArray:
    """Return int32 (2, edges), the smaller vertex first."""
    import cupy

    return cupy.stack([(pairs >> 32).astype(np.int32), (pairs & 0x7FFFFFFF).astype(np.int32)])
