// The ring of weights in a chain's shared memory, and the thread that fills it.
//
// A stage has weights for several waves, and is loaded and freed as a whole. Stages are numbered through the
// whole chain, and every wave that deals with them counts them in the same order.
#pragma once

#include "hopper.cuh"
#include "kernels/chain_args.h"

enum { RING_GATES = WAVE, GROUP_WAVES = 4, SLOT_GATES = 4 };

struct chain_control {
    float of_waves[PREPARE_SHARED_BYTES / sizeof(float)]; // prepare_row's, apart from the panels that follow it
    gate full[RING_GATES], empty[RING_GATES];
    gate slot_full[SLOT_GATES], slot_empty[SLOT_GATES]; // of a gemm's panels, or a held matmul's sums
    gate started, stored; // open for each phase in which the block's helping waves have work: see keep_barriers

    int offsets[RING_GATES];        // of each stage in the ring,
    uint32_t positions[RING_GATES]; // and in the stream of all that have passed through it
};

struct chain_memory {
    chain_control *control;
    uint8_t *work, *ring;

    __device__ __forceinline__ const uint8_t *take(uint32_t stage) const {
        gate_wait(&control->full[stage % RING_GATES], stage / RING_GATES);
        return ring + control->offsets[stage % RING_GATES];
    }

    // By every lane, here and at a held matmul's slots: the race checker does not see that one can speak for
    // its wave.
    __device__ __forceinline__ void give_back(uint32_t stage) const {
        gate_arrive(&control->empty[stage % RING_GATES]);
    }
};

// One thread, which is told of each stage in turn: `open` with the room that it takes and the bytes that it
// has, then `copy` for each piece. That thread's own latency limits how fast stages can come, so they are
// large.
struct ring_loader {
    // The memory's latency times a multiprocessor's share of its rate, with some to spare. With more on their
    // way, the loads that a phase waits for would queue behind them.
    static constexpr uint32_t FLIGHT_BYTES = 40 << 10;
    const gpu_chain_args &chain;
    const chain_memory &memory;
    uint32_t started = 0, freed = 0;   // stages
    uint32_t position = 0, offset = 0; // in bytes: of the whole stream, and of the ring
    uint32_t place = 0;                // of the open stage

    // `take` gives an address `bias` bytes before the stage.
    __device__ __forceinline__ void open(uint32_t size, int bytes, int bias) {
        chain_control *control = memory.control;
        const uint32_t ring_bytes = chain.ring_bytes, slot = started % RING_GATES;
        const bool wraps = offset + size > ring_bytes;
        position += wraps ? ring_bytes - offset : 0;
        place = wraps ? 0 : offset;
        for (; freed < started && (started - freed == RING_GATES ||
                                   position + size - control->positions[freed % RING_GATES] > ring_bytes);
             freed++) {
            gate_wait(&control->empty[freed % RING_GATES], freed / RING_GATES);
        }
        const uint32_t flying = 4 * size <= FLIGHT_BYTES ? 4 : 3 * size <= FLIGHT_BYTES ? 3 : 2;
        if (started - freed >= flying)
            gate_wait(&control->full[(started - flying) % RING_GATES], (started - flying) / RING_GATES);
        control->positions[slot] = position;
        control->offsets[slot] = (int)place - bias;
        gate_announce(&control->full[slot], bytes);
        position += size;
        offset = place + size;
        started++;
    }

    __device__ __forceinline__ void copy(int at, const uint8_t *from, int bytes, uint64_t policy) const {
        bulk_copy(memory.ring + place + at, from, bytes, &memory.control->full[(started - 1) % RING_GATES],
                  policy);
    }
};
