#include "row.h"

#include "packed.h"

enum { CHUNK_BYTES = CPU_CHUNK / CPU_SPAN * CPU_MAX_SPAN_BYTES }; // of blocks

cpu_row cpu_row_at(const tm_operand *operand, int64_t offset, int64_t stride, int64_t count) {
    if (operand->type == TM_TYPE_F32) return cpu_row_in(TM_TYPE_F32, operand->address, offset, stride, count);
    cpu_row row = cpu_row_in(operand->type, operand->address, offset, stride, count);
    if (cpu_banded_rows(operand)) row.packed = operand;
    return row;
}

cpu_row cpu_row_part(cpu_row row, int64_t skipped, int64_t count) {
    cpu_row part =
        cpu_row_in(row.type, (uintptr_t)row.data, row.first + skipped * row.stride, row.stride, count);
    part.packed = row.packed;
    return part;
}

// The elements [begin, end) of a row that are whole units of adjacent elements. A unit is a power of two.
typedef struct middle {
    int64_t begin, end;
} middle;

static middle middle_of(cpu_row row, int unit) {
    const int64_t begin = row.stride == 1 ? tm_min(-row.first & (unit - 1), row.count) : row.count;
    return (middle){begin, row.count - ((row.count - begin) & (unit - 1))};
}

TM_INLINE void move_fields(int bits, cpu_row from, cpu_row to) {
    for (int64_t i = 0; i < to.count; i++)
        tm_field_store(bits, to.data, i * to.stride, tm_field_load(bits, from.data, i * from.stride), false);
}

// The first `count` elements of a row of blocks, of which one in bands can give up to a chunk.
static const uint8_t *plain_blocks(cpu_row row, int64_t count, uint8_t spare[CHUNK_BYTES]) {
    if (!row.packed) return row.data;
    cpu_packed_load(row.packed, row.data, spare, tm_bytes_of(row.type, count));
    return spare;
}

// Between rows of one type of whole bytes or blocks.
static void move_bytes(cpu_row from, cpu_row to) {
    if (to.packed) {
        uint8_t spare[CHUNK_BYTES];
        cpu_packed_store(to.packed, to.data, plain_blocks(from, to.count, spare),
                         tm_bytes_of(to.type, to.count));
        return;
    }
    if (from.packed) {
        cpu_packed_load(from.packed, from.data, to.data, tm_bytes_of(to.type, to.count));
        return;
    }
    if (from.stride == 1 && to.stride == 1) {
        memmove(to.data, from.data, (size_t)tm_bytes_of(to.type, to.count));
        return;
    }
    switch (tm_format_of(to.type).bytes) {
    case 1: move_fields(8, from, to); break;
    case 2: move_fields(16, from, to); break;
    case 4: move_fields(32, from, to); break;
    default: move_fields(64, from, to);
    }
}

// This and the next take the codes of an element type in the form that cpu_codecs does.
static void gather_codes(const cpu_isa *isa, cpu_row row, uint8_t *codes) {
    const int bits = tm_bits_of(row.type);
    if (bits >= 8) {
        move_bytes(row, cpu_row_of(row.type, codes, row.count));
        return;
    }
    const middle packs = middle_of(row, CPU_PACK);
    for (int64_t i = 0; i < packs.begin; i++)
        codes[i] = (uint8_t)tm_field_load(bits, row.data, row.first + i * row.stride);
    if (packs.begin < packs.end)
        isa->codecs->unpack(bits, cpu_row_part(row, packs.begin, 0).data, codes + packs.begin,
                            packs.end - packs.begin);
    for (int64_t i = packs.end; i < row.count; i++)
        codes[i] = (uint8_t)tm_field_load(bits, row.data, row.first + i);
}

static void scatter_codes(const cpu_isa *isa, cpu_row row, uint8_t *codes) {
    const int bits = tm_bits_of(row.type);
    if (bits >= 8 || row.packed) {
        move_bytes(cpu_row_of(row.type, codes, row.count), row);
        return;
    }
    const middle packs = middle_of(row, CPU_PACK);
    for (int64_t i = 0; i < packs.begin; i++)
        tm_field_store(bits, row.data, row.first + i * row.stride, codes[i], true);
    if (packs.begin < packs.end)
        isa->codecs->pack(bits, codes + packs.begin, cpu_row_part(row, packs.begin, 0).data,
                          packs.end - packs.begin);
    for (int64_t i = packs.end; i < row.count; i++)
        tm_field_store(bits, row.data, row.first + i, codes[i], true);
}

// Only a view can take a part of a block, or skip some of its elements.
static void load_blocks(const cpu_isa *isa, cpu_row row, float *to) {
    const int elements = tm_format_of(row.type).elements;
    uint8_t spare[CHUNK_BYTES];
    for (int64_t done = 0; done < row.count;) {
        const cpu_row rest = cpu_row_part(row, done, row.count - done);
        const middle blocks = middle_of(rest, elements);
        if (blocks.begin == 0 && blocks.end > 0) {
            const int64_t count = row.packed ? tm_min(blocks.end, CPU_CHUNK) : blocks.end;
            isa->decode(row.type, plain_blocks(rest, count, spare), to + done, count);
            done += count;
            continue;
        }
        float block[CPU_SPAN];
        isa->decode(row.type, plain_blocks(rest, elements, spare), block, elements);
        for (int64_t i = rest.first; i >= 0 && i < elements && done < row.count; i += row.stride)
            to[done++] = block[i];
    }
}

static bool is_codes(cpu_row row) {
    return row.stride == 1 && !tm_is_sub_byte(row.type) && !row.packed;
}

static void load_others(const cpu_isa *isa, cpu_row row, float *to) {
    // The loops for scaled elements are the faster, for the types that have them.
    const int64_t runs = row.stride == 1 && !row.first ? row.count / CPU_SCALED_RUN * CPU_SCALED_RUN : 0;
    const cpu_scaling by_one = {&(float){1}, NULL, runs, runs, 1};
    const bool started =
        runs && isa->decode_scaled && isa->decode_scaled(row.type, row.data, &by_one, to, runs);
    for (int64_t done = started ? runs : 0; done < row.count; done += CPU_CHUNK) {
        uint64_t codes[CPU_CHUNK];
        const cpu_row part = cpu_row_part(row, done, tm_min(CPU_CHUNK, row.count - done));
        if (!is_codes(row)) gather_codes(isa, part, (uint8_t *)codes);
        isa->codecs->decode(row.type, is_codes(row) ? (void *)part.data : codes, to + done, part.count);
    }
}

void cpu_row_load(const cpu_isa *isa, cpu_row row, float *to) {
    if (tm_is_block(row.type))
        load_blocks(isa, row, to);
    else if (tm_format_of(row.type).kind != TM_CLASS_FLOAT)
        load_others(isa, row, to);
    else if (row.stride != 1)
        for (int64_t i = 0; i < row.count; i++) to[i] = tm_float_load(row.type, row.data, i * row.stride);
    else if (row.data != (uint8_t *)to)
        isa->decode(row.type, row.data, to, row.count);
}

static void store_others(const cpu_isa *isa, cpu_row row, const float *from) {
    for (int64_t done = 0; done < row.count; done += CPU_CHUNK) {
        uint64_t codes[CPU_CHUNK];
        const cpu_row part = cpu_row_part(row, done, tm_min(CPU_CHUNK, row.count - done));
        const bool in_place = is_codes(row);
        isa->codecs->encode(row.type, from + done, in_place ? (void *)part.data : codes, part.count);
        if (!in_place) scatter_codes(isa, part, (uint8_t *)codes);
    }
}

void cpu_row_store(const cpu_isa *isa, cpu_row row, const float *from) {
    if (tm_format_of(row.type).kind != TM_CLASS_FLOAT)
        store_others(isa, row, from);
    else if (row.stride != 1)
        for (int64_t i = 0; i < row.count; i++) tm_float_store(row.type, row.data, i * row.stride, from[i]);
    else if (row.data != (const uint8_t *)from)
        isa->encode(row.type, from, row.data, row.count);
}

void cpu_row_cast(const cpu_isa *isa, cpu_row row, const float *from) {
    cpu_row_store(isa, row, from);
    if (tm_format_of(row.type).kind != TM_CLASS_FLOAT || !isa->codecs->has_nan(from, row.count)) return;
    for (int64_t i = 0; i < row.count; i++)
        if (isnan(from[i]))
            tm_code_store(row.type, row.data, i * row.stride, tm_nan_code(row.type, signbit(from[i])));
}

void cpu_row_cast_decoded(const cpu_isa *isa, cpu_row row, float *from) {
    if (!isa->codecs->has_nan(from, row.count)) {
        cpu_row_store(isa, row, from);
        return;
    }
    for (int64_t i = 0; i < row.count; i++) from[i] = tm_positive_nan(from[i]);
    cpu_row_cast(isa, row, from);
}

void cpu_row_load_codes(cpu_row row, uint64_t *to) {
    const int bits = tm_bits_of(row.type);
    for (int64_t i = 0; i < row.count; i++) to[i] = tm_field_load(bits, row.data, row.first + i * row.stride);
}

void cpu_row_cast_codes(cpu_row row, tm_type type, const uint64_t *from) {
    const int bits = tm_bits_of(row.type);
    for (int64_t i = 0; i < row.count; i++)
        tm_field_store(bits, row.data, row.first + i * row.stride, tm_element_convert(type, row.type, from[i]),
                       true);
}

void cpu_row_convert(const cpu_isa *isa, cpu_row from, cpu_row to) {
    union {
        float values[CPU_CHUNK];
        uint64_t codes[CPU_CHUNK];
    } spare;
#ifdef __clang_analyzer__
    memset(&spare, 0, sizeof spare); // it cannot tell that each loop reads only what the one before wrote
#endif
    if (from.type == to.type && !tm_is_sub_byte(to.type)) {
        move_bytes(from, to);
    } else if (from.type == to.type) {
        gather_codes(isa, from, (uint8_t *)spare.codes);
        scatter_codes(isa, to, (uint8_t *)spare.codes);
    } else if (tm_is_block(from.type)) {
        float *values = cpu_row_place(to, spare.values);
        cpu_row_load(isa, from, values);
        cpu_row_cast_decoded(isa, to, values);
    } else if (tm_fits_f32(from.type) || to.type == TM_TYPE_F32) {
        cpu_row_cast(isa, to, cpu_row_values(isa, from, cpu_row_place(to, spare.values)));
    } else {
        cpu_row_load_codes(from, spare.codes);
        cpu_row_cast_codes(to, from.type, spare.codes);
    }
}
