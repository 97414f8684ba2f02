// Conversion of matrices of small integers to codes, packed eight to a word.
// constant Value: i8 u8 i64 float double bool

#include "common.cuh"

constexpr int MISSING = -128, INVALID = -127;

__device__ inline int encode_value(Value value) {
    if (value != value) return MISSING;
    float real = value;
    // CuPy compiles with -ftz=true, under which a subnormal float compares equal to 0.
    if (sizeof(Value) == 4 && real == 0 && __float_as_uint(value) << 1) return INVALID;
    return real >= -126 && real <= 126 && (Value)(int)real == value ? (int)real : INVALID;
}

// A thread encodes 32 rows of a variable, so it writes a full sector. Neighbouring threads encode
// neighbouring variables.
extern "C" __global__ void encode_values(const Value* __restrict__ values, i64 n, i64 n_variables,
                                         i64 row_stride, i64 variable_stride, i64 words, u64* codes,
                                         i32* lows, i32* highs) {
    i64 variable = thread_index() % n_variables, first = thread_index() / n_variables * 4;
    if (first >= words) return;
    int low = 127, high = MISSING;
    for (i64 word = first; word < first + 4; word++) {
        u64 packed = 0;
#pragma unroll
        for (int i = 0; i < 8; i++) {
            i64 row = 8 * word + i;
            i64 offset = row * row_stride + variable * variable_stride;
            int code = row < n ? encode_value(values[offset]) : MISSING;
            packed |= (u64)(u8)code << 8 * i;
            if (code != MISSING) low = min(low, code), high = max(high, code);
        }
        codes[variable * words + word] = packed;
    }
    atomicMin(&lows[variable], low);
    atomicMax(&highs[variable], high);
}

extern "C" __global__ void shift_to_zero(u64* codes, i64 n_variables, i64 words,
                                         const i32* __restrict__ lows) {
    i64 index = thread_index();
    if (index >= n_variables * words) return;
    int low = lows[index / words];
    u64 packed = codes[index], shifted = 0;
    for (int i = 0; i < 8; i++) {
        int code = (i8)(packed >> 8 * i);
        shifted |= (u64)(u8)(code == MISSING ? -1 : code - low) << 8 * i;
    }
    codes[index] = shifted;
}
