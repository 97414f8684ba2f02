// The Markov chain of cpu/table_tempering.py. A block of one warp runs one test.

#include "discrepancy.cuh"
#include "hypergeometric.cuh"
#include "margins.cuh"
#include "tempering.cuh"

constexpr int STEPS_PER_FREE_CELL = 4;
constexpr double MAX_SWAP_DEVIATIONS = 3;

__device__ inline double compute_value(Formula formula, const Stratum& stratum, double discrepancy) {
    if (formula.root) discrepancy = fmax(discrepancy, 0.0);
    return formula.compute_stratum_value(discrepancy, stratum.weight, stratum.shift);
}

// Fills a lane's `cells`, which lie WARP apart, and returns their discrepancy.
__device__ inline double sample_null(u64& state, int kind, const Margins& m,
                                     LogFactorials factorial, i32* cells) {
    CellTerm term(kind, m.n);
    double discrepancy = 0;
    for (int c = 0; c < m.width; c++) cells[c * WARP] = m.columns[c];
    for (int r = m.height - 1, remaining = m.n; r >= 0; remaining -= m.rows[r--])
        for (int c = 0, needed = m.rows[r], available = remaining; c < m.width; c++) {
            int good = cells[c * WARP];
            int count = draw_hypergeometric(state, good, available, needed, factorial);
            cells[c * WARP] -= count;
            cells[(r * m.width + c) * WARP] = count;
            needed -= count, available -= good;
            discrepancy += term(count, (double)m.rows[r] * m.columns[c]);
        }
    return discrepancy;
}

__device__ inline void draw_two_levels(u64& state, int count, int& first, int& second) {
    first = draw_below(state, count), second = draw_below(state, count - 1);
    second += second >= first;
}

__device__ inline void try_swap(Tempering& tempering, Formula formula, const Stratum& stratum,
                                const Margins& m, LogFactorials factorial, i32* cells,
                                double& old_discrepancy) {
    int r, s, c, d;
    draw_two_levels(tempering.stream, m.height, r, s);
    draw_two_levels(tempering.stream, m.width, c, d);
    int rows[] = {r, s, r, s}, columns[] = {c, d, d, c}, old[4];
#pragma unroll
    for (int i = 0; i < 4; i++) old[i] = cells[(rows[i] * m.width + columns[i]) * WARP];
    double top = old[0] + old[2], bottom = old[1] + old[3];
    double left = old[0] + old[3], right = old[1] + old[2], total = fmax(top + bottom, 1.0);
    double deviation = sqrt(top * bottom * left * right / (total * total * total));
    int size = draw_below(tempering.stream, 1 + (int)(MAX_SWAP_DEVIATIONS * deviation)) + 1;
    if (size > min(old[0], old[1])) size = 0;

    CellTerm term(formula.kind, m.n);
    double discrepancy = old_discrepancy, log_odds = 0;
#pragma unroll
    for (int i = 0; i < 4; i++) {
        int count = i < 2 ? old[i] - size : old[i] + size;
        double product = (double)m.rows[rows[i]] * m.columns[columns[i]];
        discrepancy += term(count, product) - term(old[i], product);
        log_odds += factorial(old[i]) - factorial(count);
    }
    double delta = compute_value(formula, stratum, discrepancy) -
                   compute_value(formula, stratum, old_discrepancy);
    if (!tempering.accept(tempering.statistic + delta, plain_exp(log_odds))) return;
#pragma unroll
    for (int i = 0; i < 4; i++)
        cells[(rows[i] * m.width + columns[i]) * WARP] += i < 2 ? -size : size;
    old_discrepancy = discrepancy;
}

// `all_cells` is (cells, WARP), and `all_discrepancies` is (strata, WARP).
extern "C" __global__ void __launch_bounds__(WARP) estimate_tails(
    const u64* __restrict__ keys, const i64* __restrict__ first_stratum,
    const u64* __restrict__ packed_strata, const i32* __restrict__ rows,
    const i32* __restrict__ columns, const double* __restrict__ factorials, i32 factorial_count,
    i32 packed_formula, const double* __restrict__ thresholds, double min_pvalue,
    const i64* __restrict__ first_cell, i32* all_cells, double* all_discrepancies,
    double* estimates) {
    Formula formula(packed_formula);
    LogFactorials factorial{factorials, factorial_count};
    const Stratum* strata = (const Stratum*)packed_strata;
    i64 test = blockIdx.x, first = first_stratum[test], stop = first_stratum[test + 1];
    i32* cells = all_cells + lane_index();
    double* discrepancies = all_discrepancies + lane_index();

    Tempering tempering(keys[test]);
    double statistic = 0;
    int max_df = 0;
    for (i64 k = first; k < stop; k++) {
        Margins m(strata[k], rows, columns);
        i32* table = cells + first_cell[k] * WARP;
        discrepancies[k * WARP] = sample_null(tempering.stream, formula.kind, m, factorial, table);
        statistic += compute_value(formula, strata[k], discrepancies[k * WARP]);
        max_df = max(max_df, (m.height - 1) * (m.width - 1));
    }
    tempering.start(statistic, thresholds[test], 0.0, !formula.root, min_pvalue);
    while (tempering.advance()) {
        if (__any_sync(ALL_LANES, tempering.ancestor != lane_index())) {
            auto inherit = [&](auto& value) {
                value = __shfl_sync(ALL_LANES, value, tempering.ancestor);
            };
            for (i64 i = first_cell[first]; i < first_cell[stop]; i++) inherit(cells[i * WARP]);
            for (i64 k = first; k < stop; k++) inherit(discrepancies[k * WARP]);
        }
        for (int step = STEPS_PER_FREE_CELL * max_df * (stop - first); step > 0; step--) {
            i64 k = first + draw_below(tempering.stream, stop - first);
            try_swap(tempering, formula, strata[k], Margins(strata[k], rows, columns), factorial,
                     cells + first_cell[k] * WARP, discrepancies[k * WARP]);
        }
    }
    tempering.write_estimate(estimates + 2 * test);
}
