// The total order on edges of cpu/edge_keys.py. Only a key's upper half, its length, is stored.

#include "common.cuh"

constexpr u32 USED = 0xFFFFFFFF;  // the length of an edge of an earlier forest
constexpr u64 NO_EDGE = ~0ull;

__device__ inline u32 round_length(double length) {
    i64 rounded = ((__double_as_longlong(length) + (1 << 27)) >> 28) - ((1023ll + 25 - 256) << 24);
    return min(max(rounded, 1ll << 20), USED - (1ll << 20));
}

__device__ inline u32 hash_word(u32 word) {
    word *= 0x9E3779B1u;
    word = (word ^ (word >> 16)) * 0x85EBCA6Bu;
    return word ^ (word >> 16);
}

__device__ inline u32 invert_hash(u32 word) {
    word = (word ^ (word >> 16)) * 0xA5CB9243u;
    return (word ^ (word >> 16)) * 0x0E8B2F51u;
}

__device__ inline u64 make_key(u32 length, u32 a, u32 b, bool is_wide = false) {
    u32 pair = is_wide ? hash_word(a) + hash_word(b) : max(a, b) << 16 | min(a, b);
    return (u64)length << 32 | hash_word(pair);
}

// Of an edge of a graph that is not wide.
struct Endpoints {
    u32 a, b;

    __device__ Endpoints(u64 key) : a(invert_hash(key) & 0xFFFF), b(invert_hash(key) >> 16) {}
};

__device__ inline u32 decode_neighbour(u64 key, u32 vertex, bool is_wide) {
    if (is_wide) return invert_hash(invert_hash(key) - hash_word(vertex));
    Endpoints edge(key);
    return edge.a ^ edge.b ^ vertex;
}
