// Edges counted by the groups of their endpoints.
// constant Point: u16 u32

#include "common.cuh"

enum Power;
constexpr int DIGITS = 31;
constexpr int PER_WORD = sizeof(u64) / sizeof(Point);

// One block per graph. A degree that goes from d to d + 1 adds 2d + 1 to the sum of squares.
extern "C" __global__ void count_edges(const Point* __restrict__ edges, i64 capacity,
                                       const u8* __restrict__ labels,
                                       const i64* __restrict__ labelling, i32 n, i32 n_groups,
                                       u32* degrees, i32* counts, u64* squares) {
    i64 graph = blockIdx.x;
    const u8* group = labels + labelling[graph] * n;
    u64 sum = 0;
    for (i64 edge = threadIdx.x; edge < capacity; edge += blockDim.x) {
        int a = edges[2 * graph * capacity + edge], b = edges[(2 * graph + 1) * capacity + edge];
        if (a >= n) continue;
        int g = group[a], h = group[b];
        atomicAdd(&counts[(graph * n_groups + min(g, h)) * n_groups + max(g, h)], 1);
        sum += 2 * atomicAdd(&degrees[graph * n + a], 1u) + 1;
        sum += 2 * atomicAdd(&degrees[graph * n + b], 1u) + 1;
    }
    sum = warp_sum(sum);
    if (lane_index() == 0) atomicAdd(&squares[graph], sum);
}

// Adds 2^LEVEL items to the lowest digits of 32 counters with full adders, and returns the carry.
template <int LEVEL, typename Item>
__device__ __forceinline__ u32 add_items(u32* digits, Item item, int first) {
    if constexpr (LEVEL == 0) {
        return item(first);
    } else {
        u32 a = add_items<LEVEL - 1>(digits, item, first);
        u32 b = add_items<LEVEL - 1>(digits, item, first + (1 << (LEVEL - 1)));
        u32 digit = digits[LEVEL - 1];
        digits[LEVEL - 1] = digit ^ a ^ b;
        return (a & b) | (digit & (a ^ b));
    }
}

// Counts `item(a, b)` for 32 draws, over lists that hold PER_WORD points to a word.
template <typename Item>
__device__ __forceinline__ void count_items(const u64* rows, const u64* partners, i64 size,
                                            Item item, i32* counts, i64 step) {
    u32 digits[DIGITS] = {};
    int n_digits = 32 - __clz((int)size);
    for (i64 word = 0; word < size / PER_WORD; word += 16 / PER_WORD) {
        auto load_item = [&](int i) {
            int shift = 64 / PER_WORD * (i % PER_WORD);
            i64 index = word + i / PER_WORD;
            return item((Point)(rows[index] >> shift), (Point)(partners[index] >> shift));
        };
        u32 carry = add_items<4>(digits, load_item, 0);
#pragma unroll
        for (int d = 4; d < DIGITS; d++) {
            if (d >= n_digits) break;
            digits[d] ^= carry;
            carry &= ~digits[d];
        }
    }
#pragma unroll 1
    for (int bit = 0; bit < 32; bit++) {
        i32 count = 0;
#pragma unroll
        for (int d = 0; d < DIGITS; d++) count |= (digits[d] >> bit & 1) << d;
        counts[bit * step] = count;
    }
}

// A warp computes one count of one graph for 32 words of draws. Neighbouring warps process other
// graphs, and so find the same slices in the cache.
extern "C" __global__ void count_bitsliced(
    const u64* __restrict__ edges, i64 n_graphs, i64 capacity, const i64* __restrict__ group_pairs,
    i32 n_counts, const u32* __restrict__ slices, i64 n, u32 words, i32* counts) {
    i64 warp = thread_index() / WARP, graph = warp % n_graphs, j = warp / n_graphs % n_counts;
    i64 word = warp / n_graphs / n_counts * WARP + lane_index();
    if (word >= words) return;
    i64 g = group_pairs[2 * j], h = group_pairs[2 * j + 1];
    auto in_group = [&](i64 group) {
        const u32* slice = slices + group * (n + 1) * words + word;
        return [=](u32 row) { return slice[(u64)row * words]; };
    };
    auto in_g = in_group(g), in_h = in_group(max(g, h));
    const u64 *rows = edges + graph * 2 * capacity / PER_WORD, *partners = rows + capacity / PER_WORD;
    counts += (graph * n_counts + j) * 32 * words + word;
    if (h < 0) {
        count_items(rows, rows, 2 * capacity, [&](u32 a, u32) { return in_g(a); }, counts, words);
    } else if (g == h) {
        auto within = [&](u32 a, u32 b) { return in_g(a) & in_g(b); };
        count_items(rows, partners, capacity, within, counts, words);
    } else {
        auto between = [&](u32 a, u32 b) { return (in_g(a) & in_h(b)) | (in_h(a) & in_g(b)); };
        count_items(rows, partners, capacity, between, counts, words);
    }
}

extern "C" __global__ void combine_counts(
    const i32* __restrict__ counts, i64 n_graphs, i32 n_counts, i64 padded_draws,
    const double* __restrict__ centre, const double* __restrict__ weights, i32 n_terms, i32 power,
    i64 n_draws, const double* __restrict__ thresholds, double* values, u64* exceedances) {
    i64 graph = thread_index() / padded_draws, draw = thread_index() % padded_draws;
    if (graph >= n_graphs) return;
    double value = 0;
    for (int m = 0; m < n_terms; m++) {
        double term = 0;
        for (int j = 0; j < n_counts; j++) {
            i64 row = graph * n_counts + j;
            double weight = weights[(graph * n_terms + m) * n_counts + j];
            if (weight != 0) term += (counts[row * padded_draws + draw] - centre[row]) * weight;
        }
        value += power == SQUARED ? term * term : power == ABSOLUTE ? fabs(term) : term;
    }
    record_statistic(value, graph, draw, n_draws, thresholds, values, exceedances);
}
