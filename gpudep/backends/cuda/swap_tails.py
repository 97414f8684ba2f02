"""Tempering of group labels: one warp for each run of a test."""

from typing import Any

import numpy as np

from gpudep.backends.cuda.between_squares import get_digits
from gpudep.backends.cuda.device import DeviceArray, compute_offsets, empty, split_chunks, zeros
from gpudep.backends.cuda.launch import THREADS, WARP, launch_kernel
from gpudep.backends.cuda.transfers import download, get_resident, upload
from gpudep.backends.host.swap_tails import index_terms, uses_gram_matrix
from gpudep.backends.types import EdgeStatisticSpec, Measurements, Sets, SwapChain
from gpudep.runtime.device_arrays import Array

_TILE = 8  # as in mean_tails.cu
_MAX_BLOCKS_PER_SET = 256


def estimate_edge_tails(
    edges: Array, spec: EdgeStatisticSpec, thresholds: np.ndarray, chain: SwapChain, key: int
) -> np.ndarray:
    n, group_count, capacity = len(chain.group_at), chain.design.n_groups, edges.shape[2]
    _, output_count, term_count = spec.weights.shape
    terms, *term_kinds = index_terms(spec, group_count)
    estimates = empty((len(edges), chain.run_count, 2), np.float64)
    particle_bytes = 5 * n + 16 * output_count + 4 * (term_count + group_count)
    graph_bytes = chain.run_count * WARP * particle_bytes + 2 * edges[:1].nbytes + 4 * n
    for chunk in split_chunks(len(edges), graph_bytes):
        graphs = upload(edges[chunk])
        adjacency = zeros((len(graphs), n + 1), np.int32), empty(graphs.shape, graphs.dtype)
        arguments = graphs, capacity, n, *adjacency
        launch_kernel(
            "edge_tails.list_neighbours", len(graphs), THREADS, *arguments, Point=edges.dtype
        )
        particle_count = len(graphs) * chain.run_count * WARP
        _launch_runs(
            "edge_tails.estimate_tails",
            *(chain, key, thresholds[chunk], estimates[chunk]),
            *(*adjacency, capacity, upload(terms), *term_kinds),
            *(upload(spec.centre[chunk]), upload(spec.weights[chunk])),
            *(output_count, term_count, spec.power),
            empty(particle_count * n, np.uint8),
            empty(particle_count * 2 * output_count, np.float64),
            empty(particle_count * (term_count + group_count), np.int32),
            Point=edges.dtype,
        )
    return download(estimates)


def estimate_mean_tails(
    measurements: Measurements, sets: Sets, thresholds: np.ndarray, chain: SwapChain, key: int
) -> np.ndarray:
    n, group_count = len(chain.group_at), chain.design.n_groups
    digits = get_digits(measurements)[0].view(np.int8)
    centre, weight = get_resident(measurements.centre), get_resident(measurements.weight)
    members, inverse_sizes = upload(sets.members), upload(1.0 / np.bincount(chain.group_at))
    sizes = np.diff(sets.offsets)
    is_gram = uses_gram_matrix.py_func(sizes, n)  # type: ignore[attr-defined]
    strides = np.where(is_gram, n + group_count, sizes)
    strides += -strides % _TILE
    estimates = empty((len(sizes), chain.run_count, 2), np.float64)
    lane_count = chain.run_count * WARP
    set_bytes = 8 * strides.max() * (n + group_count * (1 + lane_count)) + 4 * n * lane_count
    for chunk in split_chunks(len(sizes), set_bytes):
        column_count = int(strides[chunk].sum())
        layout = upload(is_gram[chunk]), upload(compute_offsets(strides[chunk]))
        features = zeros(column_count * (n + group_count), np.float64)
        blocks_per_set = min(_MAX_BLOCKS_PER_SET, 1 + n * int(strides.max()) // (8 * THREADS))
        launch_kernel(
            "mean_tails.fill_features",
            *((chunk.stop - chunk.start) * blocks_per_set, THREADS),
            *(digits, digits.shape[2], centre, weight, n, group_count),
            *(upload(sets.offsets[chunk.start : chunk.stop + 1]), members),
            *(*layout, blocks_per_set, features),
        )
        _launch_runs(
            "mean_tails.estimate_tails",
            *(chain, key, thresholds[chunk], estimates[chunk], features, *layout, inverse_sizes),
            empty(column_count * group_count * lane_count, np.float64),
        )
        del features  # The next chunk reuses its memory.
    return download(estimates)


def _launch_runs(
    name: str,
    chain: SwapChain,
    key: int,
    thresholds: np.ndarray,
    estimates: DeviceArray,
    *arguments: Any,
    **constants: Any,
) -> None:
    """Launch a kernel whose parameters start with the chain's, and end with `arguments`."""
    rows, bounds, group_count = chain.design
    stratum_bounds = bounds[::group_count]
    task_count = len(thresholds) * chain.run_count
    launch_kernel(
        *(name, task_count, WARP),
        *(get_resident(rows), upload(stratum_bounds), len(stratum_bounds) - 1),
        *map(get_resident, (chain.group_at, chain.swappable, chain.group_offsets)),
        *(len(chain.group_offsets) - 1, chain.step_count, chain.run_count, chain.min_pvalue),
        *(len(rows), group_count, key, upload(thresholds)),
        *(empty(task_count * WARP * len(rows), np.uint32), estimates, *arguments),
        **constants,
    )
