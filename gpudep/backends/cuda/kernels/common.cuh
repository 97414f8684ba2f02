// Types and thread arithmetic for every kernel. Grids and blocks are one-dimensional.

typedef signed char i8;
typedef short i16;
typedef int i32;
typedef long long i64;
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;

constexpr int WARP = 32;
constexpr u32 ALL_LANES = 0xffffffffu;

__device__ inline i64 thread_index() { return (i64)blockIdx.x * blockDim.x + threadIdx.x; }
__device__ inline i64 thread_total() { return (i64)gridDim.x * blockDim.x; }
__device__ inline int lane_index() { return threadIdx.x % WARP; }

template <typename T>
__device__ inline T warp_sum(T value) {
    for (int step = WARP / 2; step; step /= 2) value += __shfl_xor_sync(ALL_LANES, value, step);
    return value;
}

// Maps the bits of doubles to integers in the same order, for atomicMax. It is its own inverse.
__device__ inline i64 to_sortable(i64 bits) { return bits < 0 ? bits ^ 0x7FFFFFFFFFFFFFFF : bits; }

// Stores a statistic or, given `thresholds`, counts it if it is an exceedance. All lanes of the warp
// must call it, for the same `row`.
__device__ inline void record_statistic(double value, i64 row, i64 draw, i64 draw_count,
                                        const double* thresholds, double* values, u64* counts) {
    if (!thresholds) {
        if (draw < draw_count) values[row * draw_count + draw] = value;
        return;
    }
    u64 count = __popc(__ballot_sync(ALL_LANES, draw < draw_count && value >= thresholds[row]));
    if (count && lane_index() == 0) atomicAdd(&counts[row], count);
}

template <typename T>
__device__ inline T warp_min(T value) {
    for (int step = WARP / 2; step; step /= 2)
        value = min(value, __shfl_xor_sync(ALL_LANES, value, step));
    return value;
}
