// The statistics of dense tables, one thread per table.
// constant Count: i32 i64 double

#include "discrepancy.cuh"

// A count that is negative, fractional or too large becomes one that puts its table over the limit.
__device__ inline u32 check_count(Count count, i32 limit) {
    return count >= 0 && count <= limit && (Count)(i32)count == count ? (u32)count : limit + 1u;
}

__device__ inline double finish(const Statistic& statistic, i32 limit) {
    return statistic.observations > limit ? __longlong_as_double(0x7FF8ll << 48)
                                         : statistic.finish();
}

// Each warp copies its 32 tables to shared memory with coalesced loads. A table and its totals take
// `pitch` words, which is odd so that the lanes use different banks.
extern "C" __global__ void evaluate_small(const Count* __restrict__ tables, i64 n_tables,
                                          i32 n_strata, i32 height, i32 width, i32 pitch,
                                          i32 formula, i32 limit, double* values) {
    extern __shared__ u32 tiles[];
    int lane = lane_index(), size = height * width;
    i64 first = thread_index() - lane;
    int n_active = min((i64)WARP, n_tables - first);
    u32 *tile = tiles + (threadIdx.x - lane) * pitch, *cells = tile + lane * pitch;
    int table_step = WARP / size, cell_step = WARP % size;
    Statistic statistic(formula);
    for (int k = 0; k < n_strata; k++) {
        int table = lane / size, cell = lane % size;
#pragma unroll 4
        for (int index = lane; index < n_active * size; index += WARP) {
            Count count = tables[((first + table) * n_strata + k) * size + cell];
            tile[table * pitch + cell] = check_count(count, limit);
            table += table_step, cell += cell_step;
            if (cell >= size) table++, cell -= size;
        }
        __syncwarp();
        auto get_cell = [&](int r, int c) { return cells[r * width + c]; };
        if (lane < n_active) statistic.add_stratum(get_cell, height, width, cells + size);
        __syncwarp();
    }
    if (lane < n_active) values[first + lane] = finish(statistic, limit);
}

extern "C" __global__ void evaluate_large(const Count* __restrict__ tables, i64 n_tables,
                                          i32 n_strata, i32 height, i32 width, u32* totals,
                                          i32 formula, i32 limit, double* values) {
    i64 table = thread_index();
    if (table >= n_tables) return;
    Statistic statistic(formula);
    for (int k = 0; k < n_strata; k++) {
        const Count* cells = tables + (table * n_strata + k) * height * width;
        auto get_cell = [&](int r, int c) { return check_count(cells[(i64)r * width + c], limit); };
        statistic.add_stratum(get_cell, height, width, totals + table * (height + width));
    }
    values[table] = finish(statistic, limit);
}
