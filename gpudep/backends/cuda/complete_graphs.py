"""Complete graphs on sets of points, whose edges every spanning-forest engine ranks identically."""

from typing import NamedTuple

import numpy as np

from gpudep.backends.cuda.device import DeviceArray, empty, full
from gpudep.backends.cuda.launch import ceil_div, launch_kernel, launch_threads
from gpudep.backends.cuda.transfers import upload
from gpudep.backends.host.candidate_graph import NO_EDGE, EdgeList, Scan
from gpudep.backends.types import Metric, has_wide_edges

_TILE, _TILE_THREADS = 64, 256  # As in length_tile.cuh.


class CompleteGraphs(NamedTuple):
    values: DeviceArray
    first_member: DeviceArray
    members: DeviceArray
    order: DeviceArray
    metric: int

    def select_graphs(self, graphs: slice) -> "CompleteGraphs":
        return self._replace(first_member=self.first_member[graphs.start : graphs.stop + 1])

    def compute_lengths(self) -> DeviceArray:
        """Return the upper halves of the keys, as uint32 (graphs, vertices, vertices)."""
        count, n = len(self.first_member) - 1, len(self.order)
        lengths = empty((count, n, n), np.uint32)
        arguments = self.values, self.first_member, self.members, self.order, n
        if self.metric == Metric.PRECOMPUTED:
            launch_threads("edge_lengths.from_distances", lengths.size, *arguments, count, lengths)
        else:
            tiles = count * ceil_div(n, _TILE) ** 2
            kernel = "edge_lengths.from_points"
            launch_kernel(kernel, tiles, _TILE_THREADS, *arguments, self.metric, lengths)
        return lengths

    def list_edges(self, scan: Scan, list_size: int) -> EdgeList:
        """Return device arrays (graphs, rows, `list_size`), padded with NO_EDGE and the pair -1."""
        count, row_count = scan.rows.shape
        n = len(self.order)
        vertices, bounds, bottlenecks, rows = map(upload, scan)
        keys = full((count, row_count, list_size), NO_EDGE, np.uint64)
        pairs = empty(keys.shape, np.int64)
        graph = n, has_wide_edges(n), vertices
        lists = rows, row_count, list_size
        blocks = count * ceil_div(row_count, _TILE)
        arguments = *self, *graph, bounds, bottlenecks, *lists, keys
        launch_kernel("edge_scan.list_keys", blocks, _TILE_THREADS, *arguments)
        launch_threads("edge_scan.decode_pairs", keys.size, keys, count, *graph, *lists, pairs)
        return EdgeList(keys, pairs)
