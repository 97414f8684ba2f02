// The exponential function from basic arithmetic, bit for bit that of runtime/exponential.py.

#include "common.cuh"

__device__ inline double plain_exp(double value) {
    constexpr double ROUNDING_OFFSET = 0x1.8p52;
    constexpr double LOG_2_HIGH = 0.6931471805599453, LOG_2_LOW = 2.3190468138462996e-17;
    constexpr double COEFFICIENTS[] = {
        1.0 / 479001600, 1.0 / 39916800, 1.0 / 3628800, 1.0 / 362880, 1.0 / 40320, 1.0 / 5040,
        1.0 / 720,       1.0 / 120,      1.0 / 24,      1.0 / 6,      1.0 / 2,     1.0,
        1.0};
    value = fmin(fmax(value, -700.0), 700.0);
    double shifted = value * 1.4426950408889634 + ROUNDING_OFFSET;
    double exponent = shifted - ROUNDING_OFFSET;
    double remainder = fma(exponent, -LOG_2_LOW, fma(exponent, -LOG_2_HIGH, value));
    double series = 0;
#pragma unroll
    for (int index = 0; index < 13; index++) series = fma(series, remainder, COEFFICIENTS[index]);
    return series * __longlong_as_double((u64)(__double_as_longlong(shifted) + 1023) << 52);
}
