// Tempering, bit for bit that of cpu/tempering.py, which explains it. A warp runs one test, and
// each lane is a particle. All lanes must call each method but `accept` together.
//
//     Tempering tempering(key);
//     tempering.start(null_statistic, threshold, origin, root_count, min_pvalue);
//     while (tempering.advance()) {
//         // Overwrite this lane's particle with that of the lane `tempering.ancestor`.
//         for (...) if (tempering.accept(proposed_statistic)) ...
//     }
//     tempering.write_estimate(estimates + 2 * test);

#include "exponential.cuh"
#include "random_stream.cuh"

// Adds the lanes' values from the first to the last, as a CPU loop does.
__device__ inline double sum_lanes_in_order(double value) {
    double total = 0;
#pragma unroll 4
    for (int lane = 0; lane < WARP; lane++) total += __shfl_sync(ALL_LANES, value, lane);
    return total;
}

struct Tempering {
    static constexpr double STEP_DEVIATIONS = 0.15, MAX_LOG_STEP = 1.5, SMOOTHING = 0.25;
    static constexpr double MIN_EFFECTIVE_FRACTION = 0.7, FINAL_TAIL_FRACTION = 0.25;
    static constexpr double BOUND_MARGIN = 4, AUTOCORRELATION_TIME = 2;
    static constexpr int FINAL_SWEEPS = 8, MAX_SWEEPS = 400;

    // Of this lane's particle.
    u64 stream;
    double statistic, score, weight = 1.0 / WARP;
    int ancestor;

    // Equal in all lanes.
    double threshold, origin, threshold_score, min_pvalue;
    double beta = 0, normaliser = 1, relative_variance = 0;
    double score_variance = 0, tail_fraction = 0, final_fraction = 0;
    int sweep_count = 0, final_sweep_count = 0, root_count;

    __device__ explicit Tempering(u64 key) : stream(derive_stream(key, lane_index())) {}

    __device__ void start(double null_statistic, double test_threshold, double score_origin,
                          int score_root_count, double min_estimate) {
        statistic = null_statistic, threshold = test_threshold, origin = score_origin;
        root_count = score_root_count, min_pvalue = min_estimate;
        if (origin != origin) {
            double mean, deviation = sqrt(compute_variance(statistic, mean));
            origin = fmin(mean - 3 * deviation, threshold - deviation);
        }
        threshold_score = take_roots(threshold);
        score = compute_score(statistic);
    }

    __device__ bool accept(double proposed, double null_odds = 1) {
        double uniform = draw_uniform(stream), new_score = compute_score(proposed);
        bool is_accepted = uniform < null_odds * plain_exp((new_score - score) * beta);
        if (is_accepted) statistic = proposed, score = new_score;
        return is_accepted;
    }

    __device__ bool advance() {
        double mean, variance = compute_variance(score, mean);
        double fraction = sum_lanes_in_order(statistic >= threshold ? weight : 0.0);
        double smoothing = sweep_count++ ? SMOOTHING : 1.0;
        ancestor = lane_index();
        if (tail_fraction >= FINAL_TAIL_FRACTION) {
            final_fraction += fraction / FINAL_SWEEPS;
            return ++final_sweep_count < FINAL_SWEEPS;
        }
        score_variance += smoothing * (variance - score_variance);
        tail_fraction += smoothing * (fraction - tail_fraction);
        if (tail_fraction >= FINAL_TAIL_FRACTION) return true;
        double scale = fmax(sqrt(score_variance) / STEP_DEVIATIONS, -mean / MAX_LOG_STEP);
        if (scale > 0) raise_beta(1.0 / scale);
        return normaliser * BOUND_MARGIN >= min_pvalue && sweep_count < MAX_SWEEPS;
    }

    // Writes the tail probability and its standard error, or an upper bound and NaN.
    __device__ void write_estimate(double* estimate) const {
        if (lane_index()) return;
        if (final_fraction == 0) {
            estimate[0] = fmin(fmax(normaliser * BOUND_MARGIN, min_pvalue), 1.0);
            estimate[1] = __longlong_as_double(0x7FF8000000000000);
            return;
        }
        double sampling_variance =
            fmax(1 - final_fraction, 0.0) / (final_fraction * (WARP * FINAL_SWEEPS));
        double variance = AUTOCORRELATION_TIME * (relative_variance + sampling_variance);
        estimate[0] = normaliser * final_fraction;
        estimate[1] = estimate[0] * sqrt(variance);
    }

  private:
    __device__ double take_roots(double value) const {
        if (root_count == 0) return value;
        double root = sqrt(fmax(value - origin, 0.0));
        return root_count == 1 ? root : sqrt(root);
    }

    __device__ double compute_score(double value) const {
        return fmin(take_roots(value) - threshold_score, 0.0);
    }

    __device__ double compute_variance(double value, double& mean) const {
        mean = sum_lanes_in_order(weight * value);
        return sum_lanes_in_order(weight * ((value - mean) * (value - mean)));
    }

    __device__ void raise_beta(double increment) {
        weight *= plain_exp(increment * score);
        double total = sum_lanes_in_order(weight);
        weight /= total;
        double squares = sum_lanes_in_order(weight * weight);
        beta += increment;
        normaliser *= total;
        relative_variance += increment * increment * score_variance * squares;
        if (squares * (MIN_EFFECTIVE_FRACTION * WARP) > 1) resample();
    }

    __device__ void resample() {
        int lane = lane_index();
        double offset = __shfl_sync(ALL_LANES, lane ? 0.0 : draw_uniform(stream), 0);
        double cumulative = 0;
        int assigned = 0, copy_count = 0;
        for (int source = 0; source < WARP; source++) {
            cumulative += __shfl_sync(ALL_LANES, weight, source);
            int stop = min((int)floor(cumulative * WARP + offset), WARP);
            if (source == lane) copy_count = stop - assigned;
            assigned = stop;
        }
        // The k-th particle without a copy takes the k-th further copy.
        int rank = __popc(__ballot_sync(ALL_LANES, copy_count == 0) & ((1u << lane) - 1));
        for (int source = 0; source < WARP; source++) {
            int further_copies = max(__shfl_sync(ALL_LANES, copy_count, source) - 1, 0);
            if (copy_count == 0 && rank >= 0 && rank < further_copies) ancestor = source;
            rank -= further_copies;
        }
        statistic = __shfl_sync(ALL_LANES, statistic, ancestor);
        score = __shfl_sync(ALL_LANES, score, ancestor);
        weight = 1.0 / WARP;
    }
};
