// COPY, GATHER and SCATTER between floats and GGUF's blocks, and from tiled matrices, along a walk.
#include "block_fp4.cuh"
#include "copy.cuh"

// Four fields of `width` bits, from `bit` on, as the bytes of a word. They are a byte or a bit apart.
template <tm_type TYPE, bool FLAT>
DEVICE_INLINE uint32_t four_fields(const uint8_t *block, uint32_t bit, int apart, int width) {
    const uint8_t *from = block + bit / 8;
    if (apart == 1) return (*from >> bit % 8 & 15) * 0x00204081 & 0x01010101;
    const int bytes = tm_format_of(TYPE).bytes, unit = bytes % 2 ? 8 : FLAT && bytes % 4 == 0 ? 32 : 16;
    uint32_t word = 0;
#pragma unroll
    for (int i = 0; i < 32 / unit; i++) word += (uint32_t)tm_field_load(unit, from, i) << i * unit;
    return word >> bit % 8 & ((1U << width) - 1) * 0x01010101;
}

// An element's block, and its place in that.
struct block_place {
    const uint8_t *block;
    int first;
};

template <tm_type TYPE> DEVICE_INLINE block_place block_place_of(const uint8_t *array, int64_t index) {
    const tm_format format = tm_format_of(TYPE);
    return {array + (index >> (__ffs(format.elements) - 1)) * format.bytes,
            (int)index & (format.elements - RUN_LENGTH)};
}

// The same for a run of a piece. A flat piece's gap is whole blocks, so its runs share their arithmetic.
template <tm_type TYPE, bool FLAT>
DEVICE_INLINE block_place block_place_of(const uint8_t *array, const piece &x, int run) {
    // A run that is not there reads the first one, so that no branch keeps the loads apart.
    if (!FLAT) return block_place_of<TYPE>(array, has_lane(x, run * RUN_LENGTH) ? x.offset + run * x.gap : 0);
    const block_place at = block_place_of<TYPE>(array, x.offset);
    return {at.block + run * x.gap / tm_format_of(TYPE).elements * tm_format_of(TYPE).bytes, at.first};
}

template <tm_type TYPE, bool FLAT> DEVICE_INLINE uint32_t four_codes(block_place at, int i) {
    const tm_format format = tm_format_of(TYPE);
    const uint32_t low =
        four_fields<TYPE, FLAT>(at.block + i, tm_block_low_bit(TYPE, at.first), 8, format.low_bits);
    if (!format.high_bits) return low;
    const int apart = tm_block_high_bit(TYPE, 1) - tm_block_high_bit(TYPE, 0);
    return low +
           (four_fields<TYPE, FLAT>(at.block + i * apart / 8, tm_block_high_bit(TYPE, at.first) + i * apart % 8,
                                    apart, format.high_bits)
            << format.low_bits);
}

// tm_code_value of a word's byte. A level that is the code less a bias needs no conversion, which is slow.
template <tm_type TYPE> DEVICE_INLINE float value_of_byte(tm_scaling scaling, uint32_t codes, int byte) {
    if (TYPE == TM_TYPE_Q8_0 || TYPE == TM_TYPE_IQ4_NL || TYPE == TM_TYPE_IQ4_XS || IS_FP4<TYPE>)
        return tm_code_value(TYPE, scaling, __byte_perm(codes, 0, 0x4440 + byte));
    const float raised = tm_f32_from_bits(__byte_perm(codes, tm_f32_bits(ROUNDER), 0x7440 + byte));
    return scaling.scale * (raised - (ROUNDER + (float)tm_format_of(TYPE).bias)) - scaling.minimum;
}

// The scalings of a flat piece's runs. They are costly to unpack from a long block, so the team unpacks each
// once.
template <tm_type TYPE>
DEVICE_INLINE void share_scalings(const uint8_t *array, const piece &x, tm_scaling (&scalings)[PIECE_RUNS]) {
    constexpr bool IS_SIX_BIT_PAIRS = TYPE == TM_TYPE_Q4_K || TYPE == TM_TYPE_Q5_K;
    constexpr int TEAM = 1 << MAX_TEAM_SHIFT,
                  SPAN = (IS_SIX_BIT_PAIRS || TYPE == TM_TYPE_IQ4_XS ? 2 : 1) * TM_SCALE_RUN,
                  SHARERS = SPAN / RUN_LENGTH;
    const int member = team_member(MAX_TEAM_SHIFT), leader = (int)(threadIdx.x % WAVE) - member;
    const piece spread = {(uint32_t)x.offset + member * (SPAN - RUN_LENGTH), x.gap};
    tm_scaling own;
#pragma unroll
    for (int k = 0; k < PIECE_RUNS; k++) {
        if (k % SHARERS == 0) {
            const block_place at = block_place_of<TYPE, true>(array, spread, k);
            own = tm_block_own_scaling(TYPE, at.block, at.first);
        }
        const int lane = leader + (k % SHARERS * TEAM + member) / SHARERS;
        scalings[k] = {value_of_lane(own.scale, lane),
                       IS_SIX_BIT_PAIRS || TYPE == TM_TYPE_Q2_K ? value_of_lane(own.minimum, lane) : 0};
    }
}

template <tm_type TYPE, bool FLAT>
DEVICE_INLINE void decode_piece(const uint8_t *array, const piece &x, float *values) {
    const bool shares = FLAT && tm_format_of(TYPE).elements > TM_MAX_ENCODE_BLOCK;
    uint32_t codes[PIECE_LENGTH / 4];
    tm_scaling scalings[PIECE_RUNS];
#pragma unroll
    for (int k = 0; k < PIECE_RUNS; k++) {
        const block_place at = block_place_of<TYPE, FLAT>(array, x, k);
        if (!shares) scalings[k] = tm_block_own_scaling(TYPE, at.block, at.first);
#pragma unroll
        for (int i = 0; i < RUN_LENGTH; i += 4) codes[(k * RUN_LENGTH + i) / 4] = four_codes<TYPE, FLAT>(at, i);
    }
    if (shares) share_scalings<TYPE>(array, x, scalings);
#pragma unroll
    for (int i = 0; i < PIECE_LENGTH; i++)
        values[i] = value_of_byte<TYPE>(scalings[i / RUN_LENGTH], codes[i / 4], i % 4);
}

template <bool FLAT> DEVICE_INLINE void decode_blocks(const gpu_copy_args &args) {
    const copy_places places = start_copy<PIECE_RUNS, FLAT>(args);
    if (is_past_end(args.walk, places.y)) return;
    const piece x = piece_of<PIECE_RUNS>(args.x, places.x);
    float values[PIECE_LENGTH];
    with_block_format(args.x.array.type,
                      [&](auto type) { decode_piece<CONSTANT_OF(type), FLAT>(args.x.array.data, x, values); });
    finish_copy<FLOATS>(args, places, x, values);
}

KERNEL(decode_tiles, gpu_copy_args, GPU_BLOCK_THREADS, 3) {
    const copy_places places = start_copy<PIECE_RUNS>(args);
    const piece x = piece_of<PIECE_RUNS>(args.x, places.x);
    float values[PIECE_LENGTH] = {};
    tiled_place at = {0, 0,
                      args.x.array.tiled_columns}; // past a row's end, so that the first run looks its place up
    // One copy of all the formats' code serves every run. The values move up, since registers cannot be
    // indexed.
#pragma unroll 1
    for (int k = 0; k < PIECE_RUNS; k++) {
#pragma unroll
        for (int i = RUN_LENGTH; i < PIECE_LENGTH; i++) values[i - RUN_LENGTH] = values[i];
        if (!has_lane(x, k * RUN_LENGTH)) continue;
        if ((at.column += x.gap) >= args.x.array.tiled_columns)
            at = tiled_place_of(args.x.array, x.offset + k * x.gap);
        at.column &= INT32_MAX; // which spares `%` its case of a sign
        decode_tiled<RUN_LENGTH>(args.x.array, at, values + PIECE_LENGTH - RUN_LENGTH);
    }
    apply_planes(args, load_planes<PIECE_RUNS>(args, places.x), values);
    finish_copy<FLOATS, true>(args, places, x, values);
}

// Puts a thread's elements, from `first` on, in the image of their block.
template <tm_type TYPE> DEVICE_INLINE void encode_piece(const float *values, int first, uint8_t *block) {
    const tm_format format = tm_format_of(TYPE);
    const int run = tm_block_encode_run(TYPE), parts = format.elements / PIECE_LENGTH;
    // Encoded in registers as the first part of a block, since setting codes in place reads memory for each.
    __align__(4) uint8_t bytes[2 + TM_MAX_ENCODE_BLOCK] = {};
    bool is_encoded = false;
    if constexpr (IS_FP4<TYPE>) is_encoded = encode_ordinary_fp4<TYPE>(values, bytes);
    if (!is_encoded) {
#pragma unroll
        for (int i = 0; i < PIECE_LENGTH; i += run) tm_block_encode_part(TYPE, values + i, i, bytes);
    }
    const int unit = 2 - format.bytes % 2, part = first / PIECE_LENGTH;
    const int header_bytes = format.header_bytes / parts,
              code_bytes = (format.bytes - format.header_bytes) / parts;
#pragma unroll
    for (int i = 0; i < header_bytes + code_bytes; i += unit) {
        const int from = i < header_bytes ? i : i - header_bytes + format.header_bytes;
        tm_field_store(8 * unit, block + from + part * (i < header_bytes ? header_bytes : code_bytes), 0,
                       tm_bits_get(bytes, 8 * from, 8 * unit), false);
    }
}

#define BLOCK_SIZES(id, name, elements, bytes, ...)                                                            \
    template <> constexpr int BLOCK_LANES<TM_TYPE_##id> = (elements) / PIECE_LENGTH;                           \
    template <> constexpr int BLOCK_BYTES<TM_TYPE_##id> = bytes;
template <tm_type TYPE> constexpr int BLOCK_LANES = 0;
template <tm_type TYPE> constexpr int BLOCK_BYTES = 0;
TM_BLOCK_FORMATS(BLOCK_SIZES)

// A team holds whole blocks.
template <bool FLAT> DEVICE_INLINE void encode_blocks(const gpu_copy_args &args) {
    copy_places places = start_copy<PIECE_RUNS, FLAT>(args);
    if (is_past_end(args.walk, places.y)) return;
    float values[PIECE_LENGTH];
    prefetch_ahead(args.x, piece_of<PIECE_RUNS>(args.x, places.x), args.lead);
    load_neighbours(args.walk, args.x, places.x, values);
    const int column = places.y.of[0] = places.x.of[0];
    const bool has_row = args.code == TM_OP_SCATTER ? !places.is_missing : is_row(args.walk, places.y);
    const bool stores = has_row && column < args.walk.lengths[0];
    const int64_t offset = offset_of(args.y, places.y);
    with_encodable_format(args.y.array.type, [&](auto type) {
        constexpr tm_type TYPE = CONSTANT_OF(type);
        constexpr int BYTES = BLOCK_BYTES<TYPE>, LANES = BLOCK_LANES<TYPE>;
        uint8_t *staged = wave_staging<REGROUP_STAGING_BYTES>();
        encode_piece<TYPE>(values, column & (LANES * PIECE_LENGTH - 1),
                           staged + threadIdx.x % WAVE / LANES * BYTES);
        uint8_t *to = args.y.array.data + (offset >> (__ffs(LANES * PIECE_LENGTH) - 1)) * BYTES;
        if constexpr (FLAT)
            store_staged<WAVE / LANES * BYTES>(to - threadIdx.x % WAVE / LANES * BYTES, staged);
        else
            store_records<BYTES, 2 - BYTES % 2, LANES>(stores ? to : nullptr, staged);
    });
}

KERNEL(decode_blocks, gpu_copy_args, GPU_BLOCK_THREADS, 4) {
    decode_blocks<false>(args);
}

KERNEL(decode_blocks_flat, gpu_copy_args, GPU_BLOCK_THREADS, 4) {
    decode_blocks<true>(args);
}

KERNEL(encode_blocks, gpu_copy_args, GPU_BLOCK_THREADS, 4) {
    encode_blocks<false>(args);
}

KERNEL(encode_blocks_flat, gpu_copy_args, GPU_BLOCK_THREADS, 4) {
    encode_blocks<true>(args);
}
