// Evenly spaced elements in memory, of any type: reading, writing and converting them. Writes leave the other
// bits of a byte alone, whoever else is writing those.
#pragma once

#include "kernel.h"

enum { CPU_CHUNK = 1024 }; // elements of a long row that are taken at a time: whole blocks of every format

typedef struct cpu_row {
    tm_type type;
    int first; // elements from `data`, for a row that starts within a block or a pack of sub-byte elements
    uint8_t *data;
    int64_t stride, count;
    const tm_operand *packed; // if it has bands, so that `data` is only where the row would be without them
} cpu_row;

// `offset` is in elements.
static inline cpu_row cpu_row_in(tm_type type, uintptr_t address, int64_t offset, int64_t stride,
                                 int64_t count) {
    const int first = (int)(offset & ((tm_is_sub_byte(type) ? CPU_PACK : tm_format_of(type).elements) - 1));
    return (cpu_row){type,   first, (uint8_t *)(address + (uintptr_t)tm_bytes_of(type, offset - first)),
                     stride, count, NULL};
}

static inline cpu_row cpu_row_of(tm_type type, void *data, int64_t count) {
    return (cpu_row){type, 0, data, 1, count, NULL};
}

// Of an operand's data, without its steps and planes.
cpu_row cpu_row_at(const tm_operand *operand, int64_t offset, int64_t stride, int64_t count);
cpu_row cpu_row_part(cpu_row row, int64_t skipped, int64_t count);

// The whole of the operand's last dimension.
static inline cpu_row cpu_last_row(const tm_operand *operand, int64_t offset) {
    return cpu_row_at(operand, offset, tm_stride(operand, 0), tm_length(operand, 0));
}

// One code of an element type, `count` times.
static inline cpu_row cpu_row_repeating(tm_type type, const uint64_t *code, int64_t count) {
    return (cpu_row){type, 0, (uint8_t *)(uintptr_t)code, 0, count, NULL};
}

// Where to keep a row's values: in the row itself if it is adjacent f32, and otherwise in `spare`.
static inline float *cpu_row_place(cpu_row row, float *spare) {
    return row.type == TM_TYPE_F32 && row.stride == 1 ? (float *)row.data : spare;
}

// These two do nothing if the values are the row itself, and may change a NaN's sign or payload. Only whole
// blocks are stored.
void cpu_row_load(const cpu_isa *isa, cpu_row row, float *to);
void cpu_row_store(const cpu_isa *isa, cpu_row row, const float *from);

static inline const float *cpu_row_values(const cpu_isa *isa, cpu_row row, float *spare) {
    float *values = cpu_row_place(row, spare);
    cpu_row_load(isa, row, values);
    return values;
}

// The rest give COPY's very bytes, for up to CPU_CHUNK elements.

void cpu_row_cast(const cpu_isa *isa, cpu_row row, const float *from);
// For the values of a quantized operand, whose NaNs it makes positive.
void cpu_row_cast_decoded(const cpu_isa *isa, cpu_row row, float *from);
void cpu_row_load_codes(cpu_row row, uint64_t *to);
// Converts codes of `type`.
void cpu_row_cast_codes(cpu_row row, tm_type type, const uint64_t *from);
void cpu_row_convert(const cpu_isa *isa, cpu_row from, cpu_row to);
