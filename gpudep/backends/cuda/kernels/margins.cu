// Packing the arrays of `Margins` in types.py into one record for each stratum.

#include "discrepancy.cuh"
#include "margins.cuh"

// `_compute_constants` in cpu/shuffle_sampler.py
__device__ inline void add_constants(Stratum& stratum, const Margins& m, int kind) {
    if (kind == ENTROPY) {
        stratum.rest = m.n * plain_log(m.n);
        for (int r = 0; r < m.height; r++) stratum.rest -= m.rows[r] * plain_log(m.rows[r]);
        for (int c = 0; c < m.width; c++) stratum.rest -= m.columns[c] * plain_log(m.columns[c]);
        return;
    }
    u64 a = 0, b = 0, n = m.n;
    for (int r = 0; r < m.height; r++) a += (u64)m.rows[r] * m.rows[r];
    for (int c = 0; c < m.width; c++) b += (u64)m.columns[c] * m.columns[c];
    u64 rest = (a % n) * (b % n);
    stratum.integer_part = a / n * b + a % n * (b / n) + rest / n;
    stratum.rest = (double)(rest % n) / n;
}

extern "C" __global__ void pack_strata(
    const i64* __restrict__ first_row, const i64* __restrict__ first_column,
    const i64* __restrict__ size, const i64* __restrict__ sampler,
    const double* __restrict__ weight, const double* __restrict__ shift,
    const i32* __restrict__ rows, const i32* __restrict__ columns, i32 kind, i64 stratum_count,
    u64* packed_strata) {
    i64 k = thread_index();
    if (k >= stratum_count) return;
    i32 height = first_row[k + 1] - first_row[k], width = first_column[k + 1] - first_column[k];
    Stratum stratum{first_row[k], first_column[k], height, width, (i32)size[k], (i32)sampler[k],
                    weight[k],    shift[k],        0,      0};
    add_constants(stratum, Margins(stratum, rows, columns), kind);
    ((Stratum*)packed_strata)[k] = stratum;
}
