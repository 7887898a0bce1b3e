// What a chain's last four waves do: keep the barriers, and keep the others supplied.
#pragma once

#include "chain_gemm.cuh"
#include "chain_held.cuh"
#include "chain_matvec.cuh"

template <int ROWS> constexpr bool HOLDS = ROWS &&ROWS <= HELD_ROWS;

template <typename Args>
DEVICE_INLINE const Args &arguments_of(const gpu_chain_args &chain, chain_phase phase) {
    return *(const Args *)(chain.words + phase.first_word);
}

// Arguments are read through a small cache, and a miss on the way from one phase to the next delays them all.
DEVICE_INLINE void touch_arguments(const gpu_chain_args &chain, chain_phase phase) {
    uint64_t sum = 0;
#pragma unroll 4
    for (int word = phase.first_word & ~7; word < phase.first_word + phase.word_count; word += 8)
        sum += chain.words[word];
    if (sum == 1) pause(0); // only so that the loads are kept
}

enum { PHASE_DONE = 2, PHASE_OPEN = 3, RELAY_THREADS = GPU_BLOCK_THREADS + WAVE };

// Whether one of the block's last waves must be told that the phase has started: to load panels, to store sums,
// or to read which experts' weights to load.
template <int ROWS> DEVICE_INLINE bool has_helpers(const gpu_chain_args &chain, chain_phase phase) {
    if (ROWS)
        return phase.kind == CHAIN_GEMM &&
               (int)blockIdx.x < unit_count(arguments_of<gpu_tiled_args>(chain, phase));
    const gpu_expert_args &args = arguments_of<gpu_expert_args>(chain, phase);
    return phase.kind == CHAIN_EXPERTS && !phase.follows && (int)blockIdx.x < args.pairs * args.pair_blocks;
}

// Stands between the phases for the whole block, so that the other waves can get ready for the next one
// meanwhile.
template <int ROWS>
DEVICE_INLINE void keep_barriers(const gpu_chain_args &chain, const chain_memory &memory, int lane) {
    // Other blocks may have arrived at the first barrier, but it cannot have opened.
    uint32_t target = chain.count > 1 ? counter_read(&chain.commons->counter) / CHAIN_ROUND * CHAIN_ROUND : 0,
             stores = 0;
    bool helped = false;
    for (int p = 0; p < chain.count; p++) {
        const chain_phase phase = chain.phases[p];
        const bool storing = HOLDS<ROWS> && helped;
        helped = has_helpers<ROWS>(chain, phase);
        if (p) {
            touch_arguments(chain, phase);
            relay_wait<PHASE_DONE, RELAY_THREADS>();
            if (storing) gate_wait(&memory.control->stored, stores++);
            target += CHAIN_ROUND;
            if (lane == 0) {
                counter_add(&chain.commons->counter, blockIdx.x ? 1 : CHAIN_ROUND + 1 - gridDim.x);
                while ((int32_t)(counter_read(&chain.commons->counter) - target) < 0) continue;
            }
            __syncwarp();
        }
        if (helped && lane == 0) gate_arrive(&memory.control->started);
        relay_signal<PHASE_OPEN, RELAY_THREADS>();
        if (float *box = !ROWS && p ? mailbox_of(chain, p - 1) : nullptr)
            mail_empty(box, arguments_of<gpu_tiled_args>(chain, chain.phases[p - 1]).depth, lane);
    }
}

DEVICE_INLINE const gpu_expert_args *experts_of(const gpu_chain_args &chain, chain_phase phase) {
    return phase.kind == CHAIN_EXPERTS ? &arguments_of<gpu_expert_args>(chain, phase) : nullptr;
}

template <int ROWS> DEVICE_INLINE void feed_weights(const gpu_chain_args &chain, const chain_memory &memory) {
    ring_loader loader = {chain, memory};
    uint32_t starts = 0;
    for (int p = 0; p < chain.count; p++) {
        const chain_phase phase = chain.phases[p];
        if (phase.kind > CHAIN_GEMM) continue;
        touch_arguments(chain, phase);
        const gpu_tiled_args &args = arguments_of<gpu_tiled_args>(chain, phase);
        if constexpr (ROWS) {
            HOLDS<ROWS> ? feed_held(args, loader) : feed_gemm(args, loader);
        } else {
            if (has_helpers<ROWS>(chain, phase)) gate_wait(&memory.control->started, starts++);
            feed_matvec(args, experts_of(chain, phase), loader);
        }
    }
}

// Calls `help` with each matmul in which the block has a unit, once it has started.
template <int ROWS, typename Help>
DEVICE_INLINE void help_matmuls(const gpu_chain_args &chain, const chain_memory &memory, Help help) {
    uint32_t starts = 0;
    for (int p = 0; p < chain.count; p++) {
        if (!has_helpers<ROWS>(chain, chain.phases[p])) continue;
        touch_arguments(chain, chain.phases[p]);
        gate_wait(&memory.control->started, starts++);
        help(arguments_of<gpu_tiled_args>(chain, chain.phases[p]));
    }
}
