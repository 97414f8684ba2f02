// Bit planes of the levels of variables. Each stratum starts a new word of 32 rows.
// constant Code: i8 u8 i32

#include "common.cuh"

// A thread makes one word of every plane of a variable.
extern "C" __global__ void fill_planes(
    const Code* __restrict__ codes, i64 n_variables, i64 padded_rows,
    const i64* __restrict__ first_plane, const i64* __restrict__ first_row,
    const i32* __restrict__ stratum_of_word, i64 words, i32 n_strata, u32* bits, i32* totals) {
    i64 variable = thread_index() / words, word = thread_index() % words;
    if (variable >= n_variables) return;
    const Code* source = codes + variable * padded_rows + first_row[word];
    int size = first_row[word + 1] - first_row[word], cached[32];
#pragma unroll
    for (int i = 0; i < 32; i++) cached[i] = i < size ? source[i] : -1;
    int level = 0;
    for (i64 plane = first_plane[variable]; plane < first_plane[variable + 1]; plane++, level++) {
        u32 members = 0;
#pragma unroll
        for (int i = 0; i < 32; i++) members |= (u32)(cached[i] == level) << i;
        bits[plane * words + word] = members;
        if (members) atomicAdd(&totals[plane * n_strata + stratum_of_word[word]], __popc(members));
    }
}
