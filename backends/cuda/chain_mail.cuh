// Handing a row from one matvec of a chain to the next without waiting for the barrier between them. While the
// memory is busy a barrier and then a load take three round trips, and this takes one and a half.
//
// The first also writes its outputs to a mailbox, in which the second looks until no element is NO_MAIL. The
// barrier still guards all else: the second waits for it before it stores. Phases take the boxes in turn, and
// the phase after the reader empties one.
#pragma once

#include "hopper.cuh"
#include "kernels/chain_args.h"
#include "kernels/fours.cuh"

// NULL unless phase `p` gets its x by mail.
DEVICE_INLINE float *mailbox_of(const gpu_chain_args &chain, int p) {
    const bool mailed = p < chain.count && chain.phases[p].kind == CHAIN_MATVEC && chain.phases[p].follows;
    return mailed ? chain.commons->mail[(uint32_t)p % MAILBOXES] : nullptr;
}

DEVICE_INLINE void mail_send(float *to, float value) {
    fresh_store(to, min(__float_as_uint(value), NO_MAIL - 1));
}

// The fours at place(0) to place(COUNT - 1), as far as they have come.
template <int COUNT, typename Place> DEVICE_INLINE void mail_look(const float *box, four *out, Place place) {
#pragma unroll
    for (int i = 0; i < COUNT; i++) {
        const uint4 bits = fresh_load_if(place(i).inside, box + place(i).index);
        memcpy(&out[i], &bits, sizeof bits);
    }
}

// Whether a wave's look has missed any.
template <int COUNT> DEVICE_INLINE bool mail_is_late(const four *found) {
    uint32_t highest = 0;
#pragma unroll
    for (int i = 0; i < 4 * COUNT; i++) highest = max(highest, __float_as_uint(found[i / 4].of[i % 4]));
    return wave_vote(highest == NO_MAIL);
}

// By a wave of each block.
DEVICE_INLINE void mail_empty(float *box, int floats, int lane) {
#pragma unroll 1
    for (int at = blockIdx.x * WAVE + lane; at < floats / 4; at += gridDim.x * WAVE)
        ((uint4 *)box)[at] = {NO_MAIL, NO_MAIL, NO_MAIL, NO_MAIL};
    __syncwarp();
}
