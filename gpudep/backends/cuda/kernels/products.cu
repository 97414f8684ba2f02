// The product of two integer matrices, stored whole. Other kernels fuse it with their statistic.

#include "tile_product.cuh"

// products[r, c] is that of left row r and right row c.
extern "C" __global__ void __launch_bounds__(TILE_THREADS, TILE_BLOCKS) multiply_rows(
    const u32* __restrict__ left, i64 height, const u32* __restrict__ right, i64 width, i32 words,
    bool is_bits, i32 tile_height, i32 tile_width, i32* products, i64 tile_count, i32* buffer,
    i64 tile_size) {
    i32* tile = get_tile(buffer, tile_size);
    i64 across = (width + tile_width - 1) / tile_width;
    for (i64 index = blockIdx.x; index < tile_count; index += gridDim.x) {
        i64 top = index / across * tile_height, side = index % across * tile_width;
        Operand a{left + top * words, words, (int)min((i64)tile_height, height - top)};
        Operand b{right + side * words, words, (int)min((i64)tile_width, width - side)};
        if (is_bits) multiply_tile<Element::BIT>(a, b, words, tile, tile_width);
        else multiply_tile<Element::INT8>(a, b, words, tile, tile_width);
        for (int row = threadIdx.x / WARP; row < a.row_count; row += TILE_THREADS / WARP)
            for (int column = lane_index(); column < b.row_count; column += WARP)
                products[(top + row) * width + side + column] = tile[row * tile_width + column];
    }
}
