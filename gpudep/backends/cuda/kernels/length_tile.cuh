// The lengths of a tile of edges. A block computes the tile, and a thread 4 by 4 of it.

#include "edge_keys.cuh"

enum Metric;
constexpr int DIM = 16, PER_THREAD = 4, TILE = DIM * PER_THREAD, DEPTH = 16;

// The row (below TILE) or TILE + the column whose point this thread loads.
__device__ inline int get_tile_slot() { return threadIdx.x % (2 * TILE); }

// Call `store(row, column, length)` for this thread's edges. `point` is that of its slot. Each sum
// runs in the order of the members.
template <typename Store>
__device__ __forceinline__ void compute_tile(const double* __restrict__ values,
                                             const i64* __restrict__ members, i64 n_members, i64 n,
                                             int point, int metric, Store store) {
    __shared__ double points[DEPTH][2 * TILE];
    int row = threadIdx.x / DIM, column = threadIdx.x % DIM;
    double sums[PER_THREAD][PER_THREAD] = {};
    for (i64 first = 0; first < n_members; first += DEPTH) {
        int depth = min((i64)DEPTH, n_members - first);
        for (int v = threadIdx.x / (2 * TILE); v < depth; v += DIM * DIM / (2 * TILE))
            points[v][get_tile_slot()] = values[members[first + v] * n + point];
        __syncthreads();
        auto add_all = [&](auto add) {
            for (int v = 0; v < depth; v++)
#pragma unroll
                for (int i = 0; i < PER_THREAD; i++)
#pragma unroll
                    for (int j = 0; j < PER_THREAD; j++)
                        add(sums[i][j],
                            points[v][TILE + column + j * DIM] - points[v][row + i * DIM]);
        };
        if (metric == MANHATTAN) add_all([](double& sum, double delta) { sum += fabs(delta); });
        else add_all([](double& sum, double delta) { sum = fma(delta, delta, sum); });
        __syncthreads();
    }
#pragma unroll
    for (int i = 0; i < PER_THREAD; i++)
#pragma unroll
        for (int j = 0; j < PER_THREAD; j++)
            store(row + i * DIM, column + j * DIM, round_length(sums[i][j]));
}

// The length between two vertices for the metric PRECOMPUTED.
__device__ inline u32 load_length(const double* values, const i64* members, const i32* order, i64 n,
                                  int a, int b) {
    return round_length(values[members[min(a, b)] * n + order[max(a, b)]]);
}
