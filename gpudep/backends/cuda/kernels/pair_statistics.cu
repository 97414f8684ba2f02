// The statistics of pairs of variables, from the overlaps of their planes.

#include "discrepancy.cuh"
#include "tile_product.cuh"

constexpr int MAX_LEVELS = 32;

// A pair's table in one stratum. A complete variable's last level has no plane, and its cells
// follow from the other variable's totals.
struct PairTable {
    const i32 *overlaps, *row_totals, *column_totals;
    int row_step, total_step, row_planes, column_planes, size;

    __device__ int get_column_cell(int r, int c) const {
        if (r < row_planes) return overlaps[r * row_step + c];
        int rest = column_totals[c * total_step];
        for (r = 0; r < row_planes; r++) rest -= overlaps[r * row_step + c];
        return rest;
    }

    __device__ int get_row_total(int r) const {
        if (r < row_planes) return row_totals[r * total_step];
        int rest = size;
        for (r = 0; r < row_planes; r++) rest -= row_totals[r * total_step];
        return rest;
    }

    __device__ int operator()(int r, int c) const {
        if (c < column_planes) return get_column_cell(r, c);
        int rest = get_row_total(r);
        for (c = 0; c < column_planes; c++) rest -= get_column_cell(r, c);
        return rest;
    }
};

// A tile has the planes of some row variables against those of some column variables. Between
// strata, `partial` holds its pairs' pooled values and observation counts.
extern "C" __global__ void __launch_bounds__(TILE_THREADS, TILE_BLOCKS) compute_statistics(
    const u32* __restrict__ bits, const i32* __restrict__ totals,
    const i64* __restrict__ first_plane, const i64* __restrict__ levels,
    const i64* __restrict__ first_word, const i64* __restrict__ bounds, i32 n_strata, i32 formula,
    const i64* __restrict__ first_row, const i64* __restrict__ first_column, i32 across, i32 pitch,
    double* partial, i64 partial_size, i64 height, i64 width, double* values, i64 tile_count,
    i32* buffer, i64 tile_size) {
    i32* tile = get_tile(buffer, tile_size);
    int words = first_word[n_strata];
    u32 margins[2 * MAX_LEVELS];
    for (i64 index = blockIdx.x; index < tile_count; index += gridDim.x) {
        int top = first_row[index / across], bottom = first_row[index / across + 1];
        int side = first_column[index % across], end = first_column[index % across + 1];
        if (end <= top) continue;
        for (int k = 0; k < n_strata; k++) {
            auto get_planes = [&](int first, int stop) {
                return Operand{bits + first_plane[first] * words + first_word[k], words,
                               (int)(first_plane[stop] - first_plane[first])};
            };
            multiply_tile<Element::BIT>(get_planes(top, bottom), get_planes(side, end),
                                        first_word[k + 1] - first_word[k], tile, pitch);

            for (int pair = threadIdx.x; pair < (bottom - top) * (end - side); pair += TILE_THREADS) {
                int i = top + pair / (end - side), j = side + pair % (end - side);
                if (j < i) continue;
                i64 row = first_plane[i], column = first_plane[j];
                PairTable table{tile + (row - first_plane[top]) * pitch + column - first_plane[side],
                                totals + row * n_strata + k, totals + column * n_strata + k, pitch,
                                n_strata, (int)(first_plane[i + 1] - row),
                                (int)(first_plane[j + 1] - column), (int)(bounds[k + 1] - bounds[k])};
                double* state = partial + blockIdx.x * partial_size + 2 * pair;
                Statistic statistic(formula);
                if (k) statistic.value = state[0], statistic.observations = state[1];
                statistic.add_stratum(table, levels[i], levels[j], margins);
                if (k < n_strata - 1) {
                    state[0] = statistic.value, state[1] = statistic.observations;
                    continue;
                }
                values[i * width + j] = statistic.finish();
                if (j < height) values[j * width + i] = statistic.finish();
            }
        }
    }
}
