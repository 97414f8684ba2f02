// The permutations of cpu/permutations.py.
// constant Label: u8 i32

#include "random_stream.cuh"

// Fisher-Yates within each stratum, one thread per draw. `order` is initially unpermuted.
extern "C" __global__ void permute_within_strata(const i64* __restrict__ bounds, i32 n_strata,
                                                 u64 key, i64 first_draw, i64 n_draws, i64 n,
                                                 i32* order) {
    i64 draw = thread_index();
    if (draw >= n_draws) return;
    u64 state = derive_stream(key, first_draw + draw);
    for (int k = 0; k < n_strata; k++) {
        i32* stratum = order + draw * n + bounds[k];
        for (u32 remaining = bounds[k + 1] - bounds[k]; remaining > 1; remaining--) {
            u32 index = draw_below(state, remaining);
            i32 row = stratum[index];
            stratum[index] = stratum[remaining - 1];
            stratum[remaining - 1] = row;
        }
    }
}

extern "C" __global__ void label_rows(const i32* __restrict__ order,
                                      const Label* __restrict__ groups, i64 n_draws,
                                      i64 n, Label* labels) {
    i64 offset = thread_index(), position = offset % n;
    if (offset < n_draws * n) labels[offset - position + order[offset]] = groups[position];
}

// Bit b of a word stands for draw b * words + word, so neighbouring words hold neighbouring draws.
extern "C" __global__ void slice_labels(const Label* __restrict__ labels, i64 n_draws, i64 n,
                                        i64 words, u32* slices) {
    i64 word = thread_index() / n, row = thread_index() % n;
    if (word >= words) return;
    for (i64 bit = 0, draw = word; draw < n_draws; bit++, draw += words)
        atomicOr(&slices[(labels[draw * n + row] * (n + 1) + row) * words + word], 1u << bit);
}
