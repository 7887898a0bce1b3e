// Expert matmul for a few tokens, where the time goes to reading the weights.
//
// Pairs that have the same expert form a group, which reads its weights once. Every block finds the groups for
// itself and takes an equal share of all their bands, so the chip is full however the tokens have chosen.
#include "experts.cuh"
#include "matvec_run.cuh"

// A thread's own pair: its expert, or -1 if there is no such pair, and how many before it have the same.
struct own_pair {
    int expert, rank;
};

// Returns the number of groups.
DEVICE_INLINE int find_groups(const gpu_expert_args &args, own_pair &mine, pair_groups &found) {
    int *experts = found.experts;
    const int pair = threadIdx.x, pairs = args.pairs;
    mine = {pair < pairs ? expert_of(args, pair) : -1, 0};
    if (pair < pairs) experts[pair] = mine.expert;
    __syncthreads();
    int alike = 0, count;
#pragma unroll 4
    for (int other = 0; other < (pair < pairs ? pairs : 0); other++) {
        alike += experts[other] == mine.expert;
        mine.rank += experts[other] == mine.expert && other < pair;
    }
    const bool leads = pair < pairs && (uint32_t)mine.rank % args.group_rows == 0;
    const int number = count_before(leads, count);
    if (leads) found.groups[number] = {mine.expert, mine.rank, min(args.group_rows, alike - mine.rank)};
    __syncthreads();
    return count;
}

// Where a block's share of all the groups' bands starts.
DEVICE_INLINE int share_start(const gpu_expert_args &args, int groups, int block) {
    return (int)quotient((int64_t)block * groups * bands_of(args.tiled.products[0]), gridDim.x);
}

// The bands from number `item` of all the groups' that a block takes together.
struct stretch {
    int group, first_band, bands;

    __device__ __forceinline__ stretch(const gpu_expert_args &args, uint32_t item, int end) {
        const uint32_t all = bands_of(args.tiled.products[0]);
        group = item / all;
        first_band = item - group * all;
        bands = min(min((int)all - first_band, end - (int)item), args.run_bands);
    }
};

template <decoder_set SET>
DEVICE_INLINE piece start_reading(const gpu_expert_args &args, const band_run &run, int64_t expert,
                                  const stretch &part, int wave, int lane) {
    const gpu_product &product = args.tiled.products[0];
    const piece mine = run.piece_of(
        product, expert * args.experts.table_stride + (int64_t)part.first_band * product.band_bytes, wave);
    wave_prefetch(mine.weights, min(mine.bytes, args.tiled.prefetch_bytes), lane);
    if (SET == WITH_PLANES)
        prefetch_run_planes<MATVEC_THREADS>(args.tiled, product, (int)expert, part.first_band, part.bands);
    if (wave < 2 && args.biases[wave].data)
        for (int band = lane; band < part.bands; band += WAVE)
            prefetch_line(float_address(args.biases[wave], expert * args.bias_strides[wave] +
                                                               (part.first_band + band) * TILE_ROWS));
    return mine;
}

template <decoder_set SET> DEVICE_INLINE void guess_weights(const gpu_expert_args &args, int wave, int lane) {
    const int pairs = args.pairs, item = share_start(args, pairs, blockIdx.x);
    const stretch part(args, item, share_start(args, pairs, blockIdx.x + 1));
    const int64_t index = index_of(args, part.group);
    if (part.bands && (uint64_t)index < (uint64_t)args.experts.table_rows)
        start_reading<SET>(args, band_run(args.tiled, args.tiled.products[0], part.bands, nullptr), index, part,
                           wave, lane);
}

// A wave takes a step of a row at a time.
DEVICE_INLINE void stage_rows(const gpu_expert_args &args, const int *pairs, int rows, const staged_x &staged,
                              int wave, int lane) {
    constexpr int ONE_STEP = 1 << 20; // as the count of waves, it leaves stage_x no other
    const uint32_t steps = args.tiled.steps;
#pragma unroll 1
    for (uint32_t item = wave; item < rows * steps; item += MATVEC_WAVES) {
        const int row = item / steps, step = item - row * steps;
        const gpu_tiled_args one = with_row_of(args, pairs[row]);
        staged_x to = staged;
        to.rows += row * staged_row_bytes(steps);
        to.shifts += row;
        to.squares += row;
        if (one.x_direct)
            stage_x<ONE_STEP, 1, true, false>(one, to, step, lane);
        else
            stage_x<ONE_STEP, 1, false, false>(one, to, step, lane);
    }
}

DEVICE_INLINE void store_outputs(const gpu_expert_args &args, const band_run &run, const int *pairs, int expert,
                                 const stretch &part) {
    const gpu_product &product = args.tiled.products[0];
    const uint32_t columns = part.bands * TILE_ROWS;
#pragma unroll 1
    for (uint32_t item = threadIdx.x; item < columns * run.rows; item += MATVEC_THREADS) {
        const int row = item / columns, place = item - row * columns,
                  column = part.first_band * TILE_ROWS + place;
        float sum = bias_of(args, 0, expert, column), up = bias_of(args, 1, expert, column);
        if (has_weights(args, expert)) run.add_up(product, place / TILE_ROWS, row, place % TILE_ROWS, sum, up);
        store_pair(args, pairs[row], column, sum, up);
    }
}

template <decoder_set SET> DEVICE_INLINE void expert_matvec(const gpu_expert_args &args) {
    extern __shared__ __align__(16) uint8_t memory[];
    pair_groups &found = *(pair_groups *)memory;
    uint8_t *work = memory + sizeof found;
    const int wave = wave_index(), lane = threadIdx.x % WAVE;
    if (args.guesses) guess_weights<SET>(args, wave, lane);
    // In this order, the next kernel finds the indices written when it guesses.
    wait_for_previous_kernel();
    let_next_kernel_start();

    own_pair mine;
    const int count = find_groups(args, mine, found), end = share_start(args, count, blockIdx.x + 1);
#pragma unroll 1
    for (int item = share_start(args, count, blockIdx.x); item < end;) {
        const stretch part(args, item, end);
        const pair_group group = found.groups[part.group];
        gpu_tiled_args tiled = args.tiled;
        tiled.rows = group.rows;
        const staged_x staged(tiled, work);
        const band_run run(tiled, tiled.products[0], part.bands,
                           (float *)(work + staged_bytes(tiled.rows, tiled.steps)));
        const uint32_t row = mine.rank - group.first_rank;
        if (mine.expert == group.expert && row < (uint32_t)group.rows) found.pairs[row] = threadIdx.x;
        if (has_weights(args, group.expert)) {
            const piece share = start_reading<SET>(args, run, group.expert, part, wave, lane);
            __syncthreads();
            stage_rows(args, found.pairs, group.rows, staged, wave, lane);
            __syncthreads();
            const step_place origin = origin_of(args.tiled, args.tiled.products[0], share.matrix, group.expert);
            with_decoder<SET>(tiled.products[0], [&](auto decoder) {
                multiply<decltype(decoder)>(tiled, staged, share, origin.moved(part.first_band, 0), lane);
            });
        }
        __syncthreads();
        store_outputs(args, run, found.pairs, group.expert, part);
        __syncthreads();
        item += part.bands;
    }
}

KERNEL(expert_matvec, gpu_expert_args, MATVEC_THREADS, 2) {
    expert_matvec<WITHOUT_PLANES>(args);
}

KERNEL(expert_matvec_planes, gpu_expert_args, MATVEC_THREADS, 2) {
    expert_matvec<WITH_PLANES>(args);
}
