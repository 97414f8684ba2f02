// The systematic sampling of cpu/thinning.py, which explains it. A block runs one test.

#include "discrepancy.cuh"
#include "exponential.cuh"
#include "margins.cuh"
#include "random_stream.cuh"

constexpr double PROBABILITY_SCALE = 0x1p61, NEGLIGIBLE = 1e-25;

struct Node {
    int good, total, sample, other;
    u64 key;
    double discrepancy, depth, mass;
};

// One stratum's tables, whose first free cell is split over warps, and whose second over lanes.
struct Listing {
    Formula formula;
    CellTerm term;
    LogFactorials factorial;
    const i32 *rows, *columns;
    int height, free_width, free_count, bin_count;
    double weight, shift, threshold, max_depth, stride_deviations;
    u64* histogram;
    u64 tail = 0;  // this thread's part of the last bin

    __device__ double compute_log_weight(const Node& node, int k) const {
        return -((factorial(k) + factorial(node.good - k)) +
                 (factorial(node.sample - k) +
                  factorial(node.total - node.good - node.sample + k)));
    }

    __device__ void add_table(double value, double mass, double depth) {
        if (value < threshold && !bin_count) return;
        i64 probability = mass * plain_exp(-depth) * PROBABILITY_SCALE + 0.5;
        if (value >= threshold) {
            tail += probability;
            return;
        }
        value = fmax(value, 0.0);
        int index = value;
        i64 upper = probability * (value - index);
        atomicAdd(&histogram[index], (u64)(probability - upper));
        atomicAdd(&histogram[index + 1], (u64)upper);
    }

    template <int CELL>
    __device__ void expand_node(const Node& node) {
        int good = node.good, total = node.total, sample = node.sample, bad = total - good;
        int low = max(0, sample - bad), high = min(sample, good);
        int mode = (sample + 1ll) * (good + 1ll) / (total + 2ll);
        double peak = compute_log_weight(node, mode);
        double log_scale = peak - factorial(total) + factorial(good) + factorial(bad) +
                           factorial(sample) + factorial(total - sample);
        double size = fmax((double)total, 2.0);
        double variance =
            (double)sample * good * bad * (total - sample) / (size * size * (size - 1.0));
        int stride = max(1, (int)(stride_deviations * sqrt(variance) + 0.5));
        double mass = node.mass * (stride * plain_exp(log_scale));
        u64 state = node.key;
        int first_count = mode + (int)draw_below(state, stride);

        int r = height - 1 - CELL / free_width, c = free_width - CELL % free_width;
        double row = rows[r], last_row = rows[0], discrepancy = node.discrepancy;
        bool is_leaf = CELL == free_count - 1;
        if (is_leaf && free_width == 2) discrepancy += term(node.other, last_row * columns[2]);
        int worker = CELL == 1 ? lane_index() : free_count == 1 ? threadIdx.x : threadIdx.x / WARP;
        int worker_count = CELL == 1 ? WARP : free_count == 1 ? blockDim.x : blockDim.x / WARP;
        // Half of the workers go up and half go down. Past the second cell, a thread does both.
        bool is_split = CELL < 2, is_rising = !is_split || worker % 2 == 0;
        i64 skipped = is_split ? worker / 2 : 0, step = stride * (is_split ? worker_count / 2ll : 1);
        i64 next = first_count + (is_rising ? skipped : -skipped - 1) * stride;
        for (step = is_rising ? step : -step;; next += step) {
            bool is_listed = low <= next && next <= high;
            int count = next;
            double depth = is_listed ? node.depth + (peak - compute_log_weight(node, count)) : 0.0;
            if (!is_listed || depth > max_depth) {
                if (is_split || step < 0) return;
                next = first_count, step = -step;
                continue;
            }
            double running = discrepancy + term(count, row * columns[c]);
            if (c == 1) running += term(sample - count, row * columns[0]);
            if (is_leaf) {
                running += term(good - count, last_row * columns[1]);
                running += term(bad - sample + count, last_row * columns[0]);
                add_table(formula.compute_stratum_value(running, weight, shift), mass, depth);
            } else if constexpr (CELL < 3) {
                Node child{free_width == 2 ? node.other : good - count,
                           c == 1 ? total - sample + node.other : bad,
                           c == 1 ? rows[r - 1] : sample - count,
                           free_width == 2 ? good - count : 0,
                           derive_stream(node.key, count), running, depth, mass};
                expand_node<CELL + 1>(child);
            }
        }
    }
};

// `_convolve_histogram`. It also clears `histogram`, and returns this thread's part of the tail.
__device__ inline u64 convolve_histogram(u64* histogram, int bin_count, const double* below,
                                         double* sums, int* bounds) {
    for (int i = threadIdx.x; i <= bin_count; i += blockDim.x)
        if (histogram[i]) atomicMin(&bounds[0], i), atomicMax(&bounds[1], i);
    __syncthreads();
    int first = bounds[0], last = bounds[1];
    u64 tail = 0;
    for (int i = threadIdx.x; i < bin_count + last; i += blockDim.x) {
        double sum = 0;
        for (int offset = max(first, i - bin_count + 1); offset <= min(last, i); offset++)
            sum += (i64)histogram[offset] / PROBABILITY_SCALE * below[i - offset];
        if (i < bin_count) sums[i] = sum > NEGLIGIBLE ? sum : 0.0;
        else tail += (i64)(sum * PROBABILITY_SCALE + 0.5);
    }
    __syncthreads();
    for (int i = threadIdx.x; i <= last; i += blockDim.x) histogram[i] = 0;
    return tail;
}

// Test t has `first_bin[t]:first_bin[t + 1]` of `histograms`, and twice that of `distributions`.
// They and `tails` start as zeros.
extern "C" __global__ void __launch_bounds__(256, 1) estimate_tails(
    const u64* __restrict__ keys, const i64* __restrict__ first_stratum,
    const u64* __restrict__ packed_strata, const i32* __restrict__ rows,
    const i32* __restrict__ columns, const double* __restrict__ factorials, i32 factorial_count,
    i32 packed_formula, const double* __restrict__ thresholds, const double* __restrict__ depths,
    const i64* __restrict__ first_bin, u64* histograms, double* distributions, u64* tails) {
    __shared__ int bounds[2];
    Formula formula(packed_formula);
    i64 test = blockIdx.x, first = first_stratum[test];
    int bin_count = first_bin[test + 1] - first_bin[test] - 1;
    u64* histogram = histograms + first_bin[test];
    double *below = distributions + 2 * first_bin[test], *sums = below + bin_count + 1;
    if (threadIdx.x == 0) below[0] = 1;
    u64 tail = 0;
    for (i64 k = first; k < first_stratum[test + 1]; k++) {
        const Stratum& stratum = ((const Stratum*)packed_strata)[k];
        Margins m(stratum, rows, columns);
        bool is_transposed = m.width > m.height;
        int height = max(m.height, m.width), free_width = min(m.height, m.width) - 1;
        int free_count = (height - 1) * free_width;
        double deviations = free_count == 1 ? 0.01 : free_count == 2 ? 0.15 : free_count == 3 ? 0.5 : 1;
        Listing listing{formula, CellTerm(formula.kind, m.n), {factorials, factorial_count},
                        is_transposed ? m.columns : m.rows, is_transposed ? m.rows : m.columns,
                        height, free_width, free_count, bin_count, stratum.weight, stratum.shift,
                        thresholds[test], depths[test], deviations, histogram};
        listing.expand_node<0>({listing.columns[free_width], m.n, listing.rows[height - 1],
                                free_width == 2 ? listing.columns[1] : 0,
                                derive_stream(keys[test], k - first), 0.0, 0.0, 1.0});
        if (!bin_count) {
            tail += listing.tail;
            continue;
        }
        if (listing.tail) atomicAdd(&histogram[bin_count], listing.tail);
        if (threadIdx.x == 0) bounds[0] = bin_count, bounds[1] = 0;
        __syncthreads();
        tail += convolve_histogram(histogram, bin_count, below, sums, bounds);
        double* previous = below;
        below = sums, sums = previous;
        __syncthreads();
    }
    if (tail) atomicAdd(&tails[test], tail);
}
