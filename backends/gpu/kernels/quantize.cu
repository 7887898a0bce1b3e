// QUANTIZE to elements of up to 8 bits along a walk, in one pass over x if a block can hold a group.
#include "pieces.cuh"
#include "quantizer.cuh"

template <int COUNT> DEVICE_INLINE tm_range range_of(const float *values, bool has_low) {
    tm_range range = {0, 0};
    if (has_low) {
#pragma unroll
        for (int i = 0; i < COUNT; i++)
            range = {fminf(range.low, values[i]), max_or_nan(range.high, values[i])};
    } else {
#pragma unroll
        for (int i = 0; i < COUNT; i++) range.high = max_or_nan(range.high, fabsf(values[i]));
    }
    range.high = fminf(range.high, INFINITY); // which a NaN counts as
    return range;
}

// Atomics are slow, so a team that has all the zero points of a byte joins them first. The whole wave must call
// it, and a thread for each group `writes`.
DEVICE_INLINE void store_zero(const gpu_quantize_args &args, const place &at, int64_t index, bool writes,
                              uint32_t code) {
    const int bits = args.zeros.bits, apart = 1 << args.crew.shift,
              team = at.is_flat ? 1 << MAX_TEAM_SHIFT : at.team;
    uint8_t *zeros = args.quantizer.zeros;
    if ((bits == 2 || bits == 4) && !args.crew.is_block && args.piece_groups == 1 && 8 * apart <= bits * team &&
        args.zeros.strides[0] == 1) {
        const int others = bits == 2 ? 3 : 1, before = (int)index & others;
        const int first = ((int)threadIdx.x & (team - 1)) - before * apart, last = first + others * apart;
        uint32_t byte = code;
        for (int i = 1; i <= others; i++)
            byte |= value_of_lane(code, (int)threadIdx.x % WAVE + i * apart) << i * bits;
        if (at.is_flat ||
            (first >= 0 && last < team && at.of[0] + (others - before) * apart * PIECE_LENGTH < at.length)) {
            if (writes && !before) zeros[index * bits >> 3] = (uint8_t)byte;
            return;
        }
    }
    if (writes) tm_field_store(bits, zeros, index, code, true);
}

// The whole wave must call it.
DEVICE_INLINE group_steps settle_at(const gpu_quantize_args &args, const place &at, int run, tm_range range,
                                    float outer) {
    const gpu_quantizer &quantizer = args.quantizer;
    const bool is_inside = at.lanes >> run * RUN_LENGTH,
               writes = is_inside && (args.crew.is_block ? threadIdx.x : team_member(args.crew.shift)) == 0;
    const auto offset_in = [&](const gpu_plane_track &plane) {
        return group_offset_of(plane, at, row_offset_of(plane, at), run);
    };
    const int64_t zero_at = quantizer.zero_type ? offset_in(args.zeros) : 0;
    const group_steps group = settle_group(quantizer, range, outer, offset_in(args.scales), zero_at, writes);
    if (quantizer.makes_zeros) store_zero(args, at, zero_at, writes, group.zero_code);
    return group;
}

// Rounds first. Two additions cost less than rintf, and differ only for values that saturate either way.
template <int COUNT> DEVICE_INLINE void add_zero_point(float zero, float *values) {
    constexpr float LIFT = 1.5F * ROUNDER;
    if (fabsf(zero) <= 0x1p20F && zero - LIFT + LIFT == zero) {
#pragma unroll
        for (int i = 0; i < COUNT; i++) values[i] = (values[i] + LIFT) + (zero - LIFT);
    } else {
#pragma unroll
        for (int i = 0; i < COUNT; i++) values[i] = rintf(values[i]) + zero;
    }
}

// Turns a piece's values from run `run` on into what is to be cast. Returns a bit for each NaN in that.
template <int COUNT>
DEVICE_INLINE uint32_t scale_values(const gpu_quantize_args &args, const place &at, int run, float outer,
                                    float *values) {
    const gpu_quantizer &quantizer = args.quantizer;
    tm_range range = range_of<COUNT>(values, quantizer.zero_type);
    if (COUNT == PIECE_LENGTH && (args.crew.shift | args.crew.is_block))
        range = range_of_crew(quantizer, args.crew, range);
    const group_steps group = settle_at(args, at, run, range, outer);
    const bool is_mx = quantizer.scale_type == TM_TYPE_E8M0;
    bool may_be_nan = !(tm_range_peak(range) < INFINITY);
    if (is_mx) {
        const float reciprocal = tm_e8m0_decode(tm_e8m0_reciprocal((uint8_t)group.scale));
#pragma unroll
        for (int i = 0; i < COUNT; i++) values[i] = tm_rounded_product(values[i], reciprocal);
        if (group.scale == 0xff) clear_values<COUNT>(values);
    } else if (is_ordinary(group.step, tm_range_peak(range))) {
        const float reciprocal = 1 / group.step;
#pragma unroll
        for (int i = 0; i < COUNT; i++) values[i] = exact_quotient(values[i], group.step, reciprocal);
    } else if (fabsf(group.step) > 0) {
#pragma unroll
        for (int i = 0; i < COUNT; i++) values[i] /= group.step;
    } else {
        clear_values<COUNT>(values);
    }
    if (quantizer.zero_type) {
        may_be_nan |= !isfinite(group.zero);
        add_zero_point<COUNT>(group.zero, values);
    }
    return may_be_nan ? nan_lanes<COUNT>(values) : 0;
}

// The whole wave must call it.
template <int BITS>
DEVICE_INLINE void store_neighbours(const gpu_track &y, const piece &part,
                                    const run_codes (&runs)[PIECE_RUNS]) {
    constexpr int BYTES = PIECE_RUNS * BITS, UNIT = TM_VECTOR_ALIGNMENT(BYTES);
    __align__(16) uint8_t bytes[BYTES];
#pragma unroll
    for (int k = 0; k < PIECE_RUNS; k++) store_run<BITS>(bytes + k * BITS, runs[k]);
    uint8_t *to = run_address<BITS>(y, part, 0);
    const bool is_vector =
        part.lanes == ALL_LANES<PIECE_RUNS> && (uintptr_t)to % UNIT == 0 && !bits_before<BITS>(part);
    if (!part.is_flat && wave_vote(part.lanes && !is_vector)) {
        uint8_t *staged = team_staging<REGROUP_STAGING_BYTES>(part.span.team);
        copy_vector<BYTES>(staged + (threadIdx.x & (part.span.team - 1)) * BYTES, bytes);
        store_span<BITS, PIECE_LENGTH>(y, part.span, staged);
    } else if constexpr (UNIT == BYTES) {
        if (part.lanes) copy_vector<BYTES>(to, bytes);
        wave_barrier();
    } else {
        uint8_t *staged = wave_staging<REGROUP_STAGING_BYTES>();
        copy_vector<BYTES>(staged + threadIdx.x % WAVE * BYTES, bytes);
        store_records<BYTES, UNIT>(part.lanes ? to : nullptr, staged);
    }
}

template <bool FLAT> DEVICE_INLINE void quantize(const gpu_quantize_args &args) {
    const gpu_quantizer &quantizer = args.quantizer;
    place at = place_of_thread<PIECE_RUNS, FLAT>(args.walk);
    start_in_order();
    if (is_past_end(args.walk, at)) return;
    float values[PIECE_LENGTH];
    prefetch_ahead(args.x, piece_of<PIECE_RUNS>(args.x, at), args.lead);
    load_neighbours(args.walk, args.x, at, values);
    const float outer = outer_scale(quantizer);
    uint32_t nans;
    if (args.piece_groups == 1) {
        nans = scale_values<PIECE_LENGTH>(args, at, 0, outer, values);
    } else {
        nans = scale_values<SHORT_GROUP>(args, at, 0, outer, values);
        nans |= scale_values<SHORT_GROUP>(args, at, PIECE_RUNS / 2, outer, values + SHORT_GROUP) << SHORT_GROUP;
    }
    const piece y = piece_of<PIECE_RUNS>(args.y, at);
    with_type_of_width<2, 8>(quantizer.element, [&](auto type) {
        run_codes runs[PIECE_RUNS];
        encode_runs<CONSTANT_OF(type)>(values, runs);
        store_neighbours<tm_bits<CONSTANT_OF(type)>::value>(args.y, y, runs);
    });
    mend_lanes(args.y, y, nans, [&](int) { return args.nan_code; });
}

KERNEL(quantize, gpu_quantize_args, MAX_BLOCK_THREADS) {
    quantize<false>(args);
}

KERNEL(quantize_flat, gpu_quantize_args, MAX_BLOCK_THREADS) {
    quantize<true>(args);
}

#define ASSUMING_KERNEL(name, assume, flat)                                                                    \
    KERNEL(name, gpu_quantize_args, MAX_BLOCK_THREADS) {                                                       \
        gpu_quantize_args known = args;                                                                        \
        assume(&known);                                                                                        \
        quantize<flat>(known);                                                                                 \
    }

ASSUMING_KERNEL(quantize_nvfp4, assume_nvfp4, true)
ASSUMING_KERNEL(quantize_nibbles, assume_nibbles_with_zeros, true)
ASSUMING_KERNEL(quantize_rows, assume_quantize_rows, false)
ASSUMING_KERNEL(quantize_nvfp4_rows, assume_nvfp4_rows, false)
ASSUMING_KERNEL(quantize_nibble_rows, assume_nibble_rows, false)
ASSUMING_KERNEL(quantize_signed_nibble_rows, assume_signed_nibble_rows, false)
ASSUMING_KERNEL(quantize_square_rows, assume_square_rows, false)
