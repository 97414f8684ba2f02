// The swaps of cpu/pairings.py, rounded in the same order. A warp shares each pass over a stratum.

#include "random_stream.cuh"

struct RowSwap {
    const u32* order;
    i64 start, stop, i, j;

    // The sum of `term` over the stratum's rows, with `initial` added before the last partial warp.
    template <typename Term>
    __device__ double sum_rows(double initial, Term term) const {
        i64 warp_stop = stop - (stop - start) % WARP;
        double total = 0;
#pragma unroll 4
        for (i64 k = start + lane_index(); k < warp_stop; k += WARP) total += term(k);
        total = warp_sum(total) + initial;
#pragma unroll 4
        for (i64 k = warp_stop; k < stop; k++) total += term(k);
        return total;
    }
};

struct VectorPairs {
    int term_count;
    const double *coefficients, *values, *offsets, *permuted_values, *sums;

    __device__ double compute_delta(const RowSwap& swap, i64 n) const {
        u32 p = swap.order[swap.i], q = swap.order[swap.j];
        double delta = (offsets[swap.i] - offsets[swap.j]) * (sums[p] - sums[q]);
        for (int term = 0; term < term_count; term++) {
            const double* x = values + term * n;
            double xi = x[swap.i], xj = x[swap.j], yi = permuted_values[p], yj = permuted_values[q];
            double total = swap.sum_rows(2 * fabs(xi - xj) * fabs(yi - yj), [&](i64 k) {
                double y = permuted_values[swap.order[k]];
                return (fabs(x[k] - xi) - fabs(x[k] - xj)) * (fabs(y - yj) - fabs(y - yi));
            });
            delta += coefficients[term] * total;
        }
        return 2 * delta;
    }
};

struct MatrixPairs {
    const i64* row_starts;
    const double *table, *permuted_table;

    __device__ double compute_delta(const RowSwap& swap) const {
        i64 start = swap.start, i = swap.i - start, j = swap.j - start;
        i64 p = swap.order[swap.i] - start, q = swap.order[swap.j] - start;
        const i64* starts = row_starts + start;
        const double *fixed_i = table + starts[i], *fixed_j = table + starts[j];
        const double *permuted_i = permuted_table + starts[p];
        const double *permuted_j = permuted_table + starts[q];
        double delta = swap.sum_rows(0.0, [&](i64 k) {
            i64 column = k - start, partner = swap.order[k] - start;
            return (fixed_i[column] - fixed_j[column]) * (permuted_j[partner] - permuted_i[partner]);
        });
        double fixed_cross = fixed_i[i] + fixed_j[j] - 2 * fixed_i[j];
        return 2 * delta + fixed_cross * (permuted_i[p] + permuted_j[q] - 2 * permuted_i[q]);
    }
};

// One warp, which is one block, per particle. The arrays of the other kind of pairs are null.
extern "C" __global__ void move_particles(
    const i64* __restrict__ bounds, const i64* __restrict__ cells,
    const i64* __restrict__ swappable, const double* __restrict__ weight, i64 swappable_count,
    i64 step_count, bool root, i32 term_count, const double* __restrict__ coefficients,
    const double* __restrict__ values, const double* __restrict__ offsets,
    const double* __restrict__ permuted_values, const double* __restrict__ sums,
    const i64* __restrict__ row_starts, const double* __restrict__ table,
    const double* __restrict__ permuted_table, double level, u64 key, i64 n, i64 stratum_count,
    u32* orders, double* products) {
    VectorPairs vectors{term_count, coefficients, values, offsets, permuted_values, sums};
    MatrixPairs matrices{row_starts, table, permuted_table};
    auto weight_product = [&](i64 stratum, double product) {
        return weight[stratum] * (root ? sqrt(fmax(product, 0.0)) : product);
    };
    u64 state = derive_stream(key, blockIdx.x);
    u32* order = orders + blockIdx.x * n;
    products += blockIdx.x * stratum_count;
    double value = 0;
    for (i64 stratum = 0; stratum < stratum_count; stratum++)
        value += weight_product(stratum, products[stratum]);
    for (i64 step = 0; step < step_count; step++) {
        const i64* entry = swappable + 3 * draw_below(state, swappable_count);
        i64 i = entry[0], cell = entry[1], stratum = entry[2];
        i64 j = cells[cell] + draw_below(state, cells[cell + 1] - cells[cell]);
        RowSwap swap{order, bounds[stratum], bounds[stratum + 1], i, j};
        double before = products[stratum];
        double after = before + (table ? matrices.compute_delta(swap) : vectors.compute_delta(swap, n));
        double proposed = value + weight_product(stratum, after) - weight_product(stratum, before);
        if (!(proposed > level)) continue;
        value = proposed;
        __syncwarp();
        if (lane_index() == 0) {
            u32 partner = order[i];
            order[i] = order[j], order[j] = partner, products[stratum] = after;
        }
        __syncwarp();
    }
}
