// Between-group sums of squares of permuted labels. A group's sum is the product of its indicator
// with the four base-256 digits of the values, which tensor cores compute exactly.

#include "tile_product.cuh"

constexpr int DIGITS = 4;

// `digits` is (variables, DIGITS, padded_rows), and zero in the padding.
extern "C" __global__ void split_digits(const i32* __restrict__ values, i64 n_variables, i64 n,
                                        i64 padded_rows, i8* digits) {
    i64 variable = thread_index() / padded_rows, row = thread_index() % padded_rows;
    if (variable >= n_variables) return;
    // The offset makes each byte a digit from -128 to 127.
    u32 bytes = (u32)(row < n ? values[variable * n + row] : 0) + 0x80808080u;
    for (int d = 0; d < DIGITS; d++)
        digits[(variable * DIGITS + d) * padded_rows + row] = (int)(bytes >> 8 * d & 255) - 128;
}

// `indicators` is (draws, groups - 1, padded_rows), and arrives as zeros.
extern "C" __global__ void mark_groups(const i32* __restrict__ order,
                                       const i32* __restrict__ group_of_position, i64 n_draws,
                                       i64 n, i32 groups, i64 padded_rows, i8* indicators) {
    i64 draw = thread_index() / n;
    if (draw >= n_draws) return;
    int group = group_of_position[thread_index() % n];
    if (group < groups - 1)
        indicators[(draw * (groups - 1) + group) * padded_rows + order[thread_index()]] = 1;
}

// A tile has `tile_variables` variables in `tile_draws` draws. `terms` is (variables, draws).
extern "C" __global__ void __launch_bounds__(TILE_THREADS, TILE_BLOCKS) compute_terms(
    const u32* __restrict__ digits, const i32* __restrict__ totals,
    const double* __restrict__ centre, const double* __restrict__ weight, i32 n_variables,
    const u32* __restrict__ indicators, i32 n_draws, i32 words,
    const double* __restrict__ inverse_sizes, i32 groups, i32 tile_variables, i32 tile_draws,
    double* terms, i64 tile_count, i32* buffer, i64 tile_size) {
    i32* tile = get_tile(buffer, tile_size);
    int across = (n_draws + tile_draws - 1) / tile_draws, pitch = tile_draws * (groups - 1);
    for (i64 index = blockIdx.x; index < tile_count; index += gridDim.x) {
        i64 top = index / across * tile_variables, side = index % across * tile_draws;
        int height = min((i64)tile_variables, n_variables - top);
        int width = min((i64)tile_draws, n_draws - side);
        multiply_tile<Element::INT8>({digits + top * DIGITS * words, words, height * DIGITS},
                                     {indicators + side * (groups - 1) * words, words, width * (groups - 1)},
                                     words, tile, pitch);
        for (int item = threadIdx.x; item < height * tile_draws; item += TILE_THREADS) {
            int row = item / tile_draws, column = item % tile_draws;
            if (column >= width) continue;
            const i32* products = tile + row * DIGITS * pitch + column * (groups - 1);
            i64 variable = top + row;
            u32 rest = totals[variable];
            double squares = 0;
            for (int g = 0; g < groups; g++) {
                u32 sum = g == groups - 1 ? rest : 0;  // Intermediate sums may wrap around.
                for (int d = 0; d < DIGITS && g < groups - 1; d++)
                    sum += (u32)products[d * pitch + g] << 8 * d;
                rest -= sum;
                double residual = (i32)sum - centre[variable * groups + g];
                squares += residual * residual * inverse_sizes[g];
            }
            terms[variable * n_draws + side + column] = weight[variable] * squares;
        }
    }
}

// A warp takes one set in 32 draws. Neighbouring warps take other sets, and so find the terms of
// shared variables in the cache.
extern "C" __global__ void add_terms(
    const double* __restrict__ terms, i64 n_draws, const i64* __restrict__ first_member,
    const i32* __restrict__ members, i64 n_sets, const double* __restrict__ thresholds,
    double* values, u64* exceedances) {
    i64 set = thread_index() / WARP % n_sets;
    i64 draw = thread_index() / WARP / n_sets * WARP + lane_index();
    double total = 0;
    if (draw < n_draws)
#pragma unroll 4
        for (i64 index = first_member[set]; index < first_member[set + 1]; index++)
            total += terms[members[index] * n_draws + draw];
    record_statistic(total, set, draw, n_draws, thresholds, values, exceedances);
}
