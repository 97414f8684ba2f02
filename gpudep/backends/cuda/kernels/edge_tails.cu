// Tempering of edge-count statistics, rounded as in cpu/edge_tails.py.
// constant Point: u16 u32

#include "swaps.cuh"

enum Power;

// One block per graph. `offsets` is (graphs, n + 1) and initially zero. The order of a row's
// neighbours is arbitrary, since they are only counted.
extern "C" __global__ void list_neighbours(const Point* __restrict__ edges, i64 capacity, i64 n,
                                           i32* offsets, Point* neighbours) {
    edges += blockIdx.x * 2 * capacity, neighbours += blockIdx.x * 2 * capacity;
    offsets += blockIdx.x * (n + 1);
    for (i64 index = threadIdx.x; index < 2 * capacity; index += blockDim.x)
        if (edges[index] < n) atomicAdd(&offsets[edges[index]], 1);
    __syncthreads();
    if (threadIdx.x == 0)
        for (i64 row = 1, total = offsets[0]; row <= n; row++) offsets[row] = total += offsets[row];
    __syncthreads();
    for (i64 index = threadIdx.x; index < 2 * capacity; index += blockDim.x) {
        if (edges[index] >= n) continue;
        Point neighbour = edges[index < capacity ? index + capacity : index - capacity];
        neighbours[atomicAdd(&offsets[edges[index]], -1) - 1] = neighbour;
    }
}

struct EdgeParticle {
    const i32* offsets;
    const Point* neighbours;
    const i32* terms;
    const double *centre, *weights;
    int group_count, term_count, output_count, power;
    bool counts_degrees, joins_groups;
    LaneArray<u8> labels;
    LaneArray<double> outputs, proposed;
    LaneArray<i32> counts;  // scratch, for each term or each group

    __device__ int get_degree(u32 row) const { return offsets[row + 1] - offsets[row]; }

    __device__ double get_weight(int group, int other_group, int output) const {
        int term = terms[group * group_count + other_group];
        return term < 0 ? 0.0 : weights[output * term_count + term];
    }

    __device__ double apply_power(double value) const {
        return power == SQUARED ? value * value : power == ABSOLUTE ? fabs(value) : value;
    }

    // Sets the outputs from the labels, and returns the statistic.
    __device__ double initialize(u32 n) const {
        for (int term = 0; term < term_count; term++) counts[term] = 0;
        for (u32 row = 0; row < n; row++)
            for (int entry = offsets[row]; entry < offsets[row + 1]; entry++) {
                u32 other = counts_degrees ? row : neighbours[entry];
                int term = terms[labels[row] * group_count + labels[other]];
                if (term >= 0 && other <= row) counts[term]++;
            }
        double value = 0;
        for (int output = 0; output < output_count; output++) {
            double total = 0;
            for (int term = 0; term < term_count; term++)
                total += (counts[term] - centre[term]) * weights[output * term_count + term];
            value += apply_power(outputs[output] = total);
        }
        return value;
    }

    // Adds `sign` for each neighbour of `row`, except `excluded`, to the count of its group.
    __device__ void count_neighbours(u32 row, u32 excluded, int sign, const Swap& swap, int& first,
                                     int& second) const {
#pragma unroll 4
        for (int entry = offsets[row]; entry < offsets[row + 1]; entry++) {
            u32 neighbour = neighbours[entry];
            int group = labels[neighbour], step = neighbour == excluded ? 0 : sign;
            first += group == swap.first_group ? step : 0;
            second -= group == swap.second_group ? step : 0;
            if (joins_groups) counts[group] += step;
        }
    }

    // Sets the proposed outputs, and returns their statistic.
    __device__ double evaluate(const Swap& swap) const {
        int g = swap.first_group, h = swap.second_group, first = 0, second = 0;
        for (int group = 0; joins_groups && group < group_count; group++) counts[group] = 0;
        if (counts_degrees) {
            first = get_degree(swap.second_row) - get_degree(swap.first_row), second = -first;
        } else {
            count_neighbours(swap.first_row, swap.second_row, -1, swap, first, second);
            count_neighbours(swap.second_row, swap.first_row, 1, swap, first, second);
        }
        double value = 0;
        for (int output = 0; output < output_count; output++) {
            double total = outputs[output];
            if (joins_groups) {
                total -= (first + second) * get_weight(g, h, output);
                for (int k = 0; k < group_count; k++)
                    if (k != g && k != h)
                        total += counts[k] * (get_weight(g, k, output) - get_weight(h, k, output));
            }
            total += first * get_weight(g, g, output) + second * get_weight(h, h, output);
            value += apply_power(proposed[output] = total);
        }
        return value;
    }

    __device__ void apply(const Swap& swap) const {
        labels[swap.first_row] = swap.second_group;
        labels[swap.second_row] = swap.first_group;
        for (int output = 0; output < output_count; output++) outputs[output] = proposed[output];
    }
};

// One warp, which is one block, per run of a graph.
extern "C" __global__ void estimate_tails(
    const i32* __restrict__ rows, const i64* __restrict__ stratum_bounds, i32 stratum_count,
    const u8* __restrict__ group_at, const u32* __restrict__ swappable,
    const i64* __restrict__ group_offsets, i32 turn_count, i32 step_count, i32 run_count,
    double min_pvalue, i64 n, i32 group_count, u64 key, const double* __restrict__ thresholds,
    u32* orders, double* estimates, const i32* __restrict__ offsets,
    const Point* __restrict__ neighbours, i64 capacity, const i32* __restrict__ terms,
    bool counts_degrees, bool joins_groups, const double* __restrict__ centre,
    const double* __restrict__ weights, i32 output_count, i32 term_count, i32 power, u8* labels,
    double* outputs, i32* counts) {
    i64 task = blockIdx.x, graph = blockIdx.x / run_count, first_lane = task * WARP;
    SwapChain chain{group_at, swappable, group_offsets, turn_count, orders + first_lane * n};
    outputs += first_lane * 2 * output_count;
    EdgeParticle particle{
        offsets + graph * (n + 1), neighbours + graph * 2 * capacity, terms,
        centre + graph * term_count, weights + graph * output_count * term_count, group_count,
        term_count, output_count, power, counts_degrees, joins_groups, labels + first_lane * n,
        outputs, outputs + WARP * output_count, counts + first_lane * (term_count + group_count)};

    Tempering tempering(derive_stream(key, blockIdx.x % run_count));
    chain.draw_null_order(tempering.stream, rows, stratum_bounds, stratum_count);
    for (i64 position = 0; position < n; position++)
        particle.labels[chain.order[position]] = group_at[position];
    double origin = power == SIGNED ? __longlong_as_double(0x7FF8000000000000) : 0.0;
    int root_count = counts_degrees ? 1 : 2;
    tempering.start(particle.initialize(n), thresholds[graph], origin, root_count, min_pvalue);
    while (tempering.advance()) {
        chain.order.copy_from_lane(tempering.ancestor, n);
        particle.labels.copy_from_lane(tempering.ancestor, n);
        particle.outputs.copy_from_lane(tempering.ancestor, output_count);
        for (int step = 0; step < step_count; step++) {
            Swap swap = chain.propose(tempering.stream);
            if (tempering.accept(particle.evaluate(swap))) chain.apply(swap), particle.apply(swap);
        }
    }
    tempering.write_estimate(estimates + 2 * task);
}
