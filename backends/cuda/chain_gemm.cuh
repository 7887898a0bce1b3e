// A chain's matmul for many rows. Each slice of a unit is a stage of weights for each of two groups of waves.
// The panels of x come through a ring of their own, since they must wait for the phase before.
#pragma once

#include "chain_ring.cuh"
#include "kernels/gemm.cuh"

enum { GROUPS = CHAIN_WAVES / GROUP_WAVES };

// Waves past the last band get that one again, since all must keep in step. Those sums are dropped.
DEVICE_INLINE void feed_gemm(const gpu_tiled_args &args, ring_loader &loader) {
    for (int index = blockIdx.x; index < unit_count(args); index += gridDim.x) {
        const gemm_unit unit(args, index);
        const int pitch = unit.product.slice_chunks * unit.product.chunk_bytes,
                  size = unit.chunks * unit.product.chunk_bytes;
        const int band_bytes = unit.product.band_bytes;
        const uint64_t policy = cache_policy(args.row_blocks == 1);
        const uint8_t *const weights[] = {unit.weights(0, 0), unit.weights(0, 1)};
        const int lasts[] = {max(bands_of(unit.product) - 1 - unit.band(0, 0), 0),
                             max(bands_of(unit.product) - 1 - unit.band(0, 1), 0)};
        for (int at = 0; at < size; at += pitch)
#pragma unroll 1
            for (int first = 0; first < CHAIN_WAVES; first += GROUP_WAVES) {
                const int bytes = min(pitch, size - at);
                loader.open(2 * GROUP_WAVES * pitch, 2 * GROUP_WAVES * bytes, 0);
#pragma unroll
                for (int i = 0; i < 2 * GROUP_WAVES; i++) {
                    const int which = i / GROUP_WAVES, band = min(first + i % GROUP_WAVES, lasts[which]);
                    loader.copy(i * pitch, weights[which] + (int64_t)band * band_bytes + at, bytes, policy);
                }
            }
    }
}

template <int ROWS> struct panel_ring {
    static constexpr int PANEL = ROWS * PANEL_ROW_BYTES, BYTES = PANEL_STAGE_CHUNKS * PANEL;
    const chain_memory &memory;
    uint32_t slot = 0, round = 0;

    __device__ __forceinline__ void advance() {
        if (++slot == (uint32_t)panel_stages(ROWS)) slot = 0, round++;
    }

    // By one thread.
    __device__ __forceinline__ void feed(const gpu_tiled_args &args) {
        bulk_fence();
        for (int index = blockIdx.x; index < unit_count(args); index += gridDim.x) {
            const gemm_unit unit(args, index);
            const int chunks = (unit.chunks + unit.product.slice_chunks - 1) & -unit.product.slice_chunks;
            for (int chunk = 0; chunk < chunks; chunk += PANEL_STAGE_CHUNKS, advance()) {
                if (round) gate_wait(&memory.control->slot_empty[slot], round - 1);
                gate_announce(&memory.control->slot_full[slot], BYTES);
                bulk_copy(memory.work + slot * BYTES, unit.panels(args) + (int64_t)chunk * PANEL, BYTES,
                          &memory.control->slot_full[slot], cache_policy(false));
            }
        }
    }

    __device__ __forceinline__ const uint8_t *take() {
        gate_wait(&memory.control->slot_full[slot], round);
        return memory.work + slot * BYTES;
    }

    __device__ __forceinline__ void give_back_previous(bool wanted) const {
        gate_arrive_if(wanted, &memory.control->slot_empty[(slot ? slot : panel_stages(ROWS)) - 1]);
    }
};

// While the tensor cores multiply one band's chunk, the wave decodes the other's.
template <int ROWS, typename Decoder>
DEVICE_INLINE void multiply_unit(const chain_memory &memory, panel_ring<ROWS> &panels, int chunks,
                                 const step_place *places, uint32_t &stage, float (*sums)[ROWS / 2], int wave,
                                 int lane) {
    constexpr int SLICE = Decoder::SLICE_CHUNKS;
    // Planes do not pass through the ring, so they are loaded a slice ahead.
    [[maybe_unused]] typename Decoder::step_bits groups[2];
    if constexpr (Decoder::PLANES)
#pragma unroll
        for (int band = 0; band < 2; band++) groups[band] = Decoder::load_step(places[band], lane);
#pragma unroll 1
    for (int left = chunks; left > 0; left -= SLICE, stage += GROUPS) {
        uint32_t weights[2][4][4];
        typename Decoder::step_scales scales[2];
        if constexpr (Decoder::PLANES)
#pragma unroll
            for (int band = 0; band < 2; band++) {
                scales[band] = Decoder::decode_step(groups[band], *places[band].planes, lane);
                groups[band] =
                    Decoder::load_step(places[band].moved(0, (chunks - left + SLICE) * CHUNK_COLUMNS), lane);
            }
        group_pin<ROWS>(sums[0]);
        group_pin<ROWS>(sums[1]);
        const uint32_t own = stage + wave / GROUP_WAVES;
        const uint8_t *first = memory.take(own) + wave % GROUP_WAVES * SLICE * Decoder::chunk_bytes(),
                      *panel = nullptr;
        const uint8_t *const slices[] = {first, first + GROUP_WAVES * SLICE * Decoder::chunk_bytes()};
        [[maybe_unused]] typename Decoder::step_bits headers[2];
        typename Decoder::chunk_bits bits[2];
#pragma unroll
        for (int band = 0; band < 2; band++) {
            if constexpr (!Decoder::PLANES)
                headers[band] = Decoder::template load_step<STAGED>(slices[band], lane);
            bits[band] = Decoder::template load_chunk<STAGED>(slices[band], 0, lane);
        }
#pragma unroll
        for (int i = 0; i < 2 * SLICE; i++) {
            const int chunk = i / 2, band = i % 2;
            if constexpr (!Decoder::PLANES)
                if (chunk == 0) scales[band] = Decoder::decode_step(headers[band], lane);
            if (i % (2 * PANEL_STAGE_CHUNKS) == 0) panel = panels.take();
            if (chunk > 0) group_wait<1>();
            if (i % (2 * PANEL_STAGE_CHUNKS) == 1) {
                panels.give_back_previous(lane == 0 && chunk > 0);
                panels.advance();
            }
            Decoder::decode_chunk(bits[band], scales[band], chunk, weights[band]);
            // Past the end the last chunk is taken again, against zeros: a branch would stall the tensor cores.
            if (chunk + 1 < SLICE)
                bits[band] = Decoder::template load_chunk<STAGED>(
                    slices[band], Decoder::WIDE ? chunk + 1 : min(chunk + 1, left - 1), lane);
            group_multiply<ROWS, Decoder::BF16>(sums[band], weights[band],
                                                panel + chunk % PANEL_STAGE_CHUNKS * panels.PANEL);
            if (i == 2 * SLICE - 3) memory.give_back(own);
        }
        // The other group keeps the tensor cores busy over this. Without it the compiler serializes them all.
        group_wait<0>();
        group_pin<ROWS>(sums[0]);
        group_pin<ROWS>(sums[1]);
        panels.give_back_previous(lane == 0);
    }
}

template <int ROWS, decoder_set SET, typename Wait>
DEVICE_INLINE void run_gemm(const gpu_tiled_args &args, const chain_memory &memory, panel_ring<ROWS> &panels,
                            uint32_t &stage, Wait wait) {
    const int wave = wave_index(), lane = thread_index() % WAVE;
    if ((int)blockIdx.x >= unit_count(args)) wait();
    for (int index = blockIdx.x; index < unit_count(args); index += gridDim.x) {
        const gemm_unit unit(args, index);
        float sums[2][ROWS / 2] = {};
        if (index == (int)blockIdx.x) wait();
        with_decoder<SET>(unit.product, [&](auto decoder) {
            const step_place places[] = {unit.place(args, wave, 0, 0), unit.place(args, wave, 1, 0)};
            multiply_unit<ROWS, decltype(decoder)>(memory, panels, unit.chunks, places, stage, sums, wave,
                                                   lane);
        });
        store_sums<ROWS>(args, index, sums);
    }
}
