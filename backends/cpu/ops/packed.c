#include "packed.h"

// The first of some bytes that are alike: all outside bands, whole blocks of one row, or within one block.
typedef struct stretch {
    int64_t bytes;
    uint8_t *tile; // NULL outside bands
    int row;       // in the band
    int into;      // the block
    int64_t blocks;
    bool is_band; // the bytes go on to the end of a band that starts here
} stretch;

static stretch stretch_at(const tm_operand *operand, const uint8_t *place, int64_t bytes) {
    const int64_t block = tm_format_of(operand->type).bytes, matrix = (int64_t)operand->matrix_bytes;
    const int64_t row_bytes = matrix / tm_length(operand, 1);
    int64_t at = (int64_t)((uintptr_t)place - operand->address);
    if (at < 0 || at >= matrix) at = (at % matrix + matrix) % matrix;
    const int64_t row = at / row_bytes, column = at % row_bytes;
    if (row >= cpu_banded_rows(operand)) return (stretch){.bytes = tm_min(bytes, matrix - at)};
    stretch found = {.row = (int)(row % CPU_BAND), .into = (int)(column % block)};
    found.tile = (uint8_t *)((uintptr_t)place - (uintptr_t)(found.row * row_bytes + column)) +
                 (column - found.into) * CPU_BAND;
    found.blocks = found.into ? 0 : tm_min(bytes, row_bytes - column) / block;
    found.bytes = found.blocks ? found.blocks * block : tm_min(bytes, block - found.into);
    found.is_band = found.row == 0 && column == 0 && bytes >= CPU_BAND * row_bytes;
    return found;
}

void cpu_packed_load(const tm_operand *operand, const uint8_t *place, uint8_t *to, int64_t bytes) {
    for (int64_t done = 0; done < bytes;) {
        const stretch next = stretch_at(operand, place + done, bytes - done);
        uint8_t block[CPU_MAX_SPAN_BYTES];
        if (!next.tile) {
            memcpy(to + done, place + done, (size_t)next.bytes);
        } else if (next.blocks) {
            cpu_band_read(operand->type, next.tile, next.row, next.blocks, to + done);
        } else {
            cpu_band_read(operand->type, next.tile, next.row, 1, block);
            memcpy(to + done, block + next.into, (size_t)next.bytes);
        }
        done += next.bytes;
    }
}

void cpu_packed_store(const tm_operand *operand, uint8_t *place, const uint8_t *from, int64_t bytes) {
    const tm_type type = operand->type;
    for (int64_t done = 0; done < bytes;) {
        stretch next = stretch_at(operand, place + done, bytes - done);
        uint8_t block[CPU_MAX_SPAN_BYTES];
        if (!next.tile) {
            memcpy(place + done, from + done, (size_t)next.bytes);
        } else if (next.is_band) {
            cpu_band_pack(&(cpu_matrix){type, from + done, CPU_BAND, tm_length(operand, 0), next.bytes},
                          CPU_BAND * next.bytes, next.tile);
            next.bytes *= CPU_BAND;
        } else if (next.blocks) {
            cpu_band_write(type, next.tile, next.row, next.blocks, from + done);
        } else {
            cpu_band_read(type, next.tile, next.row, 1, block);
            memcpy(block + next.into, from + done, (size_t)next.bytes);
            cpu_band_write(type, next.tile, next.row, 1, block);
        }
        done += next.bytes;
    }
}
