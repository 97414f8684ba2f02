// The smallest kernel that exercises the compiler, the driver and the device.

#include "common.cuh"

extern "C" __global__ void sum_lanes(i32* total) {
    i32 sum = warp_sum(lane_index());
    if (threadIdx.x == 0) *total = sum;
}
