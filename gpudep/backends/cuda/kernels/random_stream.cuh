// The counter-based random stream, bit for bit that of runtime/random_stream.py.

#include "common.cuh"

constexpr u64 STREAM_STEP = 0x9E3779B97F4A7C15ull;

__device__ inline u64 mix_bits(u64 word) {
    word = (word ^ (word >> 30)) * 0xBF58476D1CE4E5B9ull;
    word = (word ^ (word >> 27)) * 0x94D049BB133111EBull;
    return word ^ (word >> 31);
}

__device__ inline u64 derive_stream(u64 key, i64 index) {
    return mix_bits(mix_bits(key) + (u64)(index + 1) * STREAM_STEP);
}

__device__ inline u64 draw_word(u64& state) { return mix_bits(state += STREAM_STEP); }

__device__ inline u64 draw_below(u64& state, u64 bound) {
    state += STREAM_STEP;
    return __umul64hi(mix_bits(state), bound);
}

// Below `bound`, and below `bound - 1`.
__device__ inline void draw_two_below(u64& state, u32 bound, int& first, int& second) {
    state += STREAM_STEP;
    u64 word = mix_bits(state);
    first = __umulhi(word >> 32, bound), second = __umulhi(word, bound - 1);
}

__device__ inline double draw_uniform(u64& state) {
    state += STREAM_STEP;
    return ((double)(i64)(mix_bits(state) >> 12) + 0.5) * 0x1p-52;
}
