// What MATMUL and EXPERT_MATMUL share. Each stages the activations, as spans of int8 or bf16 or as dense f32,
// and then multiplies a tile at a time. The job's node is the matmul.
#pragma once

#include "rows.h"
#include "scaled.h"

enum {
    CPU_TILE_TOKENS = 128,      // share each unpacking of the weights; their sums stay in the first-level cache
    CPU_BF16_TILE_TOKENS = 256, // there the unpacking costs more, against the products
    CPU_TILE_SUMS = CPU_BF16_TILE_TOKENS * CPU_PANEL,
    CPU_TILE_SPARE =
        CPU_PANEL *
        (CPU_CHUNK + CPU_SCALED_TABLE), // floats at the start of the workspace, which these functions use
};

// The rows of x, once staged.
typedef struct cpu_staged {
    void *data;
    int64_t count;
    int64_t depth;       // K
    int64_t token_bytes; // a multiple of CPU_CACHE_LINE
    tm_type form;        // f32, bf16, or the block format that it is quantized to int8 for
} cpu_staged;

// About `sharing` tokens meet each matrix of weights.
cpu_staged cpu_staged_of(const cpu_job *job, int64_t count, int64_t sharing, void *data);
// These stage a row as number `token`: the one that starts at element `offset` of x, or the given values.
void cpu_stage_token(const cpu_job *job, const cpu_staged *staged, int64_t offset, int64_t token);
void cpu_stage_values(const cpu_isa *isa, const cpu_staged *staged, const float *values, int64_t token);

// Whether a patch of one token may have CPU_STREAM_ROWS.
bool cpu_streams(const cpu_job *job, const cpu_staged *staged);

// Up to CPU_PANEL rows of weights, and staged tokens.
typedef struct cpu_patch {
    int64_t matrix;    // the offset of its first element
    int64_t expert;    // 0 for MATMUL
    int64_t row, rows; // from a multiple of CPU_BAND
    int64_t token, tokens;
} cpu_patch;

// Each token's results are CPU_PANEL floats after the one before's.
void cpu_multiply(const cpu_job *job, const cpu_staged *staged, cpu_patch patch, float *out_sums);

// With every token staged, for a workspace of CPU_TILE_SPARE and then the sums.
cpu_needs cpu_multiply_needs(const tm_node *node);
