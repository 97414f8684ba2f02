// Counting rows into a table. Each of `segments` neighbouring blocks counts a subset of the rows.

#include "common.cuh"

// `get_cell(row)` is negative for a row that does not count.
template <typename GetCell>
__device__ inline void count_rows(i64 rows, GetCell get_cell, i32* table, i64 size, i32 segments,
                                  i32 shared_cells) {
    extern __shared__ i32 partial[];
    auto count_into = [&](i32* cells) {
        i64 first = (i64)(blockIdx.x % segments) * blockDim.x + threadIdx.x;
#pragma unroll 4
        for (i64 row = first; row < rows; row += (i64)segments * blockDim.x)
            if (i64 cell = get_cell(row); cell >= 0) atomicAdd(&cells[cell], 1);
    };
    if (size > shared_cells) return count_into(table);

    for (int cell = threadIdx.x; cell < size; cell += blockDim.x) partial[cell] = 0;
    __syncthreads();
    count_into(partial);
    __syncthreads();
    for (int cell = threadIdx.x; cell < size; cell += blockDim.x)
        if (partial[cell]) atomicAdd(&table[cell], partial[cell]);
}
