// Joint tables of several variables. A block counts one segment of the rows of one table.
// constant Code: i8 i32

#include "histogram.cuh"

// Return the row's cell, or -1 if one of the variables is missing.
__device__ inline i64 get_cell(const Code* row, i64 padded_rows, const i64* levels,
                               const i32* variables, int width) {
    i64 cell = 0;
    for (int axis = 0; axis < width; axis++) {
        int variable = variables[axis];
        if (variable < 0) continue;
        int code = row[variable * padded_rows];
        if (code < 0) return -1;
        cell = cell * levels[variable] + code;
    }
    return cell;
}

extern "C" __global__ void count_joint_tables(
    const Code* __restrict__ values, i64 padded_rows, const i64* __restrict__ levels,
    const i32* __restrict__ variables, i32 width, const i64* __restrict__ offsets, i32 segments,
    i32 shared_cells, i32* counts) {
    i64 test = blockIdx.x / segments, size = offsets[test + 1] - offsets[test];
    auto cell = [&](i64 row) {
        return get_cell(values + row, padded_rows, levels, variables + test * width, width);
    };
    count_rows(padded_rows, cell, counts + offsets[test], size, segments, shared_cells);
}
