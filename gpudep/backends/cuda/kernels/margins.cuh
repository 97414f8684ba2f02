// The strata of a batch of tests, as `upload_margins` in margins.py provides them.

#include "common.cuh"

// A stratum's parameters in eight words, which a warp reads together.
struct Stratum {
    i64 first_row, first_column;
    i32 height, width, size, sampler;
    double weight, shift;
    u64 integer_part;  // The margins' term of the discrepancy is `integer_part` plus `rest`.
    double rest;
};
static_assert(sizeof(Stratum) == 64);

struct Margins {
    const i32 *rows, *columns;
    int height, width, n, sampler;

    __device__ Margins(const Stratum& stratum, const i32* all_rows, const i32* all_columns)
        : rows(all_rows + stratum.first_row), columns(all_columns + stratum.first_column),
          height(stratum.height), width(stratum.width), n(stratum.size), sampler(stratum.sampler) {}
};
