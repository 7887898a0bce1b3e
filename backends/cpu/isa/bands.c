#include "bands.h"

typedef uint32_t quad __attribute__((vector_size(4 * CPU_WORD)));

// Four exchanges between the bits of a bit's number turn that number by two places.
TM_INLINE quad move_fifth_bits(quad words, bool back) {
    static const uint32_t masks[] = {0x0a0a0a0a, 0x00cc00cc, 0x0000f0f0, 0x0000ff00};
    static const int distances[] = {3, 6, 12, 8};
    CPU_UNROLL
    for (int turn = 0; turn < 4; turn++) {
        const int i = back ? 3 - turn : turn;
        const quad differences = (words ^ words >> distances[i]) & masks[i];
        words ^= differences | differences << distances[i];
    }
    return words;
}

TM_INLINE bool is_fifth_bits(tm_type type, int byte) {
    return cpu_has_fifth_bits(type) && byte == tm_format_of(type).header_bytes;
}

TM_INLINE quad interleave(bool high, quad a, quad b) {
    if (high) return (quad){a[2], b[2], a[3], b[3]};
    return (quad){a[0], b[0], a[1], b[1]};
}

// Four words from each of four rows.
TM_INLINE void pack_square(tm_type type, const uint8_t *const *rows, int64_t block, int byte, uint8_t *to) {
    quad in[4];
    CPU_UNROLL
    for (int r = 0; r < 4; r++) memcpy(&in[r], rows[r] + block + byte, sizeof *in);
    const quad mixed[] = {interleave(false, in[0], in[2]), interleave(false, in[1], in[3]),
                          interleave(true, in[0], in[2]), interleave(true, in[1], in[3])};
    CPU_UNROLL
    for (int w = 0; w < 4; w++) {
        const quad *pair = mixed + w / 2 * 2;
        quad out = interleave(w % 2, pair[0], pair[1]);
        if (is_fifth_bits(type, byte + w * CPU_WORD)) out = move_fifth_bits(out, false);
        memcpy(to + (byte + w * CPU_WORD) * CPU_BAND, &out, sizeof out);
    }
}

TM_INLINE void pack(tm_type type, const uint8_t *const *rows, int64_t columns, uintptr_t next,
                    uint8_t *restrict tile) {
    const int narrow = cpu_narrow_bytes(type), bytes = tm_format_of(type).bytes;
    const int last = cpu_words_start(type) + bytes - narrow - (int)sizeof(quad);
    for (int64_t block = 0; block < tm_bytes_of(type, columns); block += bytes, tile += bytes * CPU_BAND)
        for (int r = 0; r < CPU_BAND; r += 4, next += 4 * (uintptr_t)bytes) {
            cpu_prefetch_far((const void *)next, 0, 4 * bytes);
            CPU_UNROLL
            for (int i = r; i < r + 4; i++)
                memcpy(tile + cpu_narrow_start(type) * CPU_BAND + i * narrow,
                       rows[i] + block + cpu_narrow_start(type), (size_t)narrow);
#pragma GCC unroll 4
            for (int byte = cpu_words_start(type); byte < last; byte += sizeof(quad))
                pack_square(type, rows + r, block, byte, tile + r * CPU_WORD);
            pack_square(type, rows + r, block, last, tile + r * CPU_WORD); // it may overlap the one before
        }
}

void cpu_band_pack(const cpu_matrix *rows, int64_t ahead, uint8_t *band) {
    const uint8_t *starts[CPU_BAND];
    for (int r = 0; r < CPU_BAND; r++) starts[r] = rows->data + tm_min(r, rows->rows - 1) * rows->row_bytes;
    switch (rows->type) {
        CPU_BLOCK_CASES(pack, starts, rows->columns, (uintptr_t)rows->data + (uintptr_t)ahead, band)
    }
}

TM_INLINE void move_row(tm_type type, bool reads, const uint8_t *restrict from, uint8_t *restrict to, int row,
                        int64_t blocks) {
    const int narrow = cpu_narrow_bytes(type), bytes = tm_format_of(type).bytes;
    const int from_rows = reads ? CPU_BAND : 1, to_rows = reads ? 1 : CPU_BAND;
    const int from_row = reads ? row : 0, to_row = reads ? 0 : row;
    for (; blocks > 0; blocks--, from += bytes * from_rows, to += bytes * to_rows) {
        memcpy(to + cpu_narrow_start(type) * to_rows + to_row * narrow,
               from + cpu_narrow_start(type) * from_rows + from_row * narrow, (size_t)narrow);
#pragma GCC unroll 8
        for (int w = 0; w < bytes / CPU_WORD; w++) {
            const int byte = cpu_words_start(type) + w * CPU_WORD;
            uint32_t word;
            memcpy(&word, from + byte * from_rows + from_row * CPU_WORD, sizeof word);
            if (is_fifth_bits(type, byte)) word = move_fifth_bits((quad){word}, reads)[0];
            memcpy(to + byte * to_rows + to_row * CPU_WORD, &word, sizeof word);
        }
    }
}

void cpu_band_read(tm_type type, const uint8_t *tile, int row, int64_t blocks, uint8_t *to) {
    switch (type) { CPU_BLOCK_CASES(move_row, true, tile, to, row, blocks) }
}

void cpu_band_write(tm_type type, uint8_t *tile, int row, int64_t blocks, const uint8_t *from) {
    switch (type) { CPU_BLOCK_CASES(move_row, false, from, tile, row, blocks) }
}
