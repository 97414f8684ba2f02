// Many features against the same permutations of a target, from the overlaps of their planes.
// constant Code: i8 i32

#include "discrepancy.cuh"
#include "max_t_scores.cuh"
#include "tile_product.cuh"

// One feature in one stratum and one draw. The last group has no plane, nor has the last level of
// a complete feature.
struct FeatureTable {
    i32* overlaps;
    const i32 *level_totals, *missing;
    const i64* bounds;
    int level_step, total_step, planes, levels, groups;

    __device__ i32& cell(int level, int group) const {
        return overlaps[level * level_step + group];
    }

    // Of the complete rows, like every count here.
    __device__ int get_group_total(int group) const {
        return bounds[group + 1] - bounds[group] - (missing ? missing[group] : 0);
    }

    __device__ int get_remainder(int group) const {
        int rest = get_group_total(group);
        for (int level = 0; level < planes; level++) rest -= cell(level, group);
        return rest;
    }

    // Move each group boundary until it follows the observed number of complete rows.
    __device__ void skip_missing(const Code* codes, const i32* order) const {
        for (int group = 0; group < groups - 1; group++) {
            int deficit = get_remainder(group), step = deficit > 0 ? 1 : -1;
            for (i64 position = bounds[group + 1] - (deficit < 0); deficit; position += step) {
                int level = codes[order[position]];
                if (level < 0) continue;
                cell(level, group) += step;
                if (group < groups - 2) cell(level, group + 1) -= step;
                deficit -= step;
            }
        }
    }

    __device__ double discrepancy(int kind) const {
        int unlisted = 0;
        for (int group = 0; group < groups; group++) unlisted += get_group_total(group);
        CellTerm term(kind, unlisted);
        double sum = 0;
        for (int level = 0; level < levels; level++) {
            int total = level < planes ? level_totals[level * total_step] : unlisted, rest = total;
            unlisted -= total;
            for (int group = 0; total && group < groups; group++) {
                int count = group == groups - 1 ? rest
                            : level < planes    ? cell(level, group)
                                                : get_remainder(group);
                rest -= count;
                if (int size = get_group_total(group)) sum += term(count, (double)total * size);
            }
        }
        return sum;
    }
};

extern "C" __global__ void count_missing(
    const Code* __restrict__ codes, i64 n_features, i64 padded_rows, i64 n,
    const i32* __restrict__ cell_of_row, i64 n_cells, i32* missing) {
    i64 feature = thread_index() / n, row = thread_index() % n;
    if (feature < n_features && codes[feature * padded_rows + row] < 0)
        atomicAdd(&missing[feature * n_cells + cell_of_row[row]], 1);
}

// A tile has the planes of some features against those of `tile_draws` draws, a power of two. A
// thread keeps one draw. Between strata, `partial` holds the tile's pooled values and squares.
extern "C" __global__ void __launch_bounds__(TILE_THREADS, TILE_BLOCKS) screen_features(
    const Code* __restrict__ codes, i64 padded_rows, const i64* __restrict__ levels,
    const u32* __restrict__ feature_bits, const i32* __restrict__ totals,
    const i64* __restrict__ first_plane, const i32* __restrict__ missing,
    const u32* __restrict__ draw_bits, const i32* __restrict__ order, i32 n, i32 n_draws,
    const i64* __restrict__ first_word, const i64* __restrict__ bounds, i32 n_strata, i32 groups,
    i32 packed_formula, const double* __restrict__ weights, const double* __restrict__ shifts,
    const double* __restrict__ thresholds, const double* __restrict__ coefficients,
    const i64* __restrict__ first_feature, i32 tile_draws, double* partial, i64 partial_size,
    u64* exceedances, i64* maxima, i64 tile_count, i32* buffer, i64 tile_size) {
    Formula formula(packed_formula);
    i32* tile = get_tile(buffer, tile_size);
    int words = first_word[n_strata], pitch = tile_draws * (groups - 1);
    int across = (n_draws + tile_draws - 1) / tile_draws, span = max(tile_draws, WARP);
    int column = threadIdx.x % span;
    for (i64 index = blockIdx.x; index < tile_count; index += gridDim.x) {
        int first = first_feature[index / across], stop = first_feature[index / across + 1];
        int first_draw = index % across * tile_draws, draw = first_draw + column;
        int draw_count = min(tile_draws, n_draws - first_draw);
        bool has_draw = column < draw_count;

        for (int k = 0; k < n_strata; k++) {
            Operand left{feature_bits + first_plane[first] * words + first_word[k], words,
                         (int)(first_plane[stop] - first_plane[first])};
            Operand right{draw_bits + (i64)first_draw * (groups - 1) * words + first_word[k], words,
                          draw_count * (groups - 1)};
            multiply_tile<Element::BIT>(left, right, first_word[k + 1] - first_word[k], tile, pitch);

            // Starting from the maximum so far avoids nearly all roots and atomics.
            i64 known = has_draw ? __ldcg(&maxima[draw]) : 0;
            double largest = __longlong_as_double(to_sortable(known));
            for (int f = first + threadIdx.x / span; f < stop; f += TILE_THREADS / span) {
                double* state = partial + blockIdx.x * partial_size + 2 * ((f - first) * span + column);
                // Negative squares mark a feature without a tested stratum.
                double value = k ? state[0] : formula.get_pool_identity(), squares = k ? state[1] : -1;
                i64 stratum = (i64)f * n_strata + k, plane = first_plane[f];
                double weight = weights[stratum];
                if (has_draw && weight == weight) {
                    int planes = first_plane[f + 1] - plane;
                    bool complete = planes < levels[f];
                    FeatureTable table{
                        tile + (plane - first_plane[first]) * pitch + column * (groups - 1),
                        totals + plane * n_strata + k, complete ? nullptr : missing + stratum * groups,
                        bounds + k * groups, pitch, n_strata, planes, (int)levels[f], groups};
                    if (!complete) table.skip_missing(codes + f * padded_rows, order + (i64)draw * n);
                    double discrepancy = table.discrepancy(formula.kind);
                    double term = formula.compute_stratum_value(discrepancy, weight, shifts[stratum]);
                    value = formula.pool_values(value, term);
                    squares = formula.pool_values(fmax(squares, 0.0), term * term);
                }
                if (k < n_strata - 1) {
                    state[0] = value, state[1] = squares;
                    continue;
                }
                ScoreScale scale(coefficients + 4 * (i64)f);
                if (squares >= 0) largest = scale.update_maximum(largest, formula.root ? squares : value);
                record_statistic(value, f, 0, squares >= 0, thresholds, nullptr, exceedances);
            }
            i64 score = to_sortable(__double_as_longlong(largest));
            if (score > known) atomicMax(&maxima[draw], score);
        }
    }
}
