// A chain's matmul for one row. A block takes a run of bands, a batch at a time, and deals their steps to
// its waves in turn.
#pragma once

#include "chain_mail.cuh"
#include "chain_ring.cuh"
#include "kernels/experts.cuh"
#include "kernels/matvec.cuh"

// A wave's place in a run of bands, of which it takes every CHAIN_WAVES-th step.
struct band_cursor {
    int band, step;
    int steps, bands_a_turn, steps_a_turn;

    __device__ __forceinline__ band_cursor(const gpu_tiled_args &args, int first) : steps(args.steps) {
        const float inverse = __fdividef(1, (float)steps);
        band = (int)(((float)first + 0.5F) * inverse);
        step = first - band * steps;
        bands_a_turn = (int)((CHAIN_WAVES + 0.5F) * inverse);
        steps_a_turn = CHAIN_WAVES - bands_a_turn * steps;
    }

    __device__ __forceinline__ void advance() {
        const bool wraps = (step += steps_a_turn) >= steps;
        step -= wraps ? steps : 0;
        band += bands_a_turn + wraps;
    }
};

// `experts` is null unless the weights are theirs. Then the block keeps to one pair.
struct matvec_share {
    const gpu_product &product;
    int first_band, bands, pair = 0;

    __device__ __forceinline__ matvec_share(const gpu_tiled_args &args, const gpu_expert_args *experts)
        : product(product_of_block(args, blockIdx.x)) {
        first_band = (blockIdx.x - product.first_block) * product.block_bands;
        bands = min(product.block_bands, bands_of(product) - first_band);
        if (!experts) return;
        const uint32_t rank = blockIdx.x / experts->pairs, sharers = experts->pair_blocks;
        pair = blockIdx.x - rank * experts->pairs;
        first_band = bands_of(product) * rank / sharers;
        bands = rank < sharers ? bands_of(product) * (rank + 1) / sharers - first_band : 0;
    }
};

// The expert whose weights a pair is multiplied by. One that has none takes the first, and drops the sums.
DEVICE_INLINE int64_t expert_read(const gpu_expert_args &args, int64_t index) {
    return (uint64_t)index < (uint64_t)args.experts.table_rows ? index : 0;
}

// A stage is a step for each wave, which is one stretch of memory.
DEVICE_INLINE void feed_matvec(const gpu_tiled_args &args, const gpu_expert_args *experts,
                               ring_loader &loader) {
    const matvec_share share(args, experts);
    const int64_t origin = experts && share.bands > 0 ? expert_read(*experts, index_of(*experts, share.pair)) *
                                                            experts->experts.table_stride
                                                      : 0;
    const gpu_product &product = share.product;
    const int pitch = STEP_CHUNKS * product.chunk_bytes, band_bytes = product.band_bytes;
    const band_cursor start(args, 0);
    const uint64_t policy = cache_policy(true);
    for (int first = 0; first < share.bands; first += args.batch_bands)
#pragma unroll 1
        for (int matrix = 0; matrix <= product.gated; matrix++) {
            const uint8_t *weights = (matrix ? product.up : product.weights) + origin +
                                     (int64_t)(share.first_band + first) * band_bytes;
            const int size = min(args.batch_bands, share.bands - first) * band_bytes;
            band_cursor at = start;
            for (int begin = 0, end; begin < size; begin = end) {
                at.advance();
                end = min(at.band * band_bytes + at.step * pitch, size);
                loader.open(CHAIN_WAVES * pitch, end - begin, begin);
                loader.copy(0, weights + begin, end - begin, policy);
            }
        }
}

template <typename Decoder> struct step_weights {
    typename Decoder::step_bits header;
    typename Decoder::chunk_bits bits[STEP_CHUNKS];
};

// A wave's step of each stage from `stage` to `end_stage`. `Sums` is like band_sums, and leaves `part_floats`
// for each band and wave in `partials`. With only two waves to a scheduler a wait or a branch is not hidden, so
// each step is fetched while the one before is multiplied, and a wave with no step in the last stage multiplies
// what is there.
template <typename Decoder, typename Sums>
DEVICE_INLINE void multiply_bands(const gpu_tiled_args &args, const chain_memory &memory, Sums sums,
                                  band_cursor at, step_place run, int band_bytes, int bands, uint32_t stage,
                                  uint32_t end_stage, float *partials, int part_floats, int lane) {
    const int all_chunks = args.depth / CHUNK_COLUMNS;
    const auto fetch = [&] {
        const uint8_t *from =
            memory.take(stage) + at.band * band_bytes + at.step * STEP_CHUNKS * Decoder::chunk_bytes();
        // Past the end the last chunk is taken again, against zeros.
        const int last = Decoder::WIDE ? STEP_CHUNKS : all_chunks - 1 - at.step * STEP_CHUNKS;
        step_weights<Decoder> weights;
        weights.header = load_header<Decoder, STAGED>(from, run.moved(at.band, at.step * STEP_COLUMNS), lane);
#pragma unroll
        for (int chunk = 0; chunk < STEP_CHUNKS; chunk++)
            weights.bits[chunk] = Decoder::template load_chunk<STAGED>(from, min(chunk, last), lane);
        memory.give_back(stage++);
        return weights;
    };
    const auto multiply = [&](const step_weights<Decoder> &weights, int band, int step) {
        const auto scales = decode_header<Decoder>(weights.header, run, lane);
#pragma unroll
        for (int chunk = 0; chunk < STEP_CHUNKS; chunk++)
            sums.add_chunk(weights.bits[chunk], scales, step, chunk);
        sums.end_step(step);
        sums.save(partials + band * CHAIN_WAVES * part_floats, band < bands, band != at.band, lane);
    };
    const auto turn = [&](const step_weights<Decoder> &weights, step_weights<Decoder> &next) {
        const int band = at.band, step = at.step;
        const bool more = stage != end_stage;
        at.advance();
        if (more) next = fetch();
        multiply(weights, band, step);
        return more;
    };
    step_weights<Decoder> even = fetch(), odd = {};
    if constexpr (Sums::IS_SHORT)
        while (turn(even, odd) && turn(odd, even)) continue;
    else
        while (turn(even, odd)) even = odd;
}

// x as 16-bit floats, for any format.
struct float_rows {
    static constexpr bool TAKES_PLANES = true;
    static constexpr int PART_FLOATS = TILE_ROWS;
    const gpu_tiled_args &args;
    const staged_x staged;
    float *const partials;

    __device__ __forceinline__ float_rows(const gpu_tiled_args &arguments, uint8_t *memory, int, int)
        : args(arguments), staged(arguments, memory),
          partials((float *)(memory + staged_bytes(1, arguments.steps))) {}

    // x starts `offset` elements on. It never comes by mail.
    __device__ __forceinline__ void stage(int64_t offset, const float *, int wave, int lane) const {
        gpu_tiled_args moved = args;
        moved.x = array_from(args.x, offset);
        moved.rows = 1;
        const bool few = args.steps <= 2 * CHAIN_WAVES;
        if (args.norm_weight.data)
            few ? stage_x<CHAIN_WAVES, 2, true, true>(moved, staged, wave, lane)
                : stage_x<CHAIN_WAVES, 4, true, true>(moved, staged, wave, lane);
        else
            few ? stage_x<CHAIN_WAVES, 2, true, false>(moved, staged, wave, lane)
                : stage_x<CHAIN_WAVES, 8, true, false>(moved, staged, wave, lane);
    }

    __device__ __forceinline__ float scale(int) const {
        return row_scale(args, staged, 0);
    }

    __device__ __forceinline__ float part(const float *from, int inner) const {
        return from[inner];
    }

    template <typename Call>
    __device__ __forceinline__ void with_sums(const gpu_product &product, int lane, Call call) const {
        with_decoder<ALL_DECODERS>(
            product, [&](auto decoder) { call(decoder, band_sums<decltype(decoder)>(args, staged, lane)); });
    }
};

// In a fixed order, from the waves that had a step of the band.
template <typename Rows>
DEVICE_INLINE float band_total(const Rows &x, const float *partials, const output &out) {
    float sum = 0;
#pragma unroll
    for (int wave = 0; wave < CHAIN_WAVES; wave++) {
        const float part = x.part(partials + (out.band * CHAIN_WAVES + wave) * Rows::PART_FLOATS, out.inner);
        sum += (int)((uint32_t)(wave - out.band * x.args.steps) % CHAIN_WAVES) < x.args.steps ? part : 0;
    }
    return sum;
}

// Each is NULL unless x comes by mail, or y goes by it.
struct mailboxes {
    float *in, *out;
};

template <typename Rows, typename Wait>
DEVICE_INLINE void run_matvec(const gpu_tiled_args &args, const gpu_expert_args *experts, mailboxes mail,
                              const chain_memory &memory, uint32_t &stage, Wait wait) {
    const int wave = wave_index(), lane = thread_index() % WAVE;
    const matvec_share share(args, experts);
    const gpu_product &product = share.product;
    const Rows x(args, memory.work, wave, lane);
    const band_cursor start(args, wave);
    const int64_t x_offset = experts ? pair_offset(*experts, experts->x_strides, share.pair) : 0;
    const auto prefetch_planes = [&](int expert) {
        if (Rows::TAKES_PLANES && args.has_planes && share.bands > 0)
            prefetch_run_planes<GPU_BLOCK_THREADS>(args, product, expert, share.first_band, share.bands);
    };
    prefetch_norm_weight(args);
    if (!experts) prefetch_planes(0);
#pragma unroll 1
    for (int first = 0; first == 0 || first < share.bands; first += args.batch_bands) {
        const int bands = min(args.batch_bands, share.bands - first),
                  floats = bands * CHAIN_WAVES * Rows::PART_FLOATS;
        const uint32_t stages = (uint32_t)(bands * args.steps + CHAIN_WAVES - 1) / CHAIN_WAVES;
        // A thread has one output.
        output out(args, product, share.first_band + first, bands, thread_index());
        const bool waits_last = mail.in && bands > 0;
        if (first == 0) waits_last ? team_sync<GPU_BLOCK_THREADS>() : wait();
        if (bands <= 0) return;
        const int64_t index = experts ? index_of(*experts, share.pair) : 0;
        out.load_addend(product);
        if (first == 0) x.stage(x_offset, mail.in, wave, lane);
        const int column = (share.first_band + first + out.band) * TILE_ROWS + out.inner;
        const int expert = experts ? expert_at(*experts, index) : 0,
                  read = experts ? expert_read(*experts, index) : 0;
        const float biases[] = {experts ? bias_of(*experts, 0, expert, column) : 0,
                                experts ? bias_of(*experts, 1, expert, column) : 0};
        if (experts && first == 0) prefetch_planes(read);
        team_sync<GPU_BLOCK_THREADS>();
        const float scale = x.scale(lane);
#pragma unroll 1
        for (int matrix = 0; matrix <= product.gated; matrix++, stage += stages)
            x.with_sums(product, lane, [&](auto decoder, auto sums) {
                multiply_bands<decltype(decoder)>(
                    args, memory, sums, start,
                    origin_of(args, product, matrix, read).moved(share.first_band + first, 0),
                    product.band_bytes, bands, stage, stage + stages,
                    x.partials + matrix * floats + wave * Rows::PART_FLOATS, Rows::PART_FLOATS, lane);
            });
        waits_last &&first == 0 ? wait() : team_sync<GPU_BLOCK_THREADS>();
        if (!out.inside) continue;
        const float sum = band_total(x, x.partials, out),
                    up = product.gated ? band_total(x, x.partials + floats, out) : 0;
        if (experts) {
            const bool kept = has_weights(*experts, expert);
            store_pair(*experts, share.pair, column, kept ? biases[0] + sum : 0, kept ? biases[1] + up : 0);
            continue;
        }
        const float value = out.value(args, product, scale, sum, up);
        if (mail.out) mail_send(mail.out + column, value);
        out.store(value);
    }
}
