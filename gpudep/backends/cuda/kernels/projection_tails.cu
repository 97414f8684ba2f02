// The chain of cpu/projection_tails.py. A warp runs one form, and each lane is a particle. A
// particle's arrays are interleaved with those of the other lanes.

#include "tempering.cuh"

constexpr int FEATURE_PADDING = 8;

struct Chain {
    const float *features, *weights;
    const i64* neighbour_offsets;
    const u16* neighbours;
    float *basis, *coordinates;
    int rank, n, width;
    double min_squares;

    __device__ float& entry(int column, int row) const { return basis[(column * n + row) * WARP]; }

    __device__ float& coordinate(int column, int feature) const {
        return coordinates[((i64)column * width + feature) * WARP];
    }

    __device__ double get_degree(int row) const {
        return neighbour_offsets[row + 1] - neighbour_offsets[row];
    }

    __device__ double sum_neighbours(int column, int row, int excluded) const {
        double total = 0;
        for (i64 slot = neighbour_offsets[row]; slot < neighbour_offsets[row + 1]; slot++)
            if (neighbours[slot] != excluded) total += entry(column, neighbours[slot]);
        return total;
    }

    __device__ double swap_graph_term(int a, int b) const {
        double excess = (get_degree(a) - get_degree(b)) / (n - 2), change = 0;
        for (int column = 0; column < rank; column++) {
            double x = entry(column, a), y = entry(column, b);
            double gradient = sum_neighbours(column, a, b) - sum_neighbours(column, b, a);
            change += (y - x) * (gradient + excess * (x + y));
        }
        return change;
    }

    __device__ float move_coordinate(int column, int feature, int a, int b, float step) const {
        float slope = features[(i64)a * width + feature] - features[(i64)b * width + feature];
        return fmaf(slope, step, coordinate(column, feature));
    }

    __device__ double evaluate_swap(int a, int b, double graph_term) const {
        float numerators[FEATURE_PADDING] = {}, losses[FEATURE_PADDING] = {};
        for (int column = 0; column < rank; column++) {
            float step = entry(column, b) - entry(column, a);
            for (int offset = 0; offset < width; offset += FEATURE_PADDING)
#pragma unroll
                for (int i = 0; i < FEATURE_PADDING; i++) {
                    float moved = move_coordinate(column, offset + i, a, b, step);
                    numerators[i] = fmaf(moved * moved, weights[offset + i], numerators[i]);
                    losses[i] = fmaf(moved * moved, weights[width + offset + i], losses[i]);
                }
        }
        double numerator = graph_term, squares = rank;
#pragma unroll
        for (int i = 0; i < FEATURE_PADDING; i++) numerator += numerators[i], squares -= losses[i];
        return squares > min_squares ? numerator * rank / squares : 0.0;
    }

    __device__ void apply_swap(int a, int b) const {
        for (int column = 0; column < rank; column++) {
            float x = entry(column, a), y = entry(column, b);
            for (int feature = 0; feature < width; feature++)
                coordinate(column, feature) = move_coordinate(column, feature, a, b, y - x);
            entry(column, a) = y, entry(column, b) = x;
        }
    }

    // Adds to the zeroed coordinates, and returns the graph's term.
    __device__ double project_basis() const {
        double graph_term = 0;
        for (int column = 0; column < rank; column++)
            for (int row = 0; row < n; row++) {
                float value = entry(column, row);
                for (int feature = 0; feature < width; feature++)
                    coordinate(column, feature) += value * features[(i64)row * width + feature];
                double pull = sum_neighbours(column, row, row) / 2;
                graph_term += value * (pull + get_degree(row) / (n - 2) * value);
            }
        return graph_term;
    }

    __device__ void copy_particle(int lane_offset) const {
        for (i64 i = 0; i < (i64)rank * n; i++) basis[i * WARP] = basis[i * WARP + lane_offset];
        for (i64 i = 0; i < (i64)rank * width; i++)
            coordinates[i * WARP] = coordinates[i * WARP + lane_offset];
    }
};

extern "C" __global__ void temper_forms(
    const i64* __restrict__ offsets, const float* __restrict__ features,
    const float* __restrict__ weights, const i64* __restrict__ neighbour_offsets,
    const u16* __restrict__ neighbours, const double* __restrict__ targets,
    const u64* __restrict__ keys, const float* __restrict__ observed, i32 rank, i32 n,
    const i32* __restrict__ order, const i64* __restrict__ starts, const i64* __restrict__ sizes,
    i64 step_count, double min_pvalue, double min_squares, float* bases, float* coordinates,
    double* estimates) {
    i64 form = blockIdx.x, first = offsets[form];
    int lane = lane_index(), width = offsets[form + 1] - first;
    Chain chain{features + first * n, weights + 2 * first, neighbour_offsets + form * (n + 1),
                neighbours, bases + form * rank * n * WARP + lane,
                coordinates + first * rank * WARP + lane, rank, n, width, min_squares};
    bool has_graph = chain.neighbour_offsets[n] > chain.neighbour_offsets[0];
    Tempering tempering(keys[form]);
    for (int position = 0; position < n; position++) {
        i64 start = starts[position];
        int a = order[position], b = order[start + draw_below(tempering.stream, position - start + 1)];
        for (int column = 0; column < rank; column++) {
            chain.entry(column, a) = chain.entry(column, b);
            chain.entry(column, b) = observed[column * n + a];
        }
    }
    double graph_term = chain.project_basis();
    double statistic = chain.evaluate_swap(0, 0, graph_term);
    int root_count = has_graph ? 2 : 1;
    tempering.start(statistic, targets[2 * form], targets[2 * form + 1], root_count, min_pvalue);
    while (tempering.advance()) {
        __syncwarp();
        if (tempering.ancestor != lane) chain.copy_particle(tempering.ancestor - lane);
        graph_term = __shfl_sync(ALL_LANES, graph_term, tempering.ancestor);
        __syncwarp();
        for (i64 step = 0; step < step_count; step++) {
            i64 position = draw_below(tempering.stream, n);
            int a = order[position];
            int b = order[starts[position] + draw_below(tempering.stream, sizes[position])];
            double new_term = has_graph ? graph_term + chain.swap_graph_term(a, b) : 0.0;
            if (tempering.accept(chain.evaluate_swap(a, b, new_term))) {
                chain.apply_swap(a, b);
                graph_term = new_term;
            }
        }
    }
    tempering.write_estimate(estimates + 2 * form);
}
