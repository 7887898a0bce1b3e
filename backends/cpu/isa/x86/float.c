// Products of f32 activations and float weights. Their sums take three quarters of the registers.
#include "x86.h"

enum { SUMS = REGISTERS * 3 / 4, DOT_ROWS = 4, DOT_TOKENS = LANES == 8 ? 3 : 4, MIX_TOKENS = SUMS / 2 };
// Enough tokens repay transposing the weights, after which they need fewer loads and no sums across lanes.
enum { MANY_TOKENS = 12, TRANSPOSED_ROWS = 2 * LANES, TRANSPOSED_COLUMNS = 128 };

TM_INLINE cpu_tile from_token(cpu_tile tile, int64_t token) {
    return (cpu_tile){tile.data + token * tile.stride, tile.stride};
}

TM_INLINE void dot_step(tm_type type, int tokens, const uint8_t *const *rows, cpu_tile x, int64_t column,
                        int64_t count, floats (*sums)[DOT_ROWS]) {
    floats values[DOT_TOKENS];
    CPU_UNROLL
    for (int t = 0; t < tokens; t++) values[t] = load_singles(x.data + t * x.stride + column, count);
    CPU_UNROLL
    for (int r = 0; r < DOT_ROWS; r++) {
        floats weights = load_floats(type, rows[r], column, count);
        KEEP(weights); // or the compiler loads it again for each token
        CPU_UNROLL
        for (int t = 0; t < tokens; t++) sums[t][r] = WIDE(fmadd_ps)(weights, values[t], sums[t][r]);
    }
}

// At the matrix's edge the last row is repeated and its sums are dropped.
TM_INLINE void dot_tokens(tm_type type, int tokens, const cpu_matrix *w, cpu_tile x, cpu_tile y) {
    const int64_t whole = w->columns / LANES * LANES;
    for (int64_t first = 0; first < w->rows; first += DOT_ROWS) {
        const int64_t count = tm_min(DOT_ROWS, w->rows - first);
        const uint8_t *rows[DOT_ROWS];
        floats sums[DOT_TOKENS][DOT_ROWS] = {0};
        CPU_UNROLL
        for (int r = 0; r < DOT_ROWS; r++) rows[r] = w->data + (first + tm_min(r, count - 1)) * w->row_bytes;
        if (whole < w->columns) dot_step(type, tokens, rows, x, whole, w->columns % LANES, sums);
        for (int64_t k = 0; k < whole; k += LANES) dot_step(type, tokens, rows, x, k, LANES, sums);
        CPU_UNROLL
        for (int t = 0; t < tokens; t++) {
            const __m256 pairs =
                _mm256_hadd_ps(_mm256_hadd_ps(fold_to_eight(sums[t][0]), fold_to_eight(sums[t][1])),
                               _mm256_hadd_ps(fold_to_eight(sums[t][2]), fold_to_eight(sums[t][3])));
            const __m128 totals = _mm256_castps256_ps128(pairs) + _mm256_extractf128_ps(pairs, 1);
            float *to = y.data + t * y.stride + first;
            if (count == DOT_ROWS)
                _mm_storeu_ps(to, _mm_loadu_ps(to) + totals);
            else
                for (int r = 0; r < count; r++) to[r] += totals[r];
        }
    }
}

TM_INLINE void dot(tm_type type, cpu_matrix w, cpu_tile x, int64_t tokens, cpu_tile y) {
    for (int64_t t = 0; t < tokens;) {
        // Four go as two pairs, since one token alone has too few sums to keep the multipliers busy.
        if (tokens - t >= DOT_TOKENS && (DOT_TOKENS == 4 || tokens - t != 4)) {
            dot_tokens(type, DOT_TOKENS, &w, from_token(x, t), from_token(y, t));
            t += DOT_TOKENS;
        } else if (tokens - t >= 2) {
            dot_tokens(type, 2, &w, from_token(x, t), from_token(y, t));
            t += 2;
        } else {
            dot_tokens(type, 1, &w, from_token(x, t), from_token(y, t));
            t++;
        }
    }
}

// `vectors` of columns from `first`, of `count` lanes each.
TM_INLINE void mix_block(tm_type type, int tokens, int vectors, int64_t count, const cpu_matrix *w,
                         int64_t first, cpu_tile x, cpu_tile y) {
    floats sums[SUMS] = {0};
    for (int64_t row = 0; row < w->rows; row++) {
        floats weights[4];
        CPU_UNROLL
        for (int v = 0; v < vectors; v++)
            weights[v] = load_floats(type, w->data + row * w->row_bytes, first + LANES * v, count);
        CPU_UNROLL
        for (int t = 0; t < tokens; t++) {
            const floats value = all_floats(x.data[t * x.stride + row]);
            CPU_UNROLL
            for (int v = 0; v < vectors; v++)
                sums[t * vectors + v] = WIDE(fmadd_ps)(weights[v], value, sums[t * vectors + v]);
        }
    }
    CPU_UNROLL
    for (int t = 0; t < tokens; t++) {
        float *to = y.data + t * y.stride + first;
        CPU_UNROLL
        for (int v = 0; v < vectors; v++)
            store_singles(to + LANES * v, load_singles(to + LANES * v, count) + sums[t * vectors + v], count);
    }
}

TM_INLINE void mix_tokens(tm_type type, int tokens, const cpu_matrix *w, cpu_tile x, cpu_tile y) {
    int64_t at = 0;
    for (; tokens == 1 && at + 4 * LANES <= w->columns; at += 4 * LANES)
        mix_block(type, 1, 4, LANES, w, at, x, y);
    for (; at + 2 * LANES <= w->columns; at += 2 * LANES) mix_block(type, tokens, 2, LANES, w, at, x, y);
    for (; at < w->columns; at += LANES)
        mix_block(type, tokens, 1, tm_min(LANES, w->columns - at), w, at, x, y);
}

TM_INLINE void mix(tm_type type, cpu_matrix w, cpu_tile x, int64_t tokens, cpu_tile y) {
    int64_t t = 0;
    for (; t + MIX_TOKENS <= tokens; t += MIX_TOKENS)
        mix_tokens(type, MIX_TOKENS, &w, from_token(x, t), from_token(y, t));
    for (; t + 4 <= tokens; t += 4) mix_tokens(type, 4, &w, from_token(x, t), from_token(y, t));
    for (; t < tokens; t++) mix_tokens(type, 1, &w, from_token(x, t), from_token(y, t));
}

void CPU_OWN(x86_mix_rows)(const cpu_matrix *w, cpu_tile x, int64_t tokens, cpu_tile y) {
    switch (w->type) { CPU_FLOAT_CASES(mix, *w, x, tokens, y) }
}

// LANES rows from `first`, of which the last fills the places of any that are missing, and `count` columns from
// k.
TM_INLINE void transpose_square(tm_type type, const cpu_matrix *w, int64_t first, int64_t k, int64_t count,
                                float (*to)[TRANSPOSED_ROWS]) {
    floats square[LANES];
    const uint8_t *row = w->data + first * w->row_bytes + tm_bytes_of(type, k);
    CPU_UNROLL
    for (int r = 0; r < LANES; r++) {
        cpu_prefetch_far(row, tm_bytes_of(type, TRANSPOSED_COLUMNS), 1);
        square[r] = load_floats(type, row, 0, count);
        if (first + r + 1 < w->rows) row += w->row_bytes;
    }
    transpose(square);
    CPU_UNROLL
    for (int i = 0; i < LANES; i++) store_singles(to[k + i] + first, square[i], LANES);
}

TM_INLINE void transpose_rows(tm_type type, cpu_matrix w, float (*to)[TRANSPOSED_ROWS]) {
    for (int64_t first = 0; first < w.rows; first += LANES) {
        int64_t k = 0;
        for (; k + LANES <= w.columns; k += LANES) transpose_square(type, &w, first, k, LANES, to);
        if (k < w.columns) transpose_square(type, &w, first, k, w.columns % LANES, to);
    }
}

static void dot_transposed(const cpu_matrix *w, cpu_tile x, int64_t tokens, cpu_tile y) {
    _Alignas(floats) float columns[TRANSPOSED_COLUMNS][TRANSPOSED_ROWS];
    for (int64_t first = 0; first < w->rows; first += TRANSPOSED_ROWS)
        for (int64_t k = 0; k < w->columns; k += TRANSPOSED_COLUMNS) {
            const cpu_matrix part = {w->type, w->data + first * w->row_bytes + tm_bytes_of(w->type, k),
                                     tm_min(TRANSPOSED_ROWS, w->rows - first),
                                     tm_min(TRANSPOSED_COLUMNS, w->columns - k), w->row_bytes};
            switch (w->type) { CPU_FLOAT_CASES(transpose_rows, part, columns) }
            const cpu_matrix turned = {TM_TYPE_F32, (uint8_t *)columns, part.columns, part.rows,
                                       sizeof *columns};
            CPU_OWN(x86_mix_rows)
            (&turned, (cpu_tile){x.data + k, x.stride}, tokens, (cpu_tile){y.data + first, y.stride});
        }
}

void CPU_OWN(x86_dot_rows)(const cpu_matrix *w, cpu_tile x, int64_t tokens, cpu_tile y) {
    if (tokens >= MANY_TOKENS) {
        dot_transposed(w, x, tokens, y);
        return;
    }
    switch (w->type) { CPU_FLOAT_CASES(dot, *w, x, tokens, y) }
}
