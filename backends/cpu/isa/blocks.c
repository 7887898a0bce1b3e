// tm_block_encode, with each of its steps taken for many blocks in turn so that the compiler vectorizes them.
// It is portable C, compiled once for each instruction set.
#include "isa.h"

enum { BATCH = 512 }; // elements

TM_INLINE tm_extremes extremes_in_order(const float *x, int count) {
    tm_extremes extremes = tm_extremes_of(x[0]);
    for (int i = 1; i < count; i++) extremes = tm_extremes_join(extremes, tm_extremes_of(x[i]));
    return extremes;
}

// The order matters only if zeros or opposite values tie, in a format that keeps the sign of the first.
TM_INLINE tm_extremes find_extremes(tm_type type, const float *x) {
    const int run = tm_block_encode_run(type);
    int32_t lowest = INT32_MAX, highest = INT32_MIN;
#pragma omp simd reduction(min : lowest) reduction(max : highest)
    for (int i = 0; i < run; i++) {
        const int32_t rank = cpu_rank_of(x[i]);
        lowest = rank < lowest ? rank : lowest;
        highest = rank > highest ? rank : highest;
    }
    const float low = cpu_of_rank(lowest), high = cpu_of_rank(highest);
    const bool has_minimum = type == TM_TYPE_Q4_1 || type == TM_TYPE_Q5_1;
    const bool ties = has_minimum ? low == 0 : tm_format_of(type).bias && low == -high && low != 0;
    if (ties || !(low <= high)) return extremes_in_order(x, run);
    return (tm_extremes){low, high,
                         tm_f32_from_bits(tm_f32_bits(low) ^
                                          ((tm_f32_bits(low) ^ tm_f32_bits(high)) & -(uint32_t)(high > -low)))};
}

// The codes of one run, which starts at element `first` of its block.
TM_INLINE void place_codes(tm_type type, const uint32_t *restrict codes, int first, uint8_t *restrict block) {
    const int run = tm_block_encode_run(type);
    uint8_t *low = block + tm_block_low_bit(type, first) / 8;
    if (type == TM_TYPE_Q8_0) {
#pragma omp simd
        for (int i = 0; i < run; i++) low[i] = (uint8_t)codes[i];
        return;
    }
#pragma omp simd
    for (int i = 0; i < run / 2; i++) low[i] = (uint8_t)((codes[i] & 15) | codes[i + run / 2] << 4);
    if (!tm_format_of(type).high_bits) return;
    uint32_t high = 0;
#pragma omp simd reduction(| : high)
    for (int i = 0; i < run; i++) high |= codes[i] >> 4 << i;
    memcpy(block + tm_block_high_bit(type, 0) / 8, &high, sizeof high);
}

// tm_gguf_fp4_encode, whose search the compiler does not vectorize. Here the last level to come nearer than all
// before it has the greatest code.
TM_INLINE void find_fp4_codes(int count, float scale, const float *restrict x, uint32_t *restrict codes) {
    float levels[8];
    CPU_UNROLL
    for (uint32_t code = 1; code < 8; code++)
        levels[code] = (float)tm_code_level(TM_TYPE_GGUF_MXFP4, code) * scale;
#pragma GCC unroll 1
    for (int i = 0; i < count; i++) {
        const float size = fabsf(x[i]);
        uint32_t least = tm_f32_bits(size), best = 0; // the bits of sizes are in their order
        CPU_UNROLL
        for (uint32_t code = 1; code < 8; code++) {
            const uint32_t distance = tm_f32_bits(fabsf(levels[code] - size));
            const uint32_t nearer = code & -(uint32_t)((int32_t)distance < (int32_t)least);
            best = nearer > best ? nearer : best;
            least = distance < least ? distance : least;
        }
        codes[i] = best | ((best + 7) & tm_f32_bits(x[i]) >> 28 & 8);
    }
}

TM_INLINE void encode_batch(tm_type type, const float *restrict x, uint8_t *restrict to, int count) {
    enum { MOST_RUNS = BATCH / TM_SCALE_RUN };
    const tm_format format = tm_format_of(type);
    const int run = tm_block_encode_run(type), runs = count / run, in_block = format.elements / run;
    const int header_bytes = format.header_bytes / in_block;
    float lows[MOST_RUNS], highs[MOST_RUNS], peaks[MOST_RUNS], factors[MOST_RUNS];
    uint32_t headers[MOST_RUNS], codes[BATCH];
    for (int r = 0; r < runs; r++) {
        const tm_extremes found = find_extremes(type, x + r * run);
        lows[r] = found.low;
        highs[r] = found.high;
        peaks[r] = found.peak;
    }
    for (int r = 0; r < runs; r++) {
        const tm_block_encoder encoder =
            tm_block_encoder_make(type, (tm_extremes){lows[r], highs[r], peaks[r]});
        headers[r] = encoder.header;
        factors[r] = encoder.factor;
        lows[r] = encoder.low;
    }
    for (int r = 0; r < runs; r++) {
        const tm_block_encoder encoder = {0, factors[r], lows[r]};
        if (type == TM_TYPE_GGUF_MXFP4 || type == TM_TYPE_GGUF_NVFP4) {
            find_fp4_codes(run, encoder.factor, x + r * run, codes + r * run);
            continue;
        }
#pragma GCC unroll 1
        for (int i = r * run; i < (r + 1) * run; i++) codes[i] = tm_block_encoder_code(type, encoder, x[i]);
    }
    for (int r = 0; r < runs; r++) {
        uint8_t *block = to + r / in_block * format.bytes;
        memcpy(block + r % in_block, &headers[r], (size_t)header_bytes);
        place_codes(type, codes + r * run, r % in_block * run, block);
    }
}

TM_INLINE void encode(tm_type type, const float *from, uint8_t *to, int64_t count) {
    for (int64_t done = 0; done < count && tm_format_of(type).encodable; done += BATCH)
        encode_batch(type, from + done, to + tm_bytes_of(type, done), (int)tm_min(BATCH, count - done));
}

void CPU_OWN(cpu_encode_blocks)(tm_type type, const float *from, uint8_t *to, int64_t count) {
    switch (type) { CPU_BLOCK_CASES(encode, from, to, count) }
}
