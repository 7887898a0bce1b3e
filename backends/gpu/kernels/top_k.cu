// TOP_K of rows of any length: see top_k_args.h.
#include "fours.cuh"
#include "top_k_args.h"

DEVICE_INLINE void store_index(const gpu_top_k_args &args, int64_t y_offset, int64_t rank, int64_t index) {
    tm_index_store(args.y.type, args.y.data, y_offset + rank * args.y_stride, index);
}

DEVICE_INLINE void store_key(const gpu_top_k_args &args, int64_t row, int64_t y_offset, int list, int rank,
                             uint64_t key) {
    if (args.to.keys)
        args.to.keys[row * args.to.total + list * args.to.length + rank] = key;
    else
        store_index(args, y_offset, rank, (uint32_t)key);
}

// A key that `wanted` or more of the threads' keys do not exceed, and usually not many more. The threads are
// dealt out to groups, each of which finds its share of those.
DEVICE_INLINE uint64_t bound_of(uint64_t own, int wanted) {
    constexpr int GROUP = 32;
    __shared__ __align__(16) uint64_t keys[TOP_K_THREADS], bounds[TOP_K_THREADS / GROUP];
    const uint32_t groups = blockDim.x / GROUP, group = threadIdx.x & (groups - 1);
    keys[threadIdx.x] = own;
    __syncthreads();
    uint32_t rank = 0;
#pragma unroll
    for (int i = 0; i < GROUP; i++) rank += keys[i * groups + group] < own;
    if (rank == (wanted - 1) / groups) bounds[group] = own;
    __syncthreads();
    uint64_t bound = 0;
    for (uint32_t i = 0; i < groups; i++) bound = max(bound, bounds[i]);
    return bound;
}

// A bit for each of a thread's elements that may be among the first `wanted` of a part's `count`, which start
// at `x`. Its elements are a block apart.
template <int ITEMS>
DEVICE_INLINE uint32_t candidates_of(const gpu_top_k_args &args, gpu_array x, int count, int wanted) {
    const int threads = blockDim.x, own = (count - (int)threadIdx.x + threads - 1) >> (__ffs(threads) - 1);
    const uint32_t inside = own ? ~0U >> (32 - own) : 0;
    if (wanted > threads) return inside;
    float values[ITEMS];
    const int64_t gap = threads * args.x_stride;
    load_floats<ITEMS>(array_from(x, threadIdx.x * args.x_stride), values, [&](int i) {
        return spot{i * gap, i < own};
    });
    uint32_t orders[ITEMS], least = UINT32_MAX, least_at = 0;
#pragma unroll
    for (int i = 0; i < ITEMS; i++) {
        orders[i] = i < own ? (uint32_t)(tm_top_k_key(args.flags, values[i], 0) >> 32) : UINT32_MAX;
        if (orders[i] < least) least = orders[i], least_at = i;
    }
    uint64_t bound = bound_of((uint64_t)least << 32 | (least_at * threads + threadIdx.x), wanted);
    // From here a key has the thread's own count of its elements for a place.
    const int before = ((int)bound - (int)threadIdx.x + threads) >> (__ffs(threads) - 1);
    bound = bound >> 32 << 32 | before;
    uint32_t chosen = 0;
#pragma unroll
    for (int i = 0; i < ITEMS; i++)
        if (((uint64_t)orders[i] << 32 | i) < bound) chosen |= 1U << i;
    return chosen & inside;
}

// A bitonic network whose every step puts the lesser key first, so that absent keys act as the greatest.
DEVICE_INLINE void sort_keys(uint64_t *keys, int count) {
    for (int half = 1; half < count; half *= 2) {
        for (int apart = half; apart; apart /= 2) {
            for (int pair = threadIdx.x, low; (low = pair + (pair & -apart)) < count; pair += blockDim.x) {
                const int high = low ^ (apart == half ? 2 * half - 1 : apart);
                if (high >= count) continue;
                const uint64_t a = keys[low], b = keys[high];
                if (b < a) keys[low] = b, keys[high] = a;
            }
            __syncthreads();
        }
    }
}

// A block makes the list of a part. It has shared memory for a key of each element.
KERNEL(top_k, gpu_top_k_args, TOP_K_THREADS, 7) {
    constexpr int FEW_ITEMS = 4;
    extern __shared__ __align__(16) uint64_t keys[];
    __shared__ int found;
    const uint32_t row = blockIdx.x / args.to.count, part = blockIdx.x - row * args.to.count;
    const int first = (int)part * TOP_K_PART, count = min(args.columns - first, TOP_K_PART),
              wanted = min(args.to.length, count);
    const tm_offsets at = tm_loop_offsets(&args.rows, args.first_row + row);
    if (threadIdx.x == 0) found = 0;
    __syncthreads();
    start_in_order();
    for (int64_t rank = (int64_t)args.columns + threadIdx.x; part == 0 && rank < args.kept; rank += blockDim.x)
        store_index(args, at.of[0], rank, -1);
    if (count == 0) return;
    const gpu_array x = array_from(args.x, at.of[1] + first * args.x_stride);
    uint32_t chosen = count <= FEW_ITEMS * blockDim.x ? candidates_of<FEW_ITEMS>(args, x, count, wanted)
                                                      : candidates_of<TOP_K_ITEMS>(args, x, count, wanted);
    // Reading the few again costs less than picking them from registers.
    for (int slot = chosen ? atomicAdd(&found, __popc(chosen)) : 0; chosen; chosen &= chosen - 1) {
        const int column = (__ffs(chosen) - 1) * blockDim.x + threadIdx.x;
        keys[slot++] =
            tm_top_k_key(args.flags, tm_float_load(x.type, x.data, column * args.x_stride), first + column);
    }
    __syncthreads();
    sort_keys(keys, found);
    for (int rank = threadIdx.x; rank < wanted; rank += blockDim.x)
        store_key(args, row, at.of[0], part, rank, keys[rank]);
}

// A key's place in a merged list is the count of lesser keys in the lists that make it. A team has a key, and
// each of its threads searches one list.
KERNEL(top_k_merge, gpu_top_k_args, GPU_BLOCK_THREADS) {
    const gpu_key_lists &from = args.from;
    const int64_t item = grid_thread() >> args.merge_shift, row = quotient(item, from.total);
    const int team = 1 << args.merge_shift, member = threadIdx.x & (team - 1);
    const uint32_t place = (uint32_t)(item - row * from.total),
                   merged = place / from.length >> args.merge_shift;
    const int64_t start = (int64_t)(merged * team + member) * from.length;
    const uint64_t *keys = from.keys + row * from.total;
    start_in_order();
    const bool exists = row < args.row_count;
    const uint64_t key = exists ? keys[place] : 0;
    int rank = 0;
    for (int left = exists ? (int)tm_min(from.total - start, from.length) : 0; left > 0;) {
        const int half = left / 2;
        const bool is_lesser = keys[start + rank + half] < key;
        rank += is_lesser ? half + 1 : 0;
        left = is_lesser ? left - half - 1 : half;
    }
    for (int distance = 1; distance < team; distance *= 2) rank += value_across(rank, distance);
    if (exists && member == 0 && rank < args.to.length)
        store_key(args, row, tm_loop_offsets(&args.rows, args.first_row + row).of[0], merged, rank, key);
}
