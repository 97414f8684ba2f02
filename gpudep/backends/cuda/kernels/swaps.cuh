// The permutations of tempering's particles and their swaps, as in cpu/swaps.py.

#include "tempering.cuh"

// One lane's array in a warp's memory. The lanes are interleaved, so equal indices coalesce.
template <typename T>
struct LaneArray {
    T* data;

    __device__ LaneArray(T* warp_data) : data(warp_data + lane_index()) {}
    __device__ T& operator[](i64 index) const { return data[index * WARP]; }

    // All lanes must call it.
    __device__ void copy_from_lane(int source, i64 size) const {
        __syncwarp();
        int shift = source - lane_index();
#pragma unroll 4
        for (i64 index = 0; shift && index < size; index++)
            data[index * WARP] = data[index * WARP + shift];
        __syncwarp();
    }
};

struct Swap {
    u32 first_position, second_position, first_row, second_row;
    int first_group, second_group;
};

struct SwapChain {
    const u8* group_at;
    const u32* swappable;
    const i64* group_offsets;
    int turn_count;
    LaneArray<u32> order;
    int turn = 0;

    __device__ void draw_null_order(u64& stream, const i32* rows, const i64* stratum_bounds,
                                    int stratum_count) const {
        for (int stratum = 0; stratum < stratum_count; stratum++) {
            i64 start = stratum_bounds[stratum];
            for (i64 position = start; position < stratum_bounds[stratum + 1]; position++) {
                i64 other = start + draw_below(stream, position - start + 1);
                order[position] = order[other];
                order[other] = rows[position];
            }
        }
    }

    __device__ Swap propose(u64& stream) {
        u32 start = group_offsets[turn], member_count = group_offsets[turn + 1] - start;
        turn = turn + 1 == turn_count ? 0 : turn + 1;
        u64 word = draw_word(stream);
        const u32* entry = swappable + 5 * (i64)(start + __umulhi(word >> 32, member_count));
        u32 first = entry[0], second = entry[3] + __umulhi(word, entry[4]);
        if (second >= entry[1]) second += entry[2];
        return {first, second, order[first], order[second], group_at[first], group_at[second]};
    }

    __device__ void apply(const Swap& swap) const {
        order[swap.first_position] = swap.second_row;
        order[swap.second_position] = swap.first_row;
    }
};
