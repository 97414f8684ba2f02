// Exact integer matrix products, one tile for each block. The caller reads the tile from shared
// memory, so counts never pass through global memory. products.py launches such kernels.
// constant TENSOR_CORES: 1 0
// constant TILE_IN_SHARED: 1 0

#include "common.cuh"

// Defaults for launching the other kernels of a file
#ifndef TENSOR_CORES
#define TENSOR_CORES 1
#define TILE_IN_SHARED 1
#endif

#if TENSOR_CORES && (__CUDA_ARCH__ >= 800 || !defined(__CUDA_ARCH__))
#define USES_MMA 1
#else
#define USES_MMA 0
#endif

constexpr int TILE_THREADS = 256;
constexpr int TILE_BLOCKS = USES_MMA ? 2 : 1;  // on a multiprocessor, which limits the registers

// What a 32-bit word holds. The product of two words of bits is the popcount of their AND.
enum class Element { BIT, INT8 };

struct __align__(16) Quad {
    u32 words[4];
};

// Rows of a matrix. `pitch` is in words, and a multiple of 4.
struct Operand {
    const u32* words;
    int pitch, row_count;

    // Rows past the end repeat the last one, and their products are not stored.
    __device__ Quad load(int row, int quad) const {
        return ((const Quad*)words)[(u32)min(row, row_count - 1) * (pitch / 4) + quad];
    }
};

// A warp computes 32 by 32 products. Lane 4g + t holds, in sums[i][j], those of the left rows
// 16i + g and 16i + g + 8 with the right rows 8j + 2t and 8j + 2t + 1.
typedef i32 WarpSums[2][4][4];

#if USES_MMA

template <Element E>
__device__ __forceinline__ void multiply_fragments(i32 (&c)[4], u32 a0, u32 a1, u32 a2, u32 a3,
                                                   u32 b0, u32 b1) {
#ifdef __CUDA_ARCH__
#define MMA(variant)                                                                    \
    asm volatile("mma.sync.aligned." variant                                            \
                 " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"               \
                 : "+r"(c[0]), "+r"(c[1]), "+r"(c[2]), "+r"(c[3])                       \
                 : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1))
    if constexpr (E == Element::BIT) MMA("m16n8k256.row.col.s32.b1.b1.s32.and.popc");
    else MMA("m16n8k32.row.col.s32.s8.s8.s32");
#else
    emulate_mma(E == Element::BIT, c, a0, a1, a2, a3, b0, b1);
#endif
}

// The order of a sum is free, so a lane loads four adjacent words of its rows for two instructions.
template <Element E>
__device__ __forceinline__ void accumulate_products(WarpSums& sums, Operand left, int top,
                                                    Operand right, int side, int quad_count) {
    int g = lane_index() / 4, t = lane_index() % 4;
#pragma unroll 1
    for (int quad = t; quad - t < quad_count; quad += 4) {
        Quad a[4] = {}, b[4] = {};
#pragma unroll
        for (int i = 0; i < 4; i++)
            if (quad < quad_count) {
                a[i] = left.load(top + 8 * i + g, quad);
                b[i] = right.load(side + 8 * i + g, quad);
            }
#pragma unroll
        for (int w = 0; w < 4; w += 2)
#pragma unroll
            for (int i = 0; i < 2; i++)
#pragma unroll
                for (int j = 0; j < 4; j++) {
                    const u32 *upper = a[2 * i].words + w, *lower = a[2 * i + 1].words + w;
                    multiply_fragments<E>(sums[i][j], upper[0], lower[0], upper[1], lower[1],
                                          b[j].words[w], b[j].words[w + 1]);
                }
    }
}

#else

template <Element E>
__device__ __forceinline__ void accumulate_products(WarpSums& sums, Operand left, int top,
                                                    Operand right, int side, int quad_count) {
    int g = lane_index() / 4, t = lane_index() % 4;
#pragma unroll 1
    for (int quad = 0; quad < quad_count; quad++) {
        Quad a[4];
#pragma unroll
        for (int i = 0; i < 4; i++) a[i] = left.load(top + 8 * i + g, quad);
#pragma unroll
        for (int j = 0; j < 8; j++) {
            Quad b = right.load(side + j / 2 * 8 + 2 * t + j % 2, quad);
#pragma unroll
            for (int i = 0; i < 4; i++)
#pragma unroll
                for (int w = 0; w < 4; w++) {
                    i32& sum = sums[i / 2][j / 2][i % 2 * 2 + j % 2];
                    if constexpr (E == Element::BIT) sum += __popc(a[i].words[w] & b.words[w]);
                    else sum = __dp4a((i32)a[i].words[w], (i32)b.words[w], sum);
                }
        }
    }
}

#endif

// Sets tile[r * pitch + c] to the product of the first `word_count` words, a multiple of 4, of left
// row r and right row c. The whole block must call it. It may overwrite a tile just read.
template <Element E>
__device__ __forceinline__ void multiply_tile(Operand left, Operand right, int word_count,
                                              i32* tile, int pitch) {
    __syncthreads();
    int across = (right.row_count + 31) / 32, down = (left.row_count + 31) / 32;
    for (int part = threadIdx.x / WARP; part < across * down; part += TILE_THREADS / WARP) {
        int top = part / across * 32, side = part % across * 32;
        WarpSums sums = {};
        accumulate_products<E>(sums, left, top, right, side, word_count / 4);
#pragma unroll
        for (int k = 0; k < 32; k++) {
            int row = top + k / 16 * 16 + k / 2 % 2 * 8 + lane_index() / 4;
            int column = side + k / 4 % 4 * 8 + lane_index() % 4 * 2 + k % 2;
            if (row < left.row_count && column < right.row_count)
                tile[row * pitch + column] = sums[k / 16][k / 4 % 4][k % 4];
        }
    }
    __syncthreads();
}

// This block's tile. One that is too large for shared memory is in `buffer`.
__device__ inline i32* get_tile(i32* buffer, i64 tile_size) {
    extern __shared__ i32 shared_tile[];
    return TILE_IN_SHARED ? shared_tile : buffer + blockIdx.x * tile_size;
}
