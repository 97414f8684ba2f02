// One round of Boruvka's algorithm on a list of edges in ascending order. `tree` holds the root of
// each vertex's tree, and `shortest` the index of each tree's first outgoing edge.

#include "common.cuh"

constexpr u32 NO_INDEX = 0xFFFFFFFF;

extern "C" __global__ void find_outgoing(const i32* __restrict__ endpoints, i64 n_edges,
                                         const i32* __restrict__ tree, u32* shortest) {
    i64 edge = thread_index();
    if (edge >= n_edges) return;
    int a = tree[endpoints[edge]], b = tree[endpoints[n_edges + edge]];
    if (a == b) return;
    atomicMin(&shortest[a], (u32)edge);
    atomicMin(&shortest[b], (u32)edge);
}

// Of two trees that select the same edge, the smaller root stays a root.
extern "C" __global__ void link_trees(const i32* __restrict__ endpoints, i64 n_edges,
                                      const i32* __restrict__ tree,
                                      const u32* __restrict__ shortest, i32 n, i32* parents,
                                      bool* is_selected) {
    if (thread_index() >= n) return;
    int vertex = thread_index();
    u32 edge = shortest[vertex];
    parents[vertex] = tree[vertex];
    if (edge == NO_INDEX) return;
    int other = tree[endpoints[edge]] ^ tree[endpoints[n_edges + edge]] ^ vertex;
    if (shortest[other] == edge && vertex < other) return;
    parents[vertex] = other;
    is_selected[edge] = true;
}

extern "C" __global__ void find_roots(const i32* __restrict__ parents, i32 n, i32* tree,
                                      u32* shortest) {
    if (thread_index() >= n) return;
    int root = thread_index();
    while (parents[root] != root) root = parents[root];
    tree[thread_index()] = root;
    shortest[thread_index()] = NO_INDEX;
}
