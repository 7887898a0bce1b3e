// TOP_K of rows of any length: see top_k_args.h.
#include "data_primitives.cuh"
#include "fours.cuh"
#include "top_k_args.h"

constexpr int FEW_KEYS = 2 * TOP_K_THREADS; // which are quicker to rank one by one than to sort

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

// A score that `wanted` or more of the threads' reach, and usually not many more. Each group of threads finds
// its share of those.
DEVICE_INLINE float bound_of(float own, int wanted) {
    constexpr int GROUP = 32;
    __shared__ __align__(16) float scores[TOP_K_THREADS];
    scores[threadIdx.x] = own;
    wave_barrier();
    int rank = 0;
#pragma unroll
    for (int i = 0; i < GROUP; i++)
        if (scores[threadIdx.x / GROUP * GROUP + i] > own) rank++;
    return -block_reduce<true>(rank * (TOP_K_THREADS / GROUP) < wanted ? -own : -INFINITY);
}

// A thread's elements are a block apart. The greater score comes first, and one that is outside is NaN.
template <int ITEMS>
DEVICE_INLINE void load_scores(const gpu_top_k_args &args, gpu_array x, int count, float (&scores)[ITEMS]) {
    const auto column = [](int i) { return i * TOP_K_THREADS + (int)threadIdx.x; };
    if (args.x_stride == 1 && count == ITEMS * TOP_K_THREADS) {
        load_floats<ITEMS>(array_from(x, threadIdx.x), scores, [](int i) {
            return spot{i * TOP_K_THREADS, true};
        });
    } else {
        load_floats<ITEMS>(x, scores, [&](int i) {
            return spot{(uint32_t)min(column(i), count - 1) * args.x_stride, true};
        });
#pragma unroll
        for (int i = 0; i < ITEMS; i++)
            if (column(i) >= count) scores[i] = NAN;
    }
    if (!(args.flags & TM_TOP_K_SMALLEST)) return;
#pragma unroll
    for (float &score : scores) score = -score;
}

template <int ITEMS, typename Test> DEVICE_INLINE uint32_t bits_where(const float (&scores)[ITEMS], Test test) {
    uint32_t bits = 0;
#pragma unroll
    for (int i = 0; i < ITEMS; i++)
        if (test(scores[i])) bits += 1U << i;
    return bits;
}

// A bit for each of a thread's elements that may be among the first `wanted` of a part's `count`, which start
// at `x`.
template <int ITEMS>
DEVICE_INLINE uint32_t candidates_of(const gpu_top_k_args &args, gpu_array x, int count, int wanted) {
    const int own = (uint32_t)(count - threadIdx.x + TOP_K_THREADS - 1) / TOP_K_THREADS;
    const uint32_t inside = own ? ~0U >> (32 - own) : 0;
    if (wanted > TOP_K_THREADS) return inside;
    float scores[ITEMS], best = -INFINITY;
    load_scores(args, x, count, scores);
#pragma unroll
    for (const float score : scores) best = fmaxf(best, score);
    const float bound = bound_of(best, wanted);
    const uint32_t chosen = inside & bits_where(scores, [&](float score) { return !(score < bound); });
    if (block_reduce<false>((float)__popc(chosen)) <= FEW_KEYS) return chosen;
    // Many may be equal, as masked logits are. Those that the bound counted, and the ones before them, are
    // enough.
    const uint32_t equal = bits_where(scores, [&](float score) { return score == bound; });
    const int last = (int)block_reduce<true>(best != bound ? 0 : (float)(__ffs(equal | 1U << 31) - 1));
    return chosen & ~(equal & ~1U << last);
}

// A bitonic network whose every step puts the lesser key first, so that absent keys act as the greatest.
DEVICE_INLINE void sort_keys(uint64_t *keys, int count) {
    for (int half = 1; half < count; half *= 2) {
        for (int apart = half; apart; apart /= 2) {
            for (int pair = threadIdx.x, low; (low = pair + (pair & -apart)) < count; pair += TOP_K_THREADS) {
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
    for (int64_t rank = (int64_t)args.columns + threadIdx.x; part == 0 && rank < args.kept;
         rank += TOP_K_THREADS)
        store_index(args, at.of[0], rank, -1);
    if (count == 0) return;
    const gpu_array x = array_from(args.x, at.of[1] + first * args.x_stride);
    uint32_t chosen = count <= FEW_ITEMS * TOP_K_THREADS ? candidates_of<FEW_ITEMS>(args, x, count, wanted)
                                                         : candidates_of<TOP_K_ITEMS>(args, x, count, wanted);
    // Reading the few again costs less than picking them from registers.
    for (int slot = chosen ? atomicAdd(&found, __popc(chosen)) : 0; chosen; chosen &= chosen - 1) {
        const int column = (__ffs(chosen) - 1) * TOP_K_THREADS + threadIdx.x;
        keys[slot++] =
            tm_top_k_key(args.flags, tm_float_load(x.type, x.data, column * args.x_stride), first + column);
    }
    __syncthreads();
    const int candidates = found;
    if (candidates > FEW_KEYS) sort_keys(keys, candidates);
    for (int i = threadIdx.x; i < candidates; i += TOP_K_THREADS) {
        const uint64_t key = keys[i];
        int rank = candidates > FEW_KEYS ? i : 0;
#pragma unroll 4
        for (int other = 0; other < (candidates > FEW_KEYS ? 0 : candidates); other++)
            rank += keys[other] < key;
        if (rank < wanted) store_key(args, row, at.of[0], part, rank, key);
    }
}

DEVICE_INLINE int count_lesser(const uint64_t *keys, int length, uint64_t key) {
    int count = 0;
    while (length > 0) {
        const int half = length / 2;
        const bool is_lesser = keys[count + half] < key;
        count += is_lesser ? half + 1 : 0;
        length = is_lesser ? length - half - 1 : half;
    }
    return count;
}

// A key's place in a merged list is the count of lesser keys in the lists that make it. A team has a key and
// shares those lists out. Neighbouring teams have the same place in their lists, and so about as much to do.
KERNEL(top_k_merge, gpu_top_k_args, GPU_BLOCK_THREADS) {
    const gpu_key_lists &from = args.from;
    const int64_t item = grid_thread() >> args.team_shift, row_items = (int64_t)from.count * from.length,
                  row = quotient(item, row_items);
    const uint32_t place = (uint32_t)(item - row * row_items) / from.count,
                   own = (uint32_t)(item - row * row_items) - place * from.count;
    const int team = 1 << args.team_shift, member = threadIdx.x & (team - 1), merged = own >> args.merge_shift;
    const uint64_t *keys = from.keys + row * from.total;
    const bool exists = row < args.row_count && own * from.length + place < (uint32_t)from.total;
    const int end = exists ? min((merged + 1) << args.merge_shift, from.count) : 0;
    start_in_order();
    const uint64_t key = exists ? keys[own * from.length + place] : 0;
    int rank = member ? 0 : (int)place;
    for (int list = (merged << args.merge_shift) + member; list < end && rank < args.to.length; list += team)
        if (list != own)
            rank +=
                count_lesser(keys + list * from.length, min(from.total - list * from.length, from.length), key);
    for (int distance = 1; distance < team; distance *= 2) rank += value_across(rank, distance);
    if (!exists || member || rank >= args.to.length) return;
    store_key(args, row, tm_loop_offsets(&args.rows, args.first_row + row).of[0], merged, rank, key);
}
