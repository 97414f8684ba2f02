// The random tables of cpu/random_tables.py, one thread per draw.
// constant Label: u8 i32

#include "discrepancy.cuh"
#include "hypergeometric.cuh"
#include "margins.cuh"
#include "scratch.cuh"

enum Sampler;

// Calls `visit(r, c, count)` for each cell. Row 0 comes last, and gets the remainder.
template <typename Visit>
__device__ inline void sample_rows(u64 state, const Margins& m, LogFactorials factorials,
                                   Scratch<i32> remaining, Visit visit) {
    // The cumulative sums of `remaining`
    Scratch<i32> cumulative = remaining.after<i32>(m.width);
    for (int c = 0, end = 0; c < m.width; c++) cumulative[c] = end += remaining[c] = m.columns[c];
    for (int r = m.height - 1, n = m.n; r > 0; n -= m.rows[r--]) {
        int needed = m.rows[r];
        for (int sampled = 0; m.sampler == RANKS && sampled < needed; sampled += 2) {
            int rank, next_rank;
            draw_two_below(state, n - sampled, rank, next_rank);
            if (sampled + 1 == needed) next_rank = n;
            for (int c = 0; c < m.width; c++) {
                int end = cumulative[c] - (rank < cumulative[c]);
                cumulative[c] = end - (next_rank < end);
            }
        }
        for (int c = 0, available = n; c < m.width; c++) {
            int good = remaining[c];
            int count = needed;
            if (m.sampler == RANKS)
                count = good - (cumulative[c] - (c ? cumulative[c - 1] : 0));
            else if (m.sampler == CELLS)
                count = draw_hypergeometric(state, good, available, needed, factorials);
            else if (c < m.width - 1)
                count = invert_hypergeometric(state, good, available, needed,
                                              16 + 2 * (int)sqrt((double)n), factorials.table);
            remaining[c] = good - count, needed -= count, available -= good;
            visit(r, c, count);
        }
    }
    for (int c = 0; c < m.width; c++) visit(0, c, remaining[c]);
}

// Calls `visit(r, c)` for each observation, and `end_row(r)` after each row.
template <typename Visit, typename EndRow>
__device__ inline void shuffle_labels(u64 state, const Margins& m, Scratch<Label> labels,
                                      Visit visit, EndRow end_row) {
    u32 remaining = 0;
    for (int c = 0; c < m.width; c++)
        for (u32 end = remaining + m.columns[c]; remaining < end;) labels[remaining++] = c;
    for (int r = m.height - 1; r >= 0; r--) {
        for (u32 end = remaining - m.rows[r]; remaining > end; remaining--) {
            // The largest row gets the remainder.
            Label& label = labels[r ? (u32)draw_below(state, remaining) : remaining - 1];
            int c = label;
            label = labels[remaining - 1];
            visit(r, c);
        }
        end_row(r);
    }
}

__device__ inline double evaluate_by_rows(int kind, u64 state, const Margins& m,
                                          LogFactorials factorials, Scratch<i32> scratch) {
    CellTerm term(kind, m.n);
    double discrepancy = 0;
    sample_rows(state, m, factorials, scratch, [&](int r, int c, int count) {
        discrepancy += term(count, (double)m.rows[r] * m.columns[c]);
    });
    return discrepancy;
}

// No table is stored: a cell's count is its column's counter minus the row's base.
__device__ inline double evaluate_by_shuffle(int kind, u64 state, const Margins& m,
                                             const Stratum& stratum, const double* increments,
                                             const double* inverse_columns, Scratch<i32> counters) {
    Scratch<Label> labels = counters.after<Label>(m.width);
    for (int c = 0; c < m.width; c++) counters[c] = 0;
    int base = 0;
    auto count_before = [&](int c) {
        int counter = max(counters[c], base);
        counters[c] = counter + 1;
        return counter - base;
    };

    if (kind == ENTROPY || kind == PEARSON) {
        double nonlinear = 0, in_row = 0;
        auto visit = [&](int, int c) {
            double step = increments[count_before(c)];
            in_row += kind == PEARSON ? step * inverse_columns[c] : step;
        };
        shuffle_labels(state, m, labels, visit, [&](int r) {
            nonlinear += kind == PEARSON ? in_row / m.rows[r] : in_row;
            in_row = 0, base += m.rows[r];
        });
        return kind == ENTROPY ? nonlinear + stratum.rest : m.n * (nonlinear - 1.0);
    }

    // Sums of squares stay in integers, which most GPUs run far faster than doubles.
    u64 pairs = 0, linear = 0, in_row = 0;
    auto visit = [&](int, int c) { pairs += (u32)count_before(c), in_row += (u32)m.columns[c]; };
    shuffle_labels(state, m, labels, visit, [&](int r) {
        linear += in_row * m.rows[r];
        in_row = 0, base += m.rows[r];
    });
    double n = m.n;
    double squares =
        ((i64)(m.n * (2 * pairs + m.n) - 2 * linear + stratum.integer_part) + stratum.rest) / n;
    if (kind == SQUARES) return squares;
    return squares - 4.0 * ((i64)(linear - stratum.integer_part) - stratum.rest) / (n * (n - 2.0));
}

// Writes `values` or, if that is null, adds the exceedances of `thresholds` to `counts`.
extern "C" __global__ void sample_statistics(
    const u64* __restrict__ keys, const i64* __restrict__ first_stratum,
    const u64* __restrict__ packed_strata, const i32* __restrict__ rows,
    const i32* __restrict__ columns, const double* __restrict__ factorials, i32 n_factorials,
    const double* __restrict__ increments, const double* __restrict__ inverse_columns,
    i32 packed_formula, const i64* __restrict__ tests, i64 n_tests, i64 first_draw, i64 n_draws,
    double* values, const double* __restrict__ thresholds, u64* counts, u32* buffer,
    i64 thread_words) {
    Formula formula(packed_formula);
    Scratch<i32> scratch = get_scratch(buffer, thread_words);
    u64 count = 0;  // of this thread's draws of the current test
    for (i64 index = thread_index(); index < n_tests * n_draws; index += thread_total()) {
        i64 row = index / n_draws, offset = index % n_draws;
        i64 test = tests[row], draw = first_draw + offset;
        double value = formula.get_pool_identity();
        for (i64 k = first_stratum[test]; k < first_stratum[test + 1]; k++) {
            const Stratum& stratum = ((const Stratum*)packed_strata)[k];
            Margins m(stratum, rows, columns);
            u64 state = derive_stream(derive_stream(keys[test], k - first_stratum[test]), draw);
            double discrepancy =
                m.sampler == SHUFFLE
                    ? evaluate_by_shuffle(formula.kind, state, m, stratum, increments,
                             inverse_columns + stratum.first_column, scratch)
                    : evaluate_by_rows(formula.kind, state, m, {factorials, n_factorials}, scratch);
            double term = formula.compute_stratum_value(discrepancy, stratum.weight, stratum.shift);
            value = formula.pool_values(value, term);
        }
        if (values) {
            values[index] = value;
            continue;
        }
        count += value >= thresholds[row];
        if (count && offset + thread_total() >= n_draws) atomicAdd(&counts[row], count), count = 0;
    }
}

// Calls `add(cell, count)` to build one draw's pooled table from the strata `first:stop`.
template <typename Add>
__device__ inline void pool_strata(u64 key, i64 draw, const Stratum* first, const Stratum* stop,
                                   const i32* rows, const i32* columns, LogFactorials factorials,
                                   const i64* row_offsets, const i64* column_offsets,
                                   Scratch<i32> scratch, Add add) {
    for (const Stratum* stratum = first; stratum < stop; stratum++) {
        Margins m(*stratum, rows, columns);
        u64 state = derive_stream(derive_stream(key, stratum - first), draw);
        auto add_cell = [&](int r, int c, int count) {
            add(row_offsets[stratum->first_row + r] + column_offsets[stratum->first_column + c], count);
        };
        if (m.sampler == SHUFFLE) {
            auto visit = [&](int r, int c) { add_cell(r, c, 1); };
            shuffle_labels(state, m, scratch.after<Label>(0), visit, [](int) {});
        } else {
            sample_rows(state, m, factorials, scratch, add_cell);
        }
    }
}

extern "C" __global__ void sample_tables(
    const u64* __restrict__ keys, const i64* __restrict__ first_stratum,
    const u64* __restrict__ packed_strata, const i32* __restrict__ rows,
    const i32* __restrict__ columns, const double* __restrict__ factorials, i32 n_factorials,
    const i64* __restrict__ row_offsets, const i64* __restrict__ column_offsets, i64 size,
    i64 first_draw, i64 n_draws, i32* tables, u32* buffer, i64 thread_words) {
    Scratch<i32> scratch = get_scratch(buffer, thread_words);
    const Stratum* strata = (const Stratum*)packed_strata;
    for (i64 draw = thread_index(); draw < n_draws; draw += thread_total()) {
        // An atomic addition does not wait for memory, as a non-atomic one would.
        auto add = [&](i64 cell, int count) { atomicAdd(&tables[draw * size + cell], count); };
        pool_strata(keys[0], first_draw + draw, strata, strata + first_stratum[1], rows, columns,
                    {factorials, n_factorials}, row_offsets, column_offsets, scratch, add);
    }
}

extern "C" __global__ void __launch_bounds__(128, 1) count_pooled(
    const u64* __restrict__ keys, const i64* __restrict__ first_stratum,
    const u64* __restrict__ packed_strata, const i32* __restrict__ rows,
    const i32* __restrict__ columns, const double* __restrict__ factorials, i32 n_factorials,
    const i64* __restrict__ row_offsets, const i64* __restrict__ column_offsets,
    const i64* __restrict__ first_cell, const double* __restrict__ center,
    const i64* __restrict__ first_axis, const double* __restrict__ axes,
    const i64* __restrict__ tests, i64 n_tests, i64 first_draw, i64 n_draws,
    const double* __restrict__ thresholds, u64* counts, u32* buffer, i64 thread_words) {
    Scratch<i32> table = get_scratch(buffer, thread_words);
    const Stratum* strata = (const Stratum*)packed_strata;
    for (i64 index = thread_index(); index < n_tests * n_draws; index += thread_total()) {
        i64 row = index / n_draws, test = tests[row];
        int cell_count = first_cell[test + 1] - first_cell[test];
        for (int cell = 0; cell < cell_count; cell++) table[cell] = 0;
        pool_strata(keys[test], first_draw + index % n_draws, strata + first_stratum[test],
                    strata + first_stratum[test + 1], rows, columns, {factorials, n_factorials},
                    row_offsets, column_offsets, table.after<i32>(cell_count),
                    [&](i64 cell, int count) { table[cell] += count; });
        double statistic = 0;
        for (i64 start = first_axis[test]; start < first_axis[test + 1]; start += cell_count) {
            double projection = 0;
            for (int cell = 0; cell < cell_count; cell++)
                projection += (table[cell] - center[first_cell[test] + cell]) * axes[start + cell];
            statistic += projection * projection;
        }
        if (statistic >= thresholds[row]) atomicAdd(&counts[row], 1ull);
    }
}
