// Contingency tables from codes. A block counts one segment of the rows of one pair.
// constant Left: i8 i32
// constant Right: i32 i8

#include "histogram.cuh"

// A job is the pair's two variables, its table's height and width, and where that table starts.
extern "C" __global__ void count_tables(
    const Left* __restrict__ left, const Right* __restrict__ right, const i32* __restrict__ strata,
    i64 padded_rows, i32 n_strata, const i64* __restrict__ jobs, i32 segments, i32 shared_cells,
    i32* counts) {
    const i64* job = jobs + 5 * (i64)(blockIdx.x / segments);
    const Left* x = left + job[0] * padded_rows;
    const Right* y = right + job[1] * padded_rows;
    i64 height = job[2], width = job[3], size = n_strata * height * width;
    auto cell = [&](i64 row) {
        int r = x[row], c = y[row], k = strata[row];
        return (r | c | k) < 0 ? -1 : (k * height + r) * width + c;
    };
    count_rows(padded_rows, cell, counts + job[4], size, segments, shared_cells);
}
