// Tempering of between-group sums of squares, rounded as in cpu/mean_tails.py.

#include "swaps.cuh"

constexpr int DIGITS = 4;     // as in between_squares.cu
constexpr int SUM_WIDTH = 4;  // as in host/swap_tails.py
constexpr int TILE = 8;       // features whose loads overlap; strides are multiples of it

// `blocks_per_set` blocks fill the features of a set, (n + groups, stride), which start as zeros.
extern "C" __global__ void fill_features(
    const i8* __restrict__ digits, i64 padded_rows, const double* __restrict__ centre,
    const double* __restrict__ weight, i64 n, i32 group_count, const i64* __restrict__ first_member,
    const i64* __restrict__ members, const bool* __restrict__ is_gram,
    const i64* __restrict__ first_column, i32 blocks_per_set, double* features) {
    i64 set = blockIdx.x / blocks_per_set, point_count = n + group_count;
    i64 stride = first_column[set + 1] - first_column[set];
    i64 member_count = first_member[set + 1] - first_member[set];
    members += first_member[set], features += first_column[set] * point_count;
    auto get_coordinate = [&](i64 variable, i64 point) {
        if (point >= n) return -centre[variable * group_count + point - n] * sqrt(weight[variable]);
        i64 value = 0;
        for (int digit = DIGITS - 1; digit >= 0; digit--)
            value = 256 * value + digits[(variable * DIGITS + digit) * padded_rows + point];
        return (i32)value * sqrt(weight[variable]);
    };
    i64 width = is_gram[set] ? point_count : member_count;
    i64 index = blockIdx.x % blocks_per_set * blockDim.x + threadIdx.x;
    for (; index < point_count * width; index += blocks_per_set * blockDim.x) {
        i64 point = index / width, column = index % width;
        double feature = is_gram[set] ? 0.0 : get_coordinate(members[column], point);
        for (i64 axis = 0; is_gram[set] && axis < member_count; axis++) {
            i64 variable = members[axis];
            feature = fma(get_coordinate(variable, column), get_coordinate(variable, point), feature);
        }
        features[point * stride + column] = feature;
    }
}

struct MeanParticle {
    const double *features, *inverse_sizes;
    i64 stride;
    bool is_gram;
    LaneArray<double> sums;  // (groups, stride)

    // Sets the sums, and returns the statistic.
    __device__ double initialize(const SwapChain& chain, i64 n, int group_count) const {
        for (i64 index = 0; index < group_count * stride; index++)
            sums[index] = features[n * stride + index];
        for (i64 position = 0; position < n; position++) {
            i64 offset = chain.group_at[position] * stride, row = chain.order[position];
#pragma unroll 4
            for (i64 column = 0; column < stride; column++)
                sums[offset + column] += features[row * stride + column];
        }
        double statistic = 0;
        for (int group = 0; group < group_count; group++) {
            if (is_gram) statistic += sums[group * stride + n + group] * inverse_sizes[group];
            for (i64 index = group * stride; !is_gram && index < (group + 1) * stride; index++)
                statistic += sums[index] * sums[index] * inverse_sizes[group];
        }
        for (i64 position = 0; is_gram && position < n; position++) {
            int group = chain.group_at[position];
            statistic += sums[group * stride + chain.order[position]] * inverse_sizes[group];
        }
        return statistic;
    }

    __device__ double compute_delta(const Swap& swap) const {
        i64 a = swap.first_row, b = swap.second_row;
        i64 first_sum = swap.first_group * stride, second_sum = swap.second_group * stride;
        const double *first = features + a * stride, *second = features + b * stride;
        double first_weight = inverse_sizes[swap.first_group];
        double second_weight = inverse_sizes[swap.second_group];
        if (is_gram) {
            double distance = first[a] + second[b] - 2 * first[b];
            return (distance + 2 * (sums[first_sum + b] - sums[first_sum + a])) * first_weight +
                   (distance + 2 * (sums[second_sum + a] - sums[second_sum + b])) * second_weight;
        }
        double half_deltas[SUM_WIDTH] = {}, half_delta = 0;
        for (i64 start = 0; start < stride; start += TILE) {
#pragma unroll
            for (int lane = 0; lane < TILE; lane++) {
                i64 column = start + lane;
                double change = second[column] - first[column];
                double slope = change * (0.5 * (first_weight + second_weight));
                slope = fma(sums[first_sum + column], first_weight, slope);
                slope = fma(sums[second_sum + column], -second_weight, slope);
                half_deltas[lane % SUM_WIDTH] = fma(change, slope, half_deltas[lane % SUM_WIDTH]);
            }
        }
#pragma unroll
        for (int lane = 0; lane < SUM_WIDTH; lane++) half_delta += half_deltas[lane];
        return 2 * half_delta;
    }

    __device__ void apply(const Swap& swap) const {
        const double* first = features + swap.first_row * stride;
        const double* second = features + swap.second_row * stride;
        i64 first_sum = swap.first_group * stride, second_sum = swap.second_group * stride;
        for (i64 start = 0; start < stride; start += TILE) {
            double gaining[TILE], losing[TILE];
#pragma unroll
            for (int lane = 0; lane < TILE; lane++) {
                double change = second[start + lane] - first[start + lane];
                gaining[lane] = sums[first_sum + start + lane] + change;
                losing[lane] = sums[second_sum + start + lane] - change;
            }
#pragma unroll
            for (int lane = 0; lane < TILE; lane++) {
                sums[first_sum + start + lane] = gaining[lane];
                sums[second_sum + start + lane] = losing[lane];
            }
        }
    }
};

// One warp, which is one block, per run of a set.
extern "C" __global__ void estimate_tails(
    const i32* __restrict__ rows, const i64* __restrict__ stratum_bounds, i32 stratum_count,
    const u8* __restrict__ group_at, const u32* __restrict__ swappable,
    const i64* __restrict__ group_offsets, i32 turn_count, i32 step_count, i32 run_count,
    double min_pvalue, i64 n, i32 group_count, u64 key, const double* __restrict__ thresholds,
    u32* orders, double* estimates, const double* __restrict__ features,
    const bool* __restrict__ is_gram, const i64* __restrict__ first_column,
    const double* __restrict__ inverse_sizes, double* sums) {
    i64 task = blockIdx.x, set = blockIdx.x / run_count, run = blockIdx.x % run_count;
    i64 stride = first_column[set + 1] - first_column[set];
    SwapChain chain{group_at, swappable, group_offsets, turn_count, orders + task * WARP * n};
    MeanParticle particle{
        features + first_column[set] * (n + group_count), inverse_sizes, stride, is_gram[set],
        sums + (first_column[set] * run_count + run * stride) * group_count * WARP};

    Tempering tempering(derive_stream(key, run));
    chain.draw_null_order(tempering.stream, rows, stratum_bounds, stratum_count);
    tempering.start(particle.initialize(chain, n, group_count), thresholds[set], 0, 1, min_pvalue);
    while (tempering.advance()) {
        chain.order.copy_from_lane(tempering.ancestor, n);
        particle.sums.copy_from_lane(tempering.ancestor, group_count * stride);
        for (int step = 0; step < step_count; step++) {
            Swap swap = chain.propose(tempering.stream);
            double proposed = tempering.statistic + particle.compute_delta(swap);
            if (tempering.accept(proposed)) chain.apply(swap), particle.apply(swap);
        }
    }
    tempering.write_estimate(estimates + 2 * task);
}
