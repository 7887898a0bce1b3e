// Each file of cases registers its own.
#pragma once

#include "harness/judge.h"

void add_all_cases(void);

void add_table_cases(void);
void add_any_op_cases(void);
void add_leak_cases(void);
void add_buffer_cases(void);
void add_stream_cases(void);
void add_struct_cases(void);
void add_copy_cases(void);
void add_elementwise_cases(void);
void add_rowwise_cases(void);
void add_rope_cases(void);
void add_rows_cases(void);
void add_matmul_cases(void);
void add_attention_cases(void);
void add_paged_attention_cases(void);
void add_paged_write_cases(void);
void add_expert_cases(void);
void add_top_k_cases(void);
void add_far_cases(void);
void add_packing_cases(void);
void add_plan_cases(void);
void add_fusion_cases(void);
void add_view_cases(void);
void add_invalid_cases(void);
void add_invalid_plan_cases(void);
void add_thread_cases(void);
void add_cast_cases(void);
void add_quantize_cases(void);
void add_dequantize_cases(void);
void add_quantized_matmul_cases(void);
void add_reduce_cases(void);
void add_compare_cases(void);
void add_vector_cases(void);
void add_bulk_cases(void);
void add_ragged_cases(void);
void add_known_cases(void);
void add_data_plan_cases(void);
void add_invalid_data_cases(void);

#define F32 TM_TYPE_F32
#define F16 TM_TYPE_F16
#define BF16 TM_TYPE_BF16
#define SIGNED between(-1, 1)

// The float types in turn, for any n.
static inline tm_type nth_float(int n) {
    return formats[n % FLOAT_TYPES].type;
}

// Whether COPY keeps the type, or goes between floats and blocks. The types are given by their places in
// `formats`. casts.c has the other pairs.
static inline bool copy_converts(int from, int to) {
    return from == to || (from < FLOAT_TYPES && to < ENCODABLE_TYPES) ||
           (from < WEIGHT_TYPES && to < FLOAT_TYPES);
}

// Whether a matmul takes weights of this type.
static inline bool is_weight(tm_type type) {
    return is_blocks(type) || format_of(type)->bits <= 16 || type == F32;
}

// `length` rounded up to whole blocks.
static inline int64_t whole_blocks(tm_type type, int64_t length) {
    const int elements = format_of(type)->elements;
    return (length + elements - 1) / elements * elements;
}

// The highest precision at which a weight type can use 16-bit matrix units.
static inline tm_precision half_precision(tm_type weights) {
    return weights == BF16 ? TM_PRECISION_BF16 : TM_PRECISION_F16;
}

static inline const char *precision_name(tm_precision precision) {
    static const char *const names[] = {"f32", "f16", "bf16", "int8", "fp8"};
    return names[precision];
}

static inline view dense_input(dims shape) {
    return operand(F32, shape, DENSE, SIGNED);
}

static inline view dense_output(dims shape) {
    return output(F32, shape, DENSE);
}
