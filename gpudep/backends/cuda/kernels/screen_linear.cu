// The scores of linear screens. They round in the order of cpu/screen_linear.py.

#include "tile_product.cuh"
#include "max_t_scores.cuh"

constexpr int TILE_HEIGHT = 64, TILE_WIDTH = 128;  // as in products.py
constexpr int THREAD_ROWS = TILE_HEIGHT * TILE_WIDTH / TILE_THREADS;
constexpr int ROW_STEP = 4;  // These rows share each load of a draw's loadings.

// One thread's share of the reductions of one set in one draw. No score is negative, so the bits
// of scores sort as integers.
struct SetReduction {
    i64 offset, known;
    double largest;
    u64 squares;

    // Starting from the maximum so far spares nearly all roots and atomics.
    __device__ SetReduction(const i64* maxima, i64 offset)
        : offset(offset), known(__ldcg(&maxima[offset])), largest(__longlong_as_double(known)),
          squares(0) {}

    __device__ void flush(i64* all_maxima, u64* all_squares) const {
        if (__double_as_longlong(largest) > known)
            atomicMax(&all_maxima[offset], __double_as_longlong(largest));
        if (all_squares && squares) atomicAdd(&all_squares[offset], squares);
    }
};

// `codes` has a row for each member. A thread takes THREAD_ROWS rows of a tile in one draw.
extern "C" __global__ void __launch_bounds__(TILE_THREADS, 2) screen_members(
    const u32* __restrict__ codes, i64 member_count, i32 words, const i64* __restrict__ members,
    const i64* __restrict__ set_indices, const i32* __restrict__ centers,
    const double* __restrict__ loadings, const double* __restrict__ scales,
    const double* __restrict__ thresholds, const double* __restrict__ coefficients,
    const u32* __restrict__ digits, i64 draw_count, const double* __restrict__ draw_loadings,
    i32 term_count, const double* __restrict__ draw_scales, double square_scale, u64* exceedances,
    i64* maxima, u64* squares, i64 tile_count, i32* buffer, i64 tile_size) {
    i32* tile = get_tile(buffer, tile_size);
    i64 across = (draw_count + TILE_WIDTH - 1) / TILE_WIDTH;
    for (i64 index = blockIdx.x; index < tile_count; index += gridDim.x) {
        i64 top = index / across * TILE_HEIGHT, side = index % across * TILE_WIDTH;
        int height = min((i64)TILE_HEIGHT, member_count - top);
        int width = min((i64)TILE_WIDTH, draw_count - side);
        multiply_tile<Element::INT8>({codes + top * words, words, height},
                                     {digits + side * words, words, width}, words, tile, TILE_WIDTH);

        // Threads past the last draw repeat it, since the whole warp must vote.
        bool has_draw = threadIdx.x % TILE_WIDTH < width;
        int column = has_draw ? threadIdx.x % TILE_WIDTH : width - 1;
        int first_row = threadIdx.x / TILE_WIDTH * THREAD_ROWS;
        int stop_row = min(first_row + THREAD_ROWS, height);
        if (first_row >= height) continue;
        i64 draw = side + column;
        SetReduction reduction(maxima, set_indices[top + first_row] * draw_count + draw);
        for (int row = first_row; row < stop_row; row += ROW_STEP) {
            i64 features[ROW_STEP];
            double scores[ROW_STEP];
#pragma unroll
            for (int i = 0; i < ROW_STEP; i++) {
                int clamped = min(row + i, stop_row - 1);
                features[i] = members[top + clamped];
                scores[i] = (i32)((u32)tile[clamped * TILE_WIDTH + column] - centers[features[i]]);
            }
            for (int term = 0; term < term_count; term++) {
                double factor = draw_loadings[term * draw_count + draw];
#pragma unroll
                for (int i = 0; i < ROW_STEP; i++)
                    scores[i] = fma(factor, -loadings[features[i] * term_count + term], scores[i]);
            }
#pragma unroll
            for (int i = 0; i < ROW_STEP; i++) {
                if (row + i >= stop_row) break;
                i64 feature = features[i], member = top + row + i;
                double score = scores[i] * scales[feature] * draw_scales[draw];
                u32 votes = __ballot_sync(ALL_LANES, has_draw && fabs(score) >= thresholds[feature]);
                if (votes && !lane_index()) atomicAdd(&exceedances[member], (u64)__popc(votes));
                if (!has_draw) continue;
                i64 offset = set_indices[member] * draw_count + draw;
                if (offset != reduction.offset) {
                    reduction.flush(maxima, squares);
                    reduction = SetReduction(maxima, offset);
                }
                ScoreScale scale(coefficients + 4 * feature);
                reduction.largest = score > 0 ? scale.update_maximum(reduction.largest, score)
                                              : fmax(reduction.largest, fabs(score));
                if (squares) reduction.squares += (i64)(score * score * square_scale);
            }
        }
        reduction.flush(maxima, squares);
    }
}
