// Sums over the strata of dense tables. A warp takes one table, and each lane every 32nd stratum.
// It rounds in the order of host/stratum_sums.py, which explains the terms.
// constant MAX_LEVELS: 32

#include "discrepancy.cuh"

enum StratumSum;

struct PearsonFactors {
    double quadratic, linear;

    __device__ PearsonFactors(const u32* margin, int length, int levels, double n) {
        double unevenness = 0;
        for (int level = 0; level < length; level++) {
            double total = margin[level], excess = n - levels * total;
            if (total > 0) unevenness += excess * excess / (n * total);
        }
        double factor = (levels - 1) * (n - levels) / (n - 1) - unevenness / fmax(n - 2, 1.0);
        quadratic = factor > 1e-12 ? n * factor : 0.0;
        linear = n * unevenness;
    }
};

struct Terms {
    double discrepancy = 0, mean = 0, variance = 0;
    i64 df = 0, size = 0;
};

__device__ inline Terms compute_terms(const i32* cells, int height, int width, int kind) {
    Terms terms;
    u32 rows[MAX_LEVELS], columns[MAX_LEVELS];
    int row_count = 0, column_count = 0;
    for (int c = 0; c < width; c++) columns[c] = 0;
    for (int r = 0; r < height; r++) {
        u32 total = 0;
        for (int c = 0; c < width; c++) {
            total += cells[r * width + c];
            columns[c] += cells[r * width + c];
        }
        rows[r] = total;
        terms.size += total;
        row_count += total > 0;
    }
    for (int c = 0; c < width; c++) column_count += columns[c] > 0;
    if (row_count < 2 || column_count < 2) return terms;

    double n = terms.size;
    CellTerm term(kind, n);
    for (int r = 0; r < height; r++)
        for (int c = 0; c < (rows[r] ? width : 0); c++)
            terms.discrepancy += term(cells[r * width + c], (i64)rows[r] * columns[c]);
    terms.df = (row_count - 1) * (column_count - 1);
    if (kind == PEARSON) {
        PearsonFactors a(rows, height, row_count, n), b(columns, width, column_count, n);
        if (n > 3) terms.variance = 2 * a.quadratic * b.quadratic / (n * (n - 3));
        if (n > 2) terms.variance += a.linear * b.linear / ((n - 1) * ((n - 2) * (n - 2)));
        terms.mean = n * terms.df / (n - 1);
    }
    return terms;
}

extern "C" __global__ void sum_strata(const i32* __restrict__ counts,
                                      const i64* __restrict__ offsets,
                                      const i32* __restrict__ shapes, i64 n_tests, i32 kind,
                                      double* sums) {
    i64 test = thread_index() / WARP;
    if (test >= n_tests) return;
    int height = shapes[2 * test], width = shapes[2 * test + 1], area = height * width;
    i64 n_strata = area ? (offsets[test + 1] - offsets[test]) / area : 0;
    Terms total;
    for (i64 first = 0; first < n_strata; first += WARP) {
        Terms terms;
        if (i64 stratum = first + lane_index(); stratum < n_strata)
            terms = compute_terms(counts + offsets[test] + stratum * area, height, width, kind);
        total.df += terms.df;
        total.size += terms.size;
        for (u32 lanes = __ballot_sync(ALL_LANES, terms.df > 0); lanes; lanes &= lanes - 1) {
            int lane = __ffs(lanes) - 1;
            total.discrepancy += __shfl_sync(ALL_LANES, terms.discrepancy, lane);
            total.mean += __shfl_sync(ALL_LANES, terms.mean, lane);
            total.variance += __shfl_sync(ALL_LANES, terms.variance, lane);
        }
    }
    i64 df = warp_sum(total.df), size = warp_sum(total.size);
    if (lane_index() == 0) {
        double* row = sums + test * (SIZE + 1);
        row[DISCREPANCY] = total.discrepancy;
        row[MEAN_DISCREPANCY] = total.mean;
        row[VARIANCE] = total.variance;
        row[DF] = df;
        row[SIZE] = size;
    }
}
