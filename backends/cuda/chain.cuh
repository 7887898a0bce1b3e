// The kernel of kernels/chain_args.h. Eight waves compute; of four more, one loads weights, one keeps the
// barriers, and the others load a gemm's panels or store a held matmul's sums. ROWS is the most rows that a
// matmul takes at a time, or 0 in a chain of matvecs.
#pragma once

#include "chain_bytes.cuh"
#include "chain_helpers.cuh"
#include "kernels/decode.cuh"
#include "kernels/rotate.cuh"
#include "kernels/router.cuh"
#include "kernels/routing.cuh"

// The heads that a wave rotates: as few as lets a model's all be done at once.
constexpr __device__ int chain_heads(int rows) {
    return rows <= 16 ? 1 : rows / 16;
}

// The work of a phase that is not a matmul, as its own kernel's block `block` would do it.
template <int ROWS, typename Wait>
DEVICE_INLINE void run_block(const gpu_chain_args &chain, chain_phase phase, int block,
                             const chain_memory &memory, Wait wait) {
    const gpu_tiled_args &tiled = arguments_of<gpu_tiled_args>(chain, phase);
    const gpu_attention_args &attention = arguments_of<gpu_attention_args>(chain, phase);
    if (ROWS && phase.kind == CHAIN_FINISH) {
        finish_part(tiled, block, wait);
    } else if (!ROWS && phase.kind == CHAIN_ROUTER) {
        multiply_square<chain_team, 1, 4, true>(arguments_of<gpu_router_args>(chain, phase), block,
                                                (float *)memory.work, wait);
    } else if (!ROWS && phase.kind == CHAIN_ROUTE) {
        wait();
        route_row<chain_team>(arguments_of<gpu_route_args>(chain, phase), block, *(route_memory *)memory.work);
    } else if (!ROWS && phase.kind == CHAIN_MIX) {
        mix_part(arguments_of<gpu_mix_args>(chain, phase), block, wait);
    } else if (ROWS > HELD_ROWS && phase.kind == CHAIN_PREPARE) {
        prefetch_norm_weight(tiled);
        wait();
        prepare_direct_row(tiled, block, memory.control->of_waves);
    } else if (phase.kind == CHAIN_ROTATE) {
        rotate_run<chain_heads(ROWS), false>(arguments_of<gpu_rotate_args>(chain, phase),
                                             block * CHAIN_WAVES + wave_index(), thread_index() % WAVE, wait);
    } else if (phase.kind == CHAIN_DECODE_128) {
        decode_block<128, false>(attention, block, (float *)memory.work, wait);
    } else if (phase.kind == CHAIN_DECODE_64) {
        decode_block<64, false>(attention, block, (float *)memory.work, wait);
    } else {
        merge_splits(attention, block + wave_index() * phase.blocks, thread_index() % WAVE, wait);
    }
}

template <int ROWS, decoder_set SET>
DEVICE_INLINE void compute(const gpu_chain_args &chain, const chain_memory &memory) {
    panel_ring<ROWS> panels = {memory};
    sum_slots slots = {memory};
    uint32_t stage = 0;
    for (int p = 0; p < chain.count; p++) {
        const chain_phase phase = chain.phases[p];
        if (p) relay_signal<PHASE_DONE, RELAY_THREADS>();
        const auto wait = [&] { relay_wait<PHASE_OPEN, RELAY_THREADS>(); };
        if (HOLDS<ROWS> && phase.kind == CHAIN_STAGE) {
            run_staging(arguments_of<gpu_tiled_args>(chain, phase),
                        phase.follows ? &arguments_of<gpu_tiled_args>(chain, chain.phases[p - 1]) : nullptr,
                        wait);
        } else if (ROWS <= CHAIN_MAX_ROWS && phase.kind > CHAIN_GEMM) {
            const int blocks =
                phase.kind == CHAIN_ROTATE
                    ? (int)(run_count<chain_heads(ROWS)>(arguments_of<gpu_rotate_args>(chain, phase)) +
                            CHAIN_WAVES - 1) /
                          CHAIN_WAVES
                    : phase.blocks;
            // Neighbouring phases start from opposite ends, so that a block with no work can get ready early.
            const int first = p % 2 ? gridDim.x - 1 - blockIdx.x : blockIdx.x;
            if (first >= blocks) wait();
#pragma unroll 1
            for (int block = first; block < blocks; block += gridDim.x)
                run_block<ROWS>(chain, phase, block, memory,
                                [&] { block == first ? wait() : team_sync<GPU_BLOCK_THREADS>(); });
        } else if constexpr (HOLDS<ROWS>) {
            run_held<ROWS / MMA_GROUPS>(arguments_of<gpu_tiled_args>(chain, phase), memory, slots, stage, wait);
        } else if constexpr (ROWS) {
            run_gemm<ROWS, SET>(arguments_of<gpu_tiled_args>(chain, phase), memory, panels, stage, wait);
        } else if (const gpu_tiled_args &args = arguments_of<gpu_tiled_args>(chain, phase); args.in_bytes) {
            run_matvec<bytes_rows>(args, nullptr, {mailbox_of(chain, p), mailbox_of(chain, p + 1)}, memory,
                                   stage, wait);
        } else {
            run_matvec<float_rows>(args, experts_of(chain, phase), {}, memory, stage, wait);
        }
    }
}

template <int ROWS, decoder_set SET> DEVICE_INLINE void run_chain(const gpu_chain_args &chain) {
    extern __shared__ __align__(1024) uint8_t dynamic_memory[];
    uint8_t *const memory = settled_shared(dynamic_memory);
    static_assert(sizeof(chain_control) <= CHAIN_CONTROL_BYTES, "the host sizes shared memory by it");
    uint8_t *work = memory + CHAIN_CONTROL_BYTES;
    const chain_memory shared = {(chain_control *)memory, work, work + chain.work_bytes};
    chain_control *control = shared.control;
    const int wave = wave_index(), lane = thread_index() % WAVE;
    constexpr int STORING_THREADS = ROWS / MMA_GROUPS * WAVE;
    let_next_kernel_start();
    if (wave == 1) {
        gate_init(&control->full[lane], 1);
        gate_init(&control->empty[lane], (ROWS > HELD_ROWS ? GROUP_WAVES : CHAIN_WAVES) * WAVE);
        if (lane < SLOT_GATES) gate_init(&control->slot_full[lane], HOLDS<ROWS> ? GPU_BLOCK_THREADS : 1);
        if (lane < SLOT_GATES)
            gate_init(&control->slot_empty[lane], HOLDS<ROWS> ? STORING_THREADS : CHAIN_WAVES);
        if (lane == 0) gate_init(&control->started, 1);
        if (lane == 0 && HOLDS<ROWS>) gate_init(&control->stored, STORING_THREADS);
        bulk_fence();
    }
    wait_for_previous_kernel();
    __syncthreads();
    if (wave < CHAIN_WAVES) {
        group_set_registers<HOLDS<ROWS> ? 224 : 232, true>();
        compute<ROWS, SET>(chain, shared);
    } else {
        group_set_registers<HOLDS<ROWS> ? 56 : 40, false>();
        if (wave == CHAIN_WAVES) {
            if (wave_elect()) feed_weights<ROWS>(chain, shared);
        } else if (wave == CHAIN_WAVES + 1) {
            keep_barriers<ROWS>(chain, shared, lane);
        } else if constexpr (HOLDS<ROWS>) {
            sum_slots slots = {shared};
            const int tile = wave - CHAIN_WAVES - 2;
            if (tile * MMA_GROUPS >= ROWS) return;
            help_matmuls<ROWS>(chain, shared, [&](const gpu_tiled_args &args) {
                store_held(args, slots, tile, lane);
                gate_arrive(&control->stored);
            });
        } else if constexpr (ROWS) {
            panel_ring<ROWS> panels = {shared};
            if (wave == CHAIN_WAVES + 2 && wave_elect())
                help_matmuls<ROWS>(chain, shared, [&](const gpu_tiled_args &args) { panels.feed(args); });
        }
    }
}
