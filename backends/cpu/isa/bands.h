// The packed layout of block formats, in which a vector's lanes are rows: products then need no sums across
// lanes, and the rows' scales decode together.
//
// A band is CPU_BAND rows, in the memory that they would take unpacked. It has a tile for each column of
// blocks. A block is cut into pieces: words of four bytes, and the one or two bytes of a scale that those leave
// over. The piece at byte b of the block is at byte b * CPU_BAND of the tile, and the next rows' follow it.
#pragma once

#include "isa.h"

enum { CPU_WORD = 4, CPU_MAX_SPAN_BYTES = 272 };

TM_INLINE int cpu_narrow_bytes(tm_type type) {
    return tm_format_of(type).bytes % CPU_WORD;
}

// Where in the block the narrow piece is, and where the words start.
TM_INLINE int cpu_narrow_start(tm_type type) {
    const tm_format format = tm_format_of(type);
    return format.header_offset ? format.bytes - cpu_narrow_bytes(type) : 0;
}

TM_INLINE int cpu_words_start(tm_type type) {
    return cpu_narrow_start(type) ? 0 : cpu_narrow_bytes(type);
}

// Whether the first word after the header has each element's fifth bit. A tile keeps that of element i in byte
// i % 4, as bit i / 4, so that a shift lines four of them up with their codes.
TM_INLINE bool cpu_has_fifth_bits(tm_type type) {
    return type == TM_TYPE_Q5_0 || type == TM_TYPE_Q5_1;
}

// The tile with a row's block that starts at `column`, in a matrix of bands.
TM_INLINE const uint8_t *cpu_tile_at(const cpu_matrix *w, int64_t row, int64_t column) {
    return w->data + (row / CPU_BAND * w->row_bytes + tm_bytes_of(w->type, column)) * CPU_BAND;
}

// Makes a band of up to CPU_BAND rows. The last one fills the places of any that are missing. Meanwhile it
// asks for as many bytes as the band has, from `ahead` bytes after the rows' start.
void cpu_band_pack(const cpu_matrix *rows, int64_t ahead, uint8_t *band);
// These two move `blocks` blocks of one row, from the tile that has the first of them.
void cpu_band_read(tm_type type, const uint8_t *tile, int row, int64_t blocks, uint8_t *to);
void cpu_band_write(tm_type type, uint8_t *tile, int row, int64_t blocks, const uint8_t *from);
