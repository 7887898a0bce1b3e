// The primitives in portable C, straight from the kit's description of each format.
#include <float.h>

#include "bands.h"

enum { LANES = 8 }; // partial sums that a compiler can keep in vector registers

TM_INLINE void decode_floats(tm_type type, const void *from, float *to, int64_t count) {
    for (int64_t i = 0; i < count; i++) to[i] = tm_float_load(type, from, i);
}

TM_INLINE void decode_blocks(tm_type type, const uint8_t *block, float *to, int64_t count) {
    const tm_format format = tm_format_of(type);
    for (; count > 0; count -= format.elements, block += format.bytes, to += format.elements)
        for (int run = 0; run < format.elements; run += TM_SCALE_RUN) {
            const tm_scaling scaling = tm_block_own_scaling(type, block, run);
            for (int i = run; i < run + TM_SCALE_RUN; i++)
                to[i] = tm_code_value(type, scaling, tm_block_code(type, block, i));
        }
}

static void decode(tm_type type, const void *from, float *to, int64_t count) {
    switch (type) {
        CPU_FLOAT_CASES(decode_floats, from, to, count)
        CPU_BLOCK_CASES(decode_blocks, from, to, count)
    }
}

static void encode(tm_type type, const float *from, void *to, int64_t count) {
    for (int64_t i = 0; i < count; i++) tm_float_store(type, to, i, from[i]);
}

static float exp_sum(float *x, float shift, int64_t count) {
    float sum = 0;
    for (int64_t i = 0; i < count; i++) sum += x[i] = expf(x[i] - shift);
    return sum;
}

static float dot(const float *a, const float *b, int64_t count) {
    float lanes[LANES] = {0}, sum = 0;
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES)
        for (int lane = 0; lane < LANES; lane++) lanes[lane] += a[i + lane] * b[i + lane];
    for (; i < count; i++) sum += a[i] * b[i];
    for (int lane = 0; lane < LANES; lane++) sum += lanes[lane];
    return sum;
}

// Decodes up to a span of a row, from column `first`, and returns how many elements that is.
static int64_t decode_piece(const cpu_matrix *w, int64_t row, int64_t first, float *to) {
    const int64_t count = tm_min(CPU_SPAN, w->columns - first);
    decode(w->type, w->data + row * w->row_bytes + tm_bytes_of(w->type, first), to, count);
    return count;
}

static void dot_rows(const cpu_matrix *w, cpu_tile x, int64_t tokens, cpu_tile y) {
    float piece[CPU_SPAN] = {0};
    for (int64_t row = 0; row < w->rows; row++)
        for (int64_t first = 0; first < w->columns; first += CPU_SPAN) {
            const int64_t count = decode_piece(w, row, first, piece);
            for (int64_t t = 0; t < tokens; t++)
                y.data[t * y.stride + row] += dot(piece, x.data + t * x.stride + first, count);
        }
}

static void mix_rows(const cpu_matrix *w, cpu_tile x, int64_t tokens, cpu_tile y) {
    float piece[CPU_SPAN] = {0};
    for (int64_t row = 0; row < w->rows; row++)
        for (int64_t first = 0; first < w->columns; first += CPU_SPAN) {
            const int64_t count = decode_piece(w, row, first, piece);
            for (int64_t t = 0; t < tokens; t++) {
                const float weight = x.data[t * x.stride + row];
                for (int64_t i = 0; i < count; i++) y.data[t * y.stride + first + i] += weight * piece[i];
            }
        }
}

static void quantize(tm_type weights, const float *from, int groups, cpu_span *to) {
    (void)weights;
    for (int g = 0; g < groups; g++, from += CPU_GROUP) {
        // Compared as bits, a NaN is the largest size, so it reaches the result through the scale.
        int64_t peak_bits = 0;
        for (int i = 0; i < CPU_GROUP; i++) peak_bits = tm_max(peak_bits, tm_f32_bits(fabsf(from[i])));
        const float peak = tm_f32_from_bits((uint32_t)peak_bits);
        const bool usable = peak >= FLT_MIN && peak <= FLT_MAX;
        for (int i = 0; i < CPU_GROUP; i++)
            to->codes[g][i] = (int8_t)(usable ? lrintf(from[i] / peak * 127) : 0);
        to->scales[g] = peak / 127;
    }
}

// Adds the products of one run of a block, from its element `first`, for every token.
TM_INLINE void multiply_run(tm_type type, const uint8_t *block, int first, const cpu_span *x, int place,
                            int64_t tokens, float *y) {
    const tm_scaling scaling = tm_block_own_scaling(type, block, first);
    int16_t levels[TM_SCALE_RUN];
    for (int i = 0; i < TM_SCALE_RUN; i++)
        levels[i] = (int16_t)tm_code_level(type, tm_block_code(type, block, first + i));
    for (int64_t t = 0; t < tokens; t++) {
        const int8_t *codes = x[t].codes[place / CPU_GROUP] + place % CPU_GROUP;
        int product = 0, sum = 0;
        for (int i = 0; i < TM_SCALE_RUN; i++) {
            product += levels[i] * codes[i];
            sum += codes[i];
        }
        y[t * CPU_PANEL] +=
            x[t].scales[place / CPU_GROUP] * (scaling.scale * (float)product - scaling.minimum * (float)sum);
    }
}

TM_INLINE void multiply_typed(tm_type type, const cpu_matrix *w, const cpu_span *x, int64_t span_stride,
                              int64_t tokens, float *y) {
    const int elements = tm_format_of(type).elements;
    uint8_t blocks[CPU_MAX_SPAN_BYTES];
    for (int row = 0; row < w->rows; row++)
        for (int64_t first = 0; first < w->columns; first += CPU_SPAN) {
            const int count = (int)tm_min(CPU_SPAN, w->columns - first);
            cpu_band_read(type, cpu_tile_at(w, row, first), row % CPU_BAND, count / elements, blocks);
            for (int k = 0; k < count; k += TM_SCALE_RUN)
                multiply_run(type, blocks + tm_bytes_of(type, k), k % elements,
                             x + first / CPU_SPAN * span_stride, k, tokens, y + row);
        }
}

static void multiply_int8(const cpu_matrix *w, const cpu_scales *scales, const cpu_span *x, int64_t span_stride,
                          int64_t tokens, float (*y)[CPU_PANEL]) {
    (void)scales;
    switch (w->type) { CPU_BLOCK_CASES(multiply_typed, w, x, span_stride, tokens, (float *)y) }
}

const cpu_isa cpu_isa_plain = {.name = "plain",
                               .codecs = &cpu_codecs_plain,
                               .loops = &cpu_loops_plain,
                               .decode = decode,
                               .encode = encode,
                               .exp_sum = exp_sum,
                               .dot_rows = dot_rows,
                               .mix_rows = mix_rows,
                               .quantize = quantize,
                               .multiply_int8 = multiply_int8};
