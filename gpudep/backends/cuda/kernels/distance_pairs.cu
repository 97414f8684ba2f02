// The statistics of cpu/distance_pairs.py, rounded in the same order.

#include "random_stream.cuh"

// One thread per group and draw. The scratch arrays and `coefficients` are (groups, rows, draws),
// so that a warp writes adjacent elements. The Fenwick trees `counts` and `totals` are initially 0.
extern "C" __global__ void fill_coefficients(
    const i64* __restrict__ all_bounds, i64 stratum_count, i64 row_count,
    const i64* __restrict__ values, const double* __restrict__ sums,
    const double* __restrict__ offsets, const u64* __restrict__ keys,
    const i64* __restrict__ variables, i64 group_count, i64 first_draw, i64 draw_count,
    i32* __restrict__ ranks, i32* __restrict__ counts, i64* __restrict__ totals,
    double* __restrict__ coefficients) {
    i64 group = thread_index() / draw_count, draw = thread_index() % draw_count;
    if (group >= group_count) return;
    i64 y = variables[group];
    const i64* bounds = all_bounds + y * (stratum_count + 1);
    u64 state = derive_stream(keys[y], first_draw + draw);
    for (i64 stratum = 0; stratum < stratum_count; stratum++) {
        i64 size = bounds[stratum + 1] - bounds[stratum], start = y * row_count + bounds[stratum];
        i64 origin = (group * row_count + bounds[stratum]) * draw_count + draw, prefix_sum = 0;
        double offset_balance = 0;
        for (i64 k = 0; k < size; k++) {
            ranks[origin + k * draw_count] = k;
            offset_balance -= offsets[start + k];
        }
        for (i64 k = 0; k < size; k++) {
            i64 chosen = origin + (k + (i64)draw_below(state, size - k)) * draw_count;
            u32 rank = ranks[chosen];
            ranks[chosen] = ranks[origin + k * draw_count];
            i64 value = values[start + rank], count = 0, below = 0;
            for (u32 node = rank; node; node &= node - 1) {
                i64 offset = origin + (node - 1) * draw_count;
                count += counts[offset], below += totals[offset];
            }
            for (u32 node = rank + 1; node < size; node += node & (0u - node)) {
                i64 offset = origin + (node - 1) * draw_count;
                counts[offset]++, totals[offset] += value;
            }
            double distance_sum =
                (double)value * (double)(2 * count - k) + (double)(prefix_sum - 2 * below);
            prefix_sum += value;
            offset_balance += 2 * offsets[start + rank];
            double centring = offsets[start + rank] * (double)(2 * k - size) + offset_balance;
            coefficients[origin + k * draw_count] =
                2 * (2 * distance_sum - sums[start + rank] - centring);
        }
    }
}

// One warp per test and 32 draws. Consecutive warps have consecutive tests, which usually share
// their coefficients, so those stay in the cache.
extern "C" __global__ void pool_products(
    const i64* __restrict__ all_bounds, i64 stratum_count, i64 row_count,
    const double* __restrict__ floats, const i64* __restrict__ fixed,
    const i64* __restrict__ groups, i64 first_group, const double* __restrict__ weight, bool root,
    i64 test_count, const double* __restrict__ coefficients, i64 draw_count,
    const double* thresholds, double* values, u64* exceedances) {
    i64 test = thread_index() / WARP % test_count;
    i64 first_draw = thread_index() / WARP / test_count * WARP, draw = first_draw + lane_index();
    if (first_draw >= draw_count) return;
    const i64* bounds = all_bounds + fixed[test] * (stratum_count + 1);
    const double* x = floats + fixed[test] * row_count;
    const double* column = coefficients + (groups[test] - first_group) * row_count * draw_count +
                           min(draw, draw_count - 1);
    double pooled = 0;
    for (i64 stratum = 0; stratum < stratum_count; stratum++) {
        double product = 0;
        for (i64 i = bounds[stratum]; i < bounds[stratum + 1]; i++)
            product = fma(column[i * draw_count], x[i], product);
        if (root) product = sqrt(product > 0 ? product : 0.0);
        pooled += product * weight[test * stratum_count + stratum];
    }
    record_statistic(pooled, test, draw, draw_count, thresholds, values, exceedances);
}
