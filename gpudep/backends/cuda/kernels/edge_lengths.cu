// The lengths of all edges, for each set of variables.

#include "length_tile.cuh"

extern "C" __global__ void __launch_bounds__(DIM * DIM, 2)
from_points(const double* __restrict__ values, const i64* __restrict__ first_member,
            const i64* __restrict__ members, const i32* __restrict__ order, i32 n, i32 metric,
            u32* lengths) {
    u32 tiles = (n + TILE - 1) / TILE;
    i64 set = blockIdx.x / tiles / tiles, first = first_member[set];
    int top = blockIdx.x / tiles % tiles * TILE, left = blockIdx.x % tiles * TILE;
    if (left < top) return;
    int slot = get_tile_slot();
    int point = order[min(slot < TILE ? top + slot : left + slot - TILE, n - 1)];
    u32* output = lengths + set * n * n;
    auto store = [&](int row, int column, u32 length) {
        i64 a = top + row, b = left + column;
        if (a >= n || b >= n) return;
        output[a * n + b] = length;
        if (left > top) output[b * n + a] = length;
    };
    compute_tile(values, members + first, first_member[set + 1] - first, n, point, metric, store);
}

extern "C" __global__ void from_distances(
    const double* __restrict__ values, const i64* __restrict__ first_member,
    const i64* __restrict__ members, const i32* __restrict__ order, i32 n, i64 n_sets,
    u32* lengths) {
    i64 index = thread_index(), set = index / n / n;
    if (set >= n_sets) return;
    members += first_member[set];
    lengths[index] = load_length(values, members, order, n, index / n % n, index % n);
}
