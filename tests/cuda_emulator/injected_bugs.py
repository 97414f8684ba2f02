"""A correct kernel, and bugs to inject into it. As a script, run it with the named bug."""

import sys

import numpy as np

from tests.cuda_emulator import fake_cupy

THREADS = 64
CORRECT_KERNEL = """
extern "C" __global__ void count_parity(const i32* values, i32* reversed, i32* counts, i32* sums) {
    extern __shared__ i32 tile[];
    __shared__ i32 parity[2];
    int tid = threadIdx.x, first = blockIdx.x * blockDim.x;
    if (tid < 2) parity[tid] = 0;
    tile[tid] = values[first + tid];
    __syncthreads();
    i32 value = tile[blockDim.x - 1 - tid];
    reversed[first + tid] = value;
    atomicAdd(&parity[value % 2], 1);
    __syncthreads();  // All are counted.
    if (tid < 2) atomicAdd(&counts[tid], parity[tid]);
    tile[tid] = value;
    __syncwarp();
    i32 sum = tile[tid ^ 1];
    for (int step = 16; step; step /= 2) sum += __shfl_xor_sync(~0u, sum, step);
    if (tid % 32 == 0) sums[(first + tid) / 32] = sum;
}
"""
BUGS = {
    "none": ("", ""),
    "global_overrun": ("reversed[first + tid]", "reversed[first + tid + 1]"),
    "shared_overrun": ("tile[tid] = value;", "tile[tid] = tile[tid + 64] = value;"),
    "static_overrun": ("(tid < 2) parity", "(tid < 3) parity"),
    "overflow": ("sum = tile[tid ^ 1]", "sum = tile[tid ^ 1] + 2147483600"),
    "no_barrier": ("__syncthreads();  // All are counted.", ""),
    "no_warp_barrier": ("__syncwarp();", ""),
    "not_atomic": ("atomicAdd(&parity[value % 2], 1)", "parity[value % 2] += 1"),
    "not_zeroed": ("if (tid < 2) parity[tid] = 0;", ""),
    "not_loaded": ("tile[tid] = values", "if (tid) tile[tid] = values"),
    "skipped_barrier": ("__syncthreads();  // All", "if (tid < 32) __syncthreads();  // All"),
    "skipped_shuffle": ("sum += __shfl", "if (tid % 2) sum += __shfl"),
    "partial_mask": ("~0u", "0xffffu"),
}


def is_result_correct(bug):
    code = "typedef int i32;" + CORRECT_KERNEL.replace(*BUGS[bug])
    values = np.arange(3 * THREADS, dtype=np.int32) ** 2 % 101
    flipped = values.reshape(-1, THREADS)[:, ::-1].ravel()
    expected = [flipped, np.bincount(values % 2), flipped.reshape(-1, 32).sum(axis=1)]
    outputs = [fake_cupy.zeros(len(array), np.int32) for array in expected]
    kernel = fake_cupy.RawModule(code=code).get_function("count_parity")
    kernel((3,), (THREADS,), (fake_cupy.asarray(values), *outputs), shared_mem=4 * THREADS)
    return all(map(np.array_equal, map(fake_cupy.asnumpy, outputs), expected))


if __name__ == "__main__":
    sys.exit(not is_result_correct(sys.argv[1]))
