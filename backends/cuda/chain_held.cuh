// A chain's matmul for up to HELD_ROWS rows. Each wave keeps its steps of x in registers for the whole of a
// unit, and multiplies those steps of every band, so shared memory carries little but the weights.
//
// The waves leave a band's sums in a slot and go on. Two more waves, one for each 8 rows, add them up and store
// the outputs.
#pragma once

#include "chain_factored.cuh"
#include "chain_ring.cuh"
#include "chain_staging.cuh"
#include "kernels/gemm.cuh"

// A line is a band of one matrix. Those of a GLU's two matrices take turns.
struct held_unit : gemm_unit {
    int lines, steps;

    __device__ __forceinline__ held_unit(const gpu_tiled_args &args, uint32_t index)
        : gemm_unit(args, index),
          lines(min(product.block_bands, bands_of(product) - first_band) << product.gated),
          steps((chunks + STEP_CHUNKS - 1) / STEP_CHUNKS) {}

    // The stages of a line.
    __device__ __forceinline__ int turns() const {
        return (steps + CHAIN_WAVES - 1) / CHAIN_WAVES;
    }
};

// A stage is a step of a line for each wave. A short step is filled up with its last chunk, which meets zeros.
DEVICE_INLINE void feed_held(const gpu_tiled_args &args, ring_loader &loader) {
    const uint64_t policy = cache_policy(true);
    for (int index = blockIdx.x; index < unit_count(args); index += gridDim.x) {
        const held_unit unit(args, index);
        const int gated = unit.product.gated, chunk = unit.product.chunk_bytes, size = unit.chunks * chunk,
                  filled = unit.steps * STEP_CHUNKS * chunk, pitch = CHAIN_WAVES * STEP_CHUNKS * chunk;
#pragma unroll 1
        for (int line = 0; line < unit.lines; line++) {
            const uint8_t *weights = unit.weights(line >> gated, line & gated);
#pragma unroll 1
            for (int at = 0; at < size; at += pitch) {
                const int bytes = min(pitch, filled - at), present = min(pitch, size - at);
                loader.open((bytes + 127) & ~127, bytes, 0);
                loader.copy(0, weights + at, present, policy);
#pragma unroll 1
                for (int place = present; place < bytes; place += chunk)
                    loader.copy(place, weights + size - chunk, chunk, policy);
            }
        }
    }
}

struct sum_slots {
    const chain_memory &memory;
    uint32_t used = 0; // through the whole chain

    __device__ __forceinline__ float4 *at(int wave, int tile, int lane) const {
        return (float4 *)(memory.work + used % HELD_SLOTS * HELD_SLOT_BYTES) +
               (wave * HELD_TILES + tile) * WAVE + lane;
    }

    template <int TILES>
    __device__ __forceinline__ void put(const float (&sums)[TILES][MMA_SUMS], int wave, int lane) {
        // A new gate counts as having opened for the round before the first.
        gate_wait(&memory.control->slot_empty[used % HELD_SLOTS], used / HELD_SLOTS + 1);
#pragma unroll
        for (int tile = 0; tile < TILES; tile++)
            *at(wave, tile, lane) = {sums[tile][0], sums[tile][1], sums[tile][2], sums[tile][3]};
        gate_arrive(&memory.control->slot_full[used++ % HELD_SLOTS]);
    }

    __device__ __forceinline__ four take_total(int tile, int lane) {
        gate_wait(&memory.control->slot_full[used % HELD_SLOTS], used / HELD_SLOTS);
        four total = {};
#pragma unroll 4
        for (int wave = 0; wave < CHAIN_WAVES; wave++) {
            const float4 part = *at(wave, tile, lane);
            total = {{total.of[0] + part.x, total.of[1] + part.y, total.of[2] + part.z, total.of[3] + part.w}};
        }
        gate_arrive(&memory.control->slot_empty[used++ % HELD_SLOTS]);
        return total;
    }
};

// A step of x, as a lane's share of the right operands. Rows that do not exist are zeros.
template <int TILES> struct held_step {
    uint4 pieces[TILES][HELD_PIECES];
    uint32_t run_sums[TILES][2];
    float units[TILES][MMA_RUN]; // of the rows whose sums the lane has

    __device__ __forceinline__ void load(const gpu_tiled_args &args, int step, bool exists, int lane) {
#pragma unroll
        for (int i = 0; i < HELD_PIECES * TILES; i++) {
            const int tile = i % TILES, piece = i / TILES;
            pieces[tile][piece] = global_load_if<16>(exists && tile * MMA_GROUPS + mma_group(lane) < args.rows,
                                                     held_piece(args, step, tile, piece, lane));
        }
#pragma unroll
        for (int tile = 0; tile < TILES; tile++) {
            const uint4 two = global_load_if<8>(exists, held_units(args, step) + tile * MMA_GROUPS +
                                                            mma_member(lane) * MMA_RUN);
            memcpy(units[tile], &two, sizeof units[tile]);
            const uint4 sums = global_load_if<8>(exists, held_run_sums(args, step, tile * MMA_GROUPS, lane));
            memcpy(run_sums[tile], &sums, sizeof run_sums[tile]);
        }
    }

    // Each instruction waits for the last with the same sums, so even one tile has two sets of them.
    template <bool BF16>
    __device__ __forceinline__ void multiply(const uint32_t (*weights)[4], int chunk,
                                             float (*sums)[MMA_SUMS]) const {
#pragma unroll
        for (int i = 0; i < 4 * TILES; i++) {
            const int operand = i / TILES, tile = i % TILES;
            const uint4 &x = pieces[tile][2 * chunk + operand / 2];
            wave_mma<BF16>(sums[i % 2], weights[operand], operand % 2 ? x.z : x.x, operand % 2 ? x.w : x.y);
        }
    }
};

// With only two waves to a scheduler no wait is hidden, so each chunk is loaded while the one before it is
// multiplied, also from one stage to the next. Planes do not pass through the ring, and are loaded a step
// ahead.
template <typename Decoder, int TILES>
DEVICE_INLINE void multiply_lines(const gpu_tiled_args &args, const held_unit &unit, const held_step<TILES> *x,
                                  const chain_memory &memory, sum_slots &slots, uint32_t stage, int wave,
                                  int lane) {
    const int gated = unit.product.gated;
    const bool twice = wave + CHAIN_WAVES < unit.steps, skips = !twice && unit.turns() > 1;
    const auto place = [&](int line, int turn) {
        return origin_of(args, unit.product, line & gated)
            .moved(unit.first_band + (line >> gated),
                   unit.first_chunk * CHUNK_COLUMNS + (turn * CHAIN_WAVES + wave) * STEP_COLUMNS);
    };
    const uint8_t *weights;
    typename Decoder::step_bits header;
    typename Decoder::chunk_bits next;
    const auto open = [&](uint32_t which) {
        weights = memory.take(which) + wave * STEP_CHUNKS * Decoder::chunk_bytes();
        if constexpr (!Decoder::PLANES) header = Decoder::template load_step<STAGED>(weights, lane);
        next = Decoder::template load_chunk<STAGED>(weights, 0, lane);
    };
    if constexpr (Decoder::PLANES) header = Decoder::load_step(place(0, 0), lane);
    open(stage);
#pragma unroll 1
    for (int line = 0; line < unit.lines; line++) {
        float totals[TILES][MMA_SUMS];
#pragma unroll
        for (int turn = 0; turn < HELD_STEPS; turn++) {
            if (turn && !twice) break;
            const auto scales = decode_header<Decoder>(header, place(line, turn), lane);
            if constexpr (Decoder::PLANES)
                header = Decoder::load_step(turn || !twice ? place(line + 1, 0) : place(line, 1), lane);
            float sums[2][MMA_SUMS] = {};
#pragma unroll
            for (int chunk = 0; chunk < STEP_CHUNKS; chunk++) {
                const typename Decoder::chunk_bits bits = next;
                if (chunk + 1 < STEP_CHUNKS) {
                    next = Decoder::template load_chunk<STAGED>(weights, chunk + 1, lane);
                } else {
                    memory.give_back(stage++);
                    if (!turn && skips) memory.give_back(stage++);
                    if (line + 1 < unit.lines || (!turn && twice)) open(stage);
                }
                uint32_t decoded[4][4];
                Decoder::decode_chunk(bits, scales, chunk, decoded);
                x[turn].template multiply<Decoder::BF16>(decoded, chunk, sums);
            }
#pragma unroll
            for (int tile = 0; tile < TILES; tile++) {
#pragma unroll
                for (int i = 0; i < MMA_SUMS && TILES == 1; i++) sums[0][i] += sums[1][i];
                if constexpr (IS_FACTORED<Decoder>) Decoder::finish(scales, x[turn].run_sums[tile], sums[tile]);
#pragma unroll
                for (int i = 0; i < MMA_SUMS; i++)
                    totals[tile][i] =
                        sums[tile][i] * x[turn].units[tile][i % MMA_RUN] + (turn ? totals[tile][i] : 0);
            }
        }
        slots.put(totals, wave, lane);
    }
}

// For a wave that has no step. The slots keep it from getting a whole round of gates ahead.
DEVICE_INLINE void pass_lines(const held_unit &unit, const chain_memory &memory, sum_slots &slots,
                              uint32_t stage, int wave, int lane) {
    const float zeros[HELD_TILES][MMA_SUMS] = {};
#pragma unroll 1
    for (int line = 0; line < unit.lines; line++) {
        memory.give_back(stage + line);
        slots.put(zeros, wave, lane);
    }
}

template <int TILES, typename Wait>
DEVICE_INLINE void run_held(const gpu_tiled_args &args, const chain_memory &memory, sum_slots &slots,
                            uint32_t &stage, Wait wait) {
    const int wave = wave_index(), lane = thread_index() % WAVE;
    if ((int)blockIdx.x >= unit_count(args)) wait();
    for (int index = blockIdx.x; index < unit_count(args); index += gridDim.x) {
        const held_unit unit(args, index);
        if (args.has_planes)
            prefetch_run_planes<GPU_BLOCK_THREADS>(args, unit.product, 0, unit.first_band,
                                                   unit.lines >> unit.product.gated);
        if (index == (int)blockIdx.x) wait();
        held_step<TILES> x[HELD_STEPS];
#pragma unroll
        for (int turn = 0; turn < HELD_STEPS; turn++)
            x[turn].load(args, unit.first_chunk / STEP_CHUNKS + turn * CHAIN_WAVES + wave,
                         turn * CHAIN_WAVES + wave < unit.steps, lane);
        if (wave < unit.steps)
            with_decoder<ALL_DECODERS>(unit.product, [&](auto decoder) {
                multiply_lines<held_decoder<decltype(decoder)>>(args, unit, x, memory, slots, stage, wave,
                                                                lane);
            });
        else
            pass_lines(unit, memory, slots, stage, wave, lane);
        stage += unit.lines * unit.turns();
    }
}

// What the sums of the lane's two rows are multiplied by.
DEVICE_INLINE float2 held_row_scales(const gpu_tiled_args &args, int first_row, int lane) {
    float squares[MMA_RUN] = {};
#pragma unroll 2
    for (int step = mma_group(lane); step < (args.normalizes ? args.steps : 0); step += MMA_GROUPS) {
        const float2 two = *(const float2 *)(held_squares(args, step) + first_row);
        squares[0] += two.x;
        squares[1] += two.y;
    }
    return {norm_scale(args, wave_sum<MMA_GROUPS, MMA_MEMBERS>(squares[0])),
            norm_scale(args, wave_sum<MMA_GROUPS, MMA_MEMBERS>(squares[1]))};
}

// By the wave for one tile of rows, once the operands may be read.
DEVICE_INLINE void store_held(const gpu_tiled_args &args, sum_slots &slots, int tile, int lane) {
    const int first_row = tile * MMA_GROUPS + mma_member(lane) * MMA_RUN;
    const float2 scales = held_row_scales(args, first_row, lane);
    for (int index = blockIdx.x; index < unit_count(args); index += gridDim.x) {
        const held_unit unit(args, index);
        const gpu_product &product = unit.product;
        const bool whole = args.splits == 1;
        const int column = unit.first_band * TILE_ROWS + mma_group(lane), rows = args.rows - first_row;
        const int64_t stride = unit.destination_stride(args);
        gpu_array to = array_from(unit.destination(args), first_row * stride + column),
                  addend = array_from(product.addend, first_row * product.addend_stride + column);
#pragma unroll 1
        for (int line = 0, columns = product.columns - column; line < unit.lines;
             line += 1 + product.gated, columns -= TILE_ROWS) {
            const auto place = [&](int i, int64_t row_stride) {
                const int across = i / MMA_RUN * MMA_GROUPS;
                return spot{i % MMA_RUN * row_stride + across, i % MMA_RUN < rows && across < columns};
            };
            const auto take = [&] {
                four sums = slots.take_total(tile, lane);
#pragma unroll
                for (int i = 0; i < MMA_SUMS; i++) sums.of[i] *= i % MMA_RUN ? scales.y : scales.x;
                return sums;
            };
            float addends[MMA_SUMS] = {};
            if (whole && product.addend.data) {
                load_floats<MMA_SUMS>(addend, addends, [&](int i) { return place(i, product.addend_stride); });
                addend = array_from(addend, TILE_ROWS);
            }
            four sums = take();
            if (product.gated) {
                const four up = take();
                if (whole)
#pragma unroll
                    for (int i = 0; i < MMA_SUMS; i++) sums.of[i] = gated(args, sums.of[i], up.of[i]);
                else
                    store_floats<MMA_SUMS>(
                        {to.data + bands_of(product) * TILE_ROWS * sizeof(float), TM_TYPE_F32}, up.of,
                        [&](int i) { return place(i, stride); });
            }
#pragma unroll
            for (int i = 0; i < MMA_SUMS; i++) sums.of[i] += addends[i];
            store_floats<MMA_SUMS>(to, sums.of, [&](int i) { return place(i, stride); });
            to = array_from(to, TILE_ROWS);
        }
    }
}
