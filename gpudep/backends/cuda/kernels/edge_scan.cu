// The scan of host/candidate_graph.py. A list has at most WARP keys, one for each lane.

#include "length_tile.cuh"

constexpr int WARP_ROWS = TILE / (DIM * DIM / WARP);

__device__ inline u64 get_bottleneck(const u64* __restrict__ tree, int n, int first, int last) {
    u64 largest = 0;
    int left = n + first + 1, right = n + last + 1;
    for (; left < right && largest != NO_EDGE; left = (left + 1) / 2, right /= 2)
        largest = max(largest, max(tree[left], tree[right - 1]));
    return largest;
}

// Insert each lane's `key` into an ascending list, and return the list's last key.
__device__ inline u64 insert_keys(u64* list, int list_size, u64 key) {
    u64 entry = lane_index() < list_size ? list[lane_index()] : NO_EDGE;
    for (u32 lanes = __ballot_sync(ALL_LANES, key != NO_EDGE); lanes; lanes &= lanes - 1) {
        u64 inserted = __shfl_sync(ALL_LANES, key, __ffs(lanes) - 1);
        u64 previous = __shfl_up_sync(ALL_LANES, entry, 1);
        if (entry > inserted) entry = lane_index() ? max(previous, inserted) : inserted;
    }
    if (lane_index() < list_size) list[lane_index()] = entry;
    return __shfl_sync(ALL_LANES, entry, list_size - 1);
}

// A block scans TILE rows of one graph against all columns, and stores no length in global memory.
// Each warp maintains the lists of WARP_ROWS rows. `lists` must be filled with NO_EDGE.
extern "C" __global__ void __launch_bounds__(DIM * DIM, 2)
list_keys(const double* __restrict__ values, const i64* __restrict__ first_member,
          const i64* __restrict__ members, const i32* __restrict__ order, i32 metric, i32 n,
          bool is_wide, const i32* __restrict__ vertices, const u64* __restrict__ bounds,
          const u64* __restrict__ bottlenecks, const i32* __restrict__ rows, i32 n_rows,
          i32 list_size, u64* lists) {
    __shared__ u32 lengths[TILE][TILE];
    __shared__ u64 max_keys[TILE];
    u32 row_tiles = (n_rows + TILE - 1) / TILE;
    i64 graph = blockIdx.x / row_tiles, top = blockIdx.x % row_tiles * TILE;
    int height = min((i64)TILE, n_rows - top), slot = get_tile_slot();
    int n_members = first_member[graph + 1] - first_member[graph];
    members += first_member[graph];
    vertices += graph * n, bounds += graph * n, bottlenecks += graph * 2 * n;
    rows += graph * n_rows + top, lists += (graph * n_rows + top) * list_size;

    // The first lanes of a warp each hold the last key of one of its lists.
    int first_row = threadIdx.x / WARP * WARP_ROWS, lane_row = first_row + lane_index();
    u64 last_key = NO_EDGE;
    for (int left = 0; left < n; left += TILE) {
        int width = min(TILE, n - left);
        if (lane_index() < WARP_ROWS && lane_row < height) {
            int first = min(rows[lane_row], left), last = max(rows[lane_row], left + width - 1);
            max_keys[lane_row] = min(last_key, get_bottleneck(bottlenecks, n, first, last));
        }
        if (metric == PRECOMPUTED) {
            for (int i = threadIdx.x; i < height * width; i += DIM * DIM) {
                int a = vertices[rows[i / width]], b = vertices[left + i % width];
                lengths[i / width][i % width] = load_length(values, members, order, n, a, b);
            }
        } else {
            int position = slot < height ? rows[slot] : left + min(slot % TILE, width - 1);
            auto store = [&](int row, int column, u32 length) { lengths[row][column] = length; };
            compute_tile(values, members, n_members, n, order[vertices[position]], metric, store);
        }
        __syncthreads();

        for (int row = first_row; row < min(first_row + WARP_ROWS, height); row++)
            for (int column = lane_index(); column < TILE; column += WARP) {
                u64 key = NO_EDGE;
                if (column < width && lengths[row][column] <= max_keys[row] >> 32) {
                    int p = rows[row], q = left + column;
                    key = make_key(lengths[row][column], vertices[p], vertices[q], is_wide);
                    if (key > max_keys[row] || key <= max(bounds[p], bounds[q]) ||
                        key > get_bottleneck(bottlenecks, n, min(p, q), max(p, q)))
                        key = NO_EDGE;
                }
                if (!__any_sync(ALL_LANES, key != NO_EDGE)) continue;
                u64 updated = insert_keys(lists + row * list_size, list_size, key);
                if (row == lane_row) last_key = updated;
            }
        __syncthreads();
    }
}

// The pair of each listed edge, as in `EdgeList`.
extern "C" __global__ void decode_pairs(const u64* __restrict__ lists, i64 n_graphs, i32 n,
                                        bool is_wide, const i32* __restrict__ vertices,
                                        const i32* __restrict__ rows, i32 n_rows, i32 list_size,
                                        i64* pairs) {
    i64 index = thread_index(), row = index / list_size, graph = row / n_rows;
    if (graph >= n_graphs) return;
    u32 a = vertices[graph * n + rows[row]], b = decode_neighbour(lists[index], a, is_wide);
    i64 smaller = graph * n + min(a, b), larger = graph * n + max(a, b);
    pairs[index] = lists[index] == NO_EDGE ? -1 : smaller << 32 | larger;
}
