// Minimum spanning forests of complete graphs, given the lengths of their edges.
// constant Point: u16 u32

#include "edge_keys.cuh"

constexpr u64 IN_TREE = 0;
constexpr int LOADS = 4;  // concurrent loads per thread

struct Candidate {
    u64 key;
    int vertex;
};

// Update this thread's vertices with the edges of `joined`, and return the nearest.
__device__ inline Candidate relax_edges(const u32* row, int joined, int n, u64* nearest) {
    Candidate best{NO_EDGE, 0};
    for (int first = threadIdx.x; first < n; first += LOADS * blockDim.x) {
        u64 keys[LOADS];
        u32 lengths[LOADS];
#pragma unroll
        for (int i = 0; i < LOADS; i++) {
            int vertex = first + i * blockDim.x;
            if (vertex == joined) nearest[vertex] = IN_TREE;
            keys[i] = vertex < n ? nearest[vertex] : IN_TREE;
            lengths[i] = keys[i] == IN_TREE ? USED : row[vertex];
        }
#pragma unroll
        for (int i = 0; i < LOADS; i++) {
            int vertex = first + i * blockDim.x;
            if (lengths[i] != USED)
                nearest[vertex] = keys[i] = min(keys[i], make_key(lengths[i], joined, vertex));
            if (keys[i] != IN_TREE && keys[i] < best.key) best = {keys[i], vertex};
        }
    }
    return best;
}

// `candidates` is double-buffered, so that each step needs only one barrier.
__device__ inline Candidate reduce_block(Candidate local, Candidate* candidates) {
    u64 min_key = warp_min(local.key);
    if (min_key == NO_EDGE ? lane_index() == 0 : local.key == min_key)
        candidates[threadIdx.x / WARP] = local;
    __syncthreads();
    Candidate best = candidates[0];
    for (int warp = 1; warp < blockDim.x / WARP; warp++)
        if (candidates[warp].key < best.key) best = candidates[warp];
    return best;
}

// Prim's algorithm k times, one block per graph.
extern "C" __global__ void __launch_bounds__(512)
run_prim(u32* all_lengths, i32 n, i32 k, i64 capacity, u16* all_edges) {
    extern __shared__ u64 nearest[];
    __shared__ Candidate candidates[2][512 / WARP];
    u32* lengths = all_lengths + (i64)blockIdx.x * n * n;
    u16* edges = all_edges + (i64)blockIdx.x * 2 * capacity;
    for (int forest = 0; forest < k; forest++) {
        // An unreachable vertex is selected last, and starts a new tree.
        for (int vertex = threadIdx.x; vertex < n; vertex += blockDim.x)
            nearest[vertex] = (u64)USED << 32 | vertex;
        __syncthreads();
        for (int step = 1, joined = 0; step < n; step++) {
            Candidate best = relax_edges(lengths + (i64)joined * n, joined, n, nearest);
            best = reduce_block(best, candidates[step % 2]);
            joined = best.vertex;
            if (threadIdx.x || best.key >> 32 == USED) continue;
            Endpoints edge(best.key);
            lengths[(i64)edge.a * n + edge.b] = lengths[(i64)edge.b * n + edge.a] = USED;
            edges[0] = edge.a, edges[capacity] = edge.b;
            edges++;
        }
    }
}

// Map the endpoints of edges from vertices to points, the smaller first.
extern "C" __global__ void map_to_points(Point* edges, i64 n_graphs, i64 capacity,
                                         const i32* __restrict__ order, i32 n) {
    i64 graph = thread_index() / capacity;
    if (graph >= n_graphs) return;
    Point* edge = edges + graph * capacity + thread_index();
    if (edge[0] == n) return;
    int a = order[edge[0]], b = order[edge[capacity]];
    edge[0] = min(a, b), edge[capacity] = max(a, b);
}
