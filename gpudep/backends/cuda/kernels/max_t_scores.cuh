// The common scale on which max-T compares features. It rounds in the order of
// host/max_t_scores.py, which explains it.

struct ScoreScale {
    double slope, intercept, gain, offset;

    __device__ ScoreScale(const double* row)
        : slope(row[0]), intercept(row[1]), gain(row[2]), offset(row[3]) {}

    // The larger of `score` and the score of `value`. Few values need the cube root.
    __device__ double update_maximum(double score, double value) const {
        double radicand = fmax(slope * value + intercept, 1e-30);
        double bound = score - (offset + 1e-6);
        if (radicand * (gain * gain * gain) <= bound * bound * bound) return score;
        double root = __longlong_as_double(__double_as_longlong(radicand) / 3 + 0x2A9F7893782DA1CE);
        for (int step = 0; step < 4; step++) root = (root + root + radicand / (root * root)) / 3.0;
        return fmax(score, gain * root + offset);
    }
};
