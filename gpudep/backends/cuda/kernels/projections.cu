// The operations of cpu/projections.py. `bases` is (tiles, rank, n, WARP): a lane is a draw.

#include "common.cuh"

constexpr int THREAD_VARIABLES = 8, THREAD_TILES = 4, THREAD_ROWS = 8;

extern "C" __global__ void permute_bases(
    const float* __restrict__ basis, i32 rank, i64 n, const float* __restrict__ covariates,
    i32 covariate_count, const i32* __restrict__ identity, const i32* __restrict__ order,
    i64 draw_count, float min_squares, float* bases) {
    i64 draw = thread_index();
    if (draw >= draw_count) return;
    float* entries = bases + draw / WARP * rank * n * WARP + lane_index();
    float squares = 0;
    for (int column = 0; column < rank; column++) {
        float* target = entries + column * n * WARP;
        for (i64 position = 0; position < n; position++)
            target[identity[position] * WARP] = basis[column * n + order[draw * n + position]];
        for (int index = 0; index < covariate_count; index++) {
            const float* covariate = covariates + index * n;
            float product = 0;
            for (i64 row = 0; row < n; row++)
                product = fmaf(target[row * WARP], covariate[row], product);
            for (i64 row = 0; row < n; row++)
                target[row * WARP] = fmaf(product, -covariate[row], target[row * WARP]);
        }
        for (i64 row = 0; row < n; row++)
            squares = fmaf(target[row * WARP], target[row * WARP], squares);
    }
    float scale = squares > min_squares ? sqrtf((float)rank / squares) : 0.0f;
    for (i64 index = 0; index < rank * n; index++) entries[index * WARP] *= scale;
}

// A thread keeps THREAD_VARIABLES × THREAD_TILES products in registers. `norms` is (variables, draws).
extern "C" __global__ void compute_norms(
    const float* __restrict__ values, const i64* __restrict__ variables, i64 variable_count,
    const float* __restrict__ bases, i64 tile_count, i32 rank, i32 n, float* norms) {
    i64 warp = thread_index() / WARP, tile_groups = (tile_count + THREAD_TILES - 1) / THREAD_TILES;
    i64 first = warp / tile_groups * THREAD_VARIABLES, first_tile = warp % tile_groups * THREAD_TILES;
    if (first >= variable_count) return;
    const float* rows[THREAD_VARIABLES];
    const float* entries[THREAD_TILES];
#pragma unroll
    for (int v = 0; v < THREAD_VARIABLES; v++)
        rows[v] = values + variables[min(first + v, variable_count - 1)] * n;
#pragma unroll
    for (int t = 0; t < THREAD_TILES; t++)
        entries[t] = bases + min(first_tile + t, tile_count - 1) * rank * n * WARP + lane_index();
    float squares[THREAD_VARIABLES][THREAD_TILES] = {};
    for (int column = 0; column < rank; column++) {
        float products[THREAD_VARIABLES][THREAD_TILES] = {};
        for (int row = 0; row < n; row++)
#pragma unroll
            for (int t = 0; t < THREAD_TILES; t++) {
                float entry = entries[t][(column * n + row) * WARP];
#pragma unroll
                for (int v = 0; v < THREAD_VARIABLES; v++)
                    products[v][t] = fmaf(entry, rows[v][row], products[v][t]);
            }
#pragma unroll
        for (int v = 0; v < THREAD_VARIABLES; v++)
#pragma unroll
            for (int t = 0; t < THREAD_TILES; t++)
                squares[v][t] = fmaf(products[v][t], products[v][t], squares[v][t]);
    }
#pragma unroll
    for (int v = 0; v < THREAD_VARIABLES; v++)
#pragma unroll
        for (int t = 0; t < THREAD_TILES; t++)
            if (first + v < variable_count && first_tile + t < tile_count)
                norms[((first + v) * tile_count + first_tile + t) * WARP + lane_index()] =
                    sqrtf(squares[v][t]);
}

// Fills `draw_count` columns of `sums` (sets, total_draws), from `first_draw` on.
extern "C" __global__ void add_norms(
    const float* __restrict__ norms, i64 draw_count, const i64* __restrict__ offsets,
    const i32* __restrict__ members, const bool* __restrict__ is_squared, i64 set_count,
    i64 first_draw, i64 total_draws, float* sums) {
    i64 set = thread_index() / draw_count, draw = thread_index() % draw_count;
    if (set >= set_count) return;
    float total = 0;
    for (i64 slot = offsets[set]; slot < offsets[set + 1]; slot++) {
        float norm = norms[members[slot] * draw_count + draw];
        total = is_squared[set] ? fmaf(norm, norm, total) : total + norm;
    }
    sums[set * total_draws + first_draw + draw] = total;
}

// Neighbouring warps take other graphs on the same tile, and find its entries in the cache.
extern "C" __global__ void sum_edge_products(
    const u16* __restrict__ edges, i64 graph_count, i64 capacity,
    const float* __restrict__ diagonal, const float* __restrict__ bases, i64 tile_count, i32 rank,
    i32 n, float* sums) {
    i64 warp = thread_index() / WARP, tile = warp / graph_count, graph = warp % graph_count;
    if (tile >= tile_count) return;
    const u16* rows = edges + graph * 2 * capacity;
    float total = 0;
    for (int column = 0; column < rank; column++) {
        const float* entries = bases + (tile * rank + column) * n * WARP + lane_index();
        for (i64 edge = 0; edge < capacity && rows[edge] != n; edge++)
            total = fmaf(entries[rows[edge] * WARP], entries[rows[capacity + edge] * WARP], total);
        for (int row = 0; row < n; row++)
            total = fmaf(entries[row * WARP] * entries[row * WARP], diagonal[graph * n + row], total);
    }
    sums[(graph * tile_count + tile) * WARP + lane_index()] = total;
}

// A thread takes one column and THREAD_ROWS rows of one set's matrix.
extern "C" __global__ void compute_distances(
    const float* __restrict__ values, i64 n, const i64* __restrict__ offsets,
    const i64* __restrict__ members, i64 set_count, const float* __restrict__ penalty,
    const double* __restrict__ coefficients, double* distances) {
    i64 row_groups = (n + THREAD_ROWS - 1) / THREAD_ROWS, column = thread_index() % n;
    i64 first = thread_index() / n % row_groups * THREAD_ROWS, set = thread_index() / n / row_groups;
    if (set >= set_count) return;
    float squares[THREAD_ROWS] = {};
    for (i64 slot = offsets[set]; slot < offsets[set + 1]; slot++) {
        const float* variable = values + members[slot] * n;
#pragma unroll
        for (int r = 0; r < THREAD_ROWS; r++) {
            float difference = variable[column] - variable[min(first + r, n - 1)];
            squares[r] = fmaf(difference, difference, squares[r]);
        }
    }
#pragma unroll
    for (int r = 0; r < THREAD_ROWS; r++)
        if (first + r < n)
            distances[(set * n + first + r) * n + column] =
                coefficients[2 * set] * squares[r] +
                coefficients[2 * set + 1] * penalty[(first + r) * n + column];
}
