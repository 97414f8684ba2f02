// The successes in a sample without replacement, bit for bit as in runtime/hypergeometric.py.

#include "exponential.cuh"
#include "logarithm.cuh"
#include "random_stream.cuh"

__device__ inline int draw_hypergeometric(u64& state, int good, int total, int sample,
                                          LogFactorials factorial) {
    int bad = total - good, low = max(0, sample - bad), high = min(sample, good);
    if (low == high) return low;
    auto compute_log_weight = [&](int k) {
        return -((factorial(k) + factorial(good - k)) +
                 (factorial(sample - k) + factorial(bad - sample + k)));
    };
    double mean = (double)sample * good / total;
    double variance = mean * bad * (total - sample) / (total * (total - 1.0));
    double width = 1.7155277699214135 * sqrt(variance + 0.5) + 0.8989161620588988;
    double peak = compute_log_weight((u64)(sample + 1) * (good + 1) / (total + 2));
    for (;;) {
        double u = draw_uniform(state), v = draw_uniform(state);
        double point = (mean + 0.5) + width * ((v - 0.5) / u);
        if (point < low || point >= high + 1) continue;
        double height = compute_log_weight(point) - peak;
        if (u * (4.0 - u) - 3.0 <= height ||
            (u * (u - height) < 1.0 && 2.0 * plain_log(u) <= height))
            return point;
    }
}

// Bit for bit as in cpu/inversion.py.
__device__ inline int invert_hypergeometric(u64& state, int good, int total, int sample,
                                            int max_distance, const double* factorials) {
    int bad = total - good, mode = (double)(sample + 1) * (good + 1) / (total + 2);
    double log_probability =
        ((factorials[good] + factorials[bad]) + (factorials[sample] + factorials[total - sample]) -
         factorials[total]) -
        ((factorials[mode] + factorials[good - mode]) +
         (factorials[sample - mode] + factorials[bad + mode - sample]));
    float above = plain_exp(log_probability), below = above;
    state += STREAM_STEP;
    float remainder = (float)((int)(mix_bits(state) >> 40) + 1) * 0x1p-24f - above;
    float a = mode, b = good - mode, c = sample - mode, d = bad - sample + mode;
    for (int step = 1; step <= max_distance && remainder > 0; step++) {
        float distance = step - 1, next_distance = step;
        above *= (b - distance) * (c - distance) / ((a + next_distance) * (d + next_distance));
        below *= (a - distance) * (d - distance) / ((b + next_distance) * (c + next_distance));
        if ((remainder -= above) <= 0) return mode + step;
        if ((remainder -= below) <= 0) return mode - step;
    }
    return mode;
}
