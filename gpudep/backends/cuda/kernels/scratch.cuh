// Scratch buffers for each thread: in shared memory if they fit, else in `buffer`.
// constant IN_SHARED: 1 0

#include "common.cuh"

// The words of a warp's lanes are interleaved. So each lane has its own bank for any index, and in
// global memory equal indices coalesce.
template <typename T>
struct Scratch {
    static_assert(sizeof(T) <= 4);
    u32* words;

    __device__ T& operator[](u32 index) const {
        constexpr u32 PER_WORD = 4 / sizeof(T);
        u32* word =
            IN_SHARED ? words + index / PER_WORD * WARP : words + (i64)(index / PER_WORD) * WARP;
        return ((T*)word)[index % PER_WORD];
    }

    template <typename Next>
    __device__ Scratch<Next> after(u32 count) const {
        return {words + ((i64)count * sizeof(T) + 3) / 4 * WARP};
    }
};

__device__ inline Scratch<i32> get_scratch(u32* buffer, i64 thread_words) {
    extern __shared__ u32 shared_words[];
    int lane = lane_index();
    if (IN_SHARED) return {shared_words + (threadIdx.x - lane) * (int)thread_words + lane};
    return {buffer + (thread_index() - lane) * thread_words + lane};
}
