// The products of host/sorted_distances.py and host/point_distances.py, rounded in the same order.

#include "common.cuh"

constexpr int SIMD_WIDTH = 8;

struct CompensatedSum {
    double total = 0, error = 0;

    __device__ void add(double term) {
        double sum = total + term, rounded_term = sum - total;
        error += (total - (sum - rounded_term)) + (term - rounded_term);
        total = sum;
    }
    __device__ double value() const { return total + error; }
};

// One thread per stratum and draw. Its Fenwick trees are columns of `counts` and `totals`, which
// are (rows, draws) and initially zero, so that a warp shares cache lines near the root.
extern "C" __global__ void compute_sorted_products(
    const i64* __restrict__ bounds, i64 n_strata, const i32* __restrict__ rows,
    const i64* __restrict__ fixed_values, const double* __restrict__ offsets,
    const i64* __restrict__ permuted_values, const double* __restrict__ sums,
    const i32* __restrict__ order, i64 n_draws, i64 n, i32* __restrict__ counts,
    i64* __restrict__ totals, double* __restrict__ products) {
    i64 draw = thread_index() % n_draws, stratum = thread_index() / n_draws;
    if (stratum >= n_strata) return;
    i64 start = bounds[stratum], stop = bounds[stratum + 1], prefix_sum = 0;
    u32 size = stop - start;
    CompensatedSum product;
    for (i64 i = start; i < stop; i++) {
        i32 index = order[draw * n + rows[i]];
        i64 y = permuted_values[index], count = 0, below = 0;
        for (u32 node = index - start; node; node &= node - 1) {
            i64 offset = (start + node - 1) * n_draws + draw;
            count += counts[offset], below += totals[offset];
        }
        for (u32 node = index - start + 1; node < size; node += node & (0u - node)) {
            i64 offset = (start + node - 1) * n_draws + draw;
            counts[offset]++, totals[offset] += y;
        }
        double x = fixed_values[i];
        double distance_sum =
            (double)y * (double)(2 * count - (i - start)) + (double)(prefix_sum - 2 * below);
        prefix_sum += y;
        product.add(2 * x * distance_sum - (x + offsets[i]) * sums[index]);
    }
    products[draw * n_strata + stratum] = 2 * product.value();
}

// The centred distances within one stratum.
struct PointDistances {
    const double *coordinates, *offsets, *table;
    i64 dimensions, n, start, size;
    bool unbiased;

    // The threads of a warp share `row`, so they read one line of the table.
    __device__ double operator()(i64 row, i64 column) const {
        if (table) return table[(row - start) * size + column - start];
        if (unbiased && row == column) return 0;
        double squares = 0;
#pragma unroll 1  // The callers are unrolled already, and more would spill registers.
        for (i64 axis = 0; axis < dimensions; axis++) {
            double delta = coordinates[axis * n + row] - coordinates[axis * n + column];
            squares += delta * delta;
        }
        return sqrt(squares) - (offsets[row] + offsets[column]);
    }
};

// One thread per row and draw. A table may be null.
extern "C" __global__ void compute_row_products(
    const i64* __restrict__ bounds, const i32* __restrict__ strata,
    const i64* __restrict__ row_starts, bool unbiased, const double* __restrict__ fixed_coordinates,
    i64 fixed_dimensions, const double* __restrict__ fixed_offsets,
    const double* __restrict__ fixed_table, const double* __restrict__ permuted_coordinates,
    i64 permuted_dimensions, const double* __restrict__ permuted_offsets,
    const double* __restrict__ permuted_table, const i32* __restrict__ order, i64 n_draws, i64 n,
    double* __restrict__ rows) {
    i64 draw = thread_index() / n, i = thread_index() % n;
    if (draw >= n_draws) return;
    i64 start = bounds[strata[i]], size = bounds[strata[i] + 1] - start;
    auto get_block = [&](const double* table) { return table ? table + row_starts[start] : table; };
    PointDistances fixed{fixed_coordinates, fixed_offsets, get_block(fixed_table), fixed_dimensions,
                         n, start, size, unbiased};
    PointDistances permuted{permuted_coordinates, permuted_offsets, get_block(permuted_table),
                            permuted_dimensions, n, start, size, unbiased};
    const i32* permutation = order + draw * n;
    auto term = [&](i64 j) { return fixed(j, i) * permuted(permutation[j], permutation[i]); };

    double lanes[SIMD_WIDTH] = {}, total = 0;
    i64 j = start;
    for (; j + SIMD_WIDTH <= i; j += SIMD_WIDTH) {
#pragma unroll
        for (int lane = 0; lane < SIMD_WIDTH; lane++) lanes[lane] += term(j + lane);
    }
#pragma unroll
    for (int lane = 0; lane < SIMD_WIDTH; lane++) total += lanes[lane];
    for (; j < i; j++) total += term(j);
    rows[draw * n + i] = 2 * total + term(i);
}

extern "C" __global__ void sum_strata(const double* __restrict__ rows, i64 n_draws, i64 n,
                                      const i64* __restrict__ bounds, i64 n_strata,
                                      double* __restrict__ products) {
    i64 draw = thread_index() / n_strata, stratum = thread_index() % n_strata;
    if (draw >= n_draws) return;
    CompensatedSum product;
    for (i64 i = bounds[stratum]; i < bounds[stratum + 1]; i++) product.add(rows[draw * n + i]);
    products[draw * n_strata + stratum] = product.value();
}
