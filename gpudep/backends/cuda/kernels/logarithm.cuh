// Logarithms from basic arithmetic, bit for bit those of runtime/logarithm.py.

#include "common.cuh"

__device__ inline double plain_log(double value) {
    constexpr i64 ROOT_HALF = 0x3FE6A09E667F3BCD, ONE = 0x3FF0000000000000;
    i64 bits = __double_as_longlong(value) + (ONE - ROOT_HALF);
    double exponent = (int)(bits >> 52) - 1023;
    double mantissa = __longlong_as_double((bits & ((1ll << 52) - 1)) + ROOT_HALF);
    double ratio = (mantissa - 1.0) / (mantissa + 1.0);
    double square = ratio * ratio;
    double series = square * (1.0 / 21);
#pragma unroll
    for (int odd = 19; odd > 1; odd -= 2) series = (series + 1.0 / odd) * square;
    return exponent * 0.6931471805599453 + 2.0 * (ratio + ratio * series);
}

__device__ __noinline__ double evaluate_stirling_series(double x) {
    double inverse = 1.0 / x;
    double square = inverse * inverse;
    double series = inverse * (1.0 / 12 - square * (1.0 / 360 - square * (1.0 / 1260)));
    return (x + 0.5) * plain_log(x) - x + 0.9189385332046728 + series;
}

struct LogFactorials {
    const double* table;
    int size;

    __device__ double operator()(int count) const {
        return count < size ? table[count] : evaluate_stirling_series(count);
    }
};
