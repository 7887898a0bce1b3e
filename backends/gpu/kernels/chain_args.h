// A chain: a run of small launches done by one kernel, with a block on each multiprocessor and a barrier
// between the phases. Its point is that weights go on streaming into shared memory while the blocks wait for
// each other.
#pragma once

#include "attention_args.h"
#include "product_args.h"
#include "rotate_args.h"

typedef enum chain_kind {
    CHAIN_MATVEC,
    CHAIN_EXPERTS,
    CHAIN_GEMM, // the last that has weights
    CHAIN_STAGE,
    CHAIN_PREPARE,
    CHAIN_FINISH,
    CHAIN_ROTATE,
    CHAIN_DECODE_64,
    CHAIN_DECODE_128,
    CHAIN_MERGE,
    CHAIN_ROUTER,
    CHAIN_ROUTE,
    CHAIN_MIX,
} chain_kind;

enum {
    CHAIN_MAX_ROWS = 64, // with more, a gemm runs alone: the other phases' own kernels use the memory better
    CHAIN_PHASES = 240,
    CHAIN_ARGUMENT_WORDS = 3840, // with the rest, just under the 32764 bytes that a kernel may be given
    CHAIN_THREADS = GPU_BLOCK_THREADS + 4 * TILE_LANES,
    CHAIN_WAVES = GPU_BLOCK_THREADS / TILE_LANES, // that compute
    CHAIN_CONTROL_BYTES = 1024,                   // of shared memory, for gates; panels after it stay aligned
    CHAIN_LEAST_RING_BYTES = 72 << 10,
    CHAIN_ROUND = 256, // what each barrier adds to the counter; no chain has more blocks
    PANEL_STAGE_CHUNKS = 2,
};

typedef struct chain_phase {
    uint8_t kind;
    // What it has from the phase before: a matvec its x, by mail; a stage the sums that it finishes; experts
    // their indices.
    bool follows;
    uint16_t first_word, word_count; // of its arguments
    uint16_t blocks;                 // that its own kernel would have
} chain_phase;

// See cuda/chain_mail.cuh.
enum { MAILBOXES = 3, MAIL_FLOATS = 1 << 15 };
#define NO_MAIL UINT32_MAX

// What a stream's chains share. It starts as bytes of 0xff, but for the counter's zeros.
typedef struct chain_commons {
    float mail[MAILBOXES][MAIL_FLOATS]; // all NO_MAIL between launches
    uint32_t counter;                   // a multiple of CHAIN_ROUND between launches
} chain_commons;

typedef struct gpu_chain_args {
    chain_commons *commons;
    int count;
    int work_bytes, ring_bytes; // of shared memory: the phases' own, and the weights'
    chain_phase phases[CHAIN_PHASES];
    uint64_t words[CHAIN_ARGUMENT_WORDS];
} gpu_chain_args;

TM_INLINE int panel_stages(int panel_rows) {
    return panel_rows == 128 ? 3 : 4;
}
