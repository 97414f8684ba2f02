"""Edges counted by the groups of their endpoints."""

import numpy as np

from gpudep.backends.cuda.device import DeviceArray, empty, split_chunks, zeros
from gpudep.backends.cuda.launch import THREADS, WARP, ceil_div, launch_kernel, launch_threads
from gpudep.backends.cuda.permutations import CudaPermutations, StatisticOutput
from gpudep.backends.cuda.transfers import download, upload
from gpudep.backends.types import EdgeStatisticSpec
from gpudep.runtime.device_arrays import Array


def count_edges(
    edges: Array, groups: np.ndarray, labelling: np.ndarray, n_groups: int
) -> tuple[np.ndarray, np.ndarray]:
    n, capacity, labels = groups.shape[1], edges.shape[2], upload(groups)
    counts = zeros((len(edges), int(n_groups), int(n_groups)), np.int32)
    squares = zeros(len(edges), np.uint64)
    for chunk in split_chunks(len(edges), 4 * n + edges[:1].nbytes):
        count = chunk.stop - chunk.start
        launch_kernel(
            "edge_counts.count_edges",
            count,
            THREADS,
            *(upload(edges[chunk]), capacity, labels, upload(labelling[chunk], np.int64), n),
            *(n_groups, zeros((count, n), np.uint32), counts[chunk], squares[chunk]),
            Point=edges.dtype,
        )
    return download(counts), download(squares).astype(np.int64)


def compute_edge_statistics(
    edges: Array,
    spec: EdgeStatisticSpec,
    permutations: CudaPermutations,
    thresholds: Array | None = None,
) -> DeviceArray:
    n_draws, n = permutations.order.shape
    capacity, words = edges.shape[2], permutations.slices.shape[2]
    _, n_terms, n_counts = spec.weights.shape
    group_pairs = upload(spec.group_pairs)
    output = StatisticOutput.allocate(len(edges), n_draws, thresholds)
    graph_bytes = edges[:1].nbytes + n_counts * (128 * words + 8 * n_terms)
    for chunk in split_chunks(len(edges), graph_bytes):
        count = chunk.stop - chunk.start
        counts = empty((count, n_counts, 32 * words), np.int32)
        launch_threads(
            "edge_counts.count_bitsliced",
            count * n_counts * ceil_div(words, WARP) * WARP,
            *(upload(edges[chunk]).reshape(-1).view(np.uint64), count, capacity),
            *(group_pairs, n_counts, permutations.slices, n, words, counts),
            Point=edges.dtype,
        )
        launch_threads(
            "edge_counts.combine_counts",
            count * 32 * words,
            *(counts, *counts.shape, upload(spec.centre[chunk]), upload(spec.weights[chunk])),
            *(n_terms, spec.power, n_draws, *output.select_tests(chunk)),
            Point=edges.dtype,
        )
        del counts  # The next chunk reuses its memory.
    return output.result
