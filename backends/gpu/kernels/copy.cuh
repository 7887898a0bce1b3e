// What the kernels of COPY, GATHER and SCATTER share along a walk.
#pragma once

#include <tm/kit/indexer.h>

#include "pieces.cuh"

struct copy_places {
    place y, x;
    bool is_missing; // a gather's row, which is then zeros
};

template <int RUNS, bool FLAT = false> DEVICE_INLINE copy_places start_copy(const gpu_copy_args &args) {
    place at = place_of_thread<RUNS, FLAT>(args.walk);
    if (!FLAT && args.skewed) move_to_column<RUNS>(args.walk, at.of[0] - skew_of(args.y, at), at);
    copy_places places = {at, at, false};
    start_in_order();
    if (FLAT || args.code == TM_OP_COPY) return places;
    int64_t row = 0;
    places.is_missing = !is_row(args.walk, at) || !look_up(args.lookup, offset_of(args.indices, at), row);
    at.of[1] = (int)row;
    if (places.is_missing) at.lanes = at.length = 0;
    if (args.code == TM_OP_GATHER)
        places.x = at;
    else
        places.y = at;
    return places;
}

// Each run lies in one group of each plane.
template <int RUNS> struct plane_codes {
    uint32_t of[WALK_PLANES][RUNS];
    // A byte for each of the first plane's codes: the bits below it. Cutting a zero point out of its byte would
    // wait for the load.
    uint32_t shifts;
};

template <int RUNS> DEVICE_INLINE plane_codes<RUNS> load_planes(const gpu_copy_args &args, const place &at) {
    plane_codes<RUNS> codes = {};
#pragma unroll
    for (int p = WALK_PLANES - 1; p >= 0; p--) {
        if (p >= args.plane_count) continue;
        const gpu_plane_track &plane = args.planes[p];
        const int64_t row = row_offset_of(plane, at);
        with_width_in<ELEMENTS>(plane.bits, [&](auto bits) {
            constexpr int BITS = CONSTANT_OF(bits);
#pragma unroll
            for (int k = 0; k < RUNS; k++) {
                const int64_t index = group_offset_of(plane, at, row, k);
                const bool is_uncut = p == 0 && BITS <= 4;
                codes.of[p][k] = is_uncut ? plane.data[bytes_in<BITS>(index)]
                                          : (uint32_t)tm_field_load(BITS, plane.data, index);
                if (is_uncut) codes.shifts |= (uint32_t)index * BITS % 8 << 8 * k;
            }
        });
    }
    return codes;
}

template <int RUNS>
DEVICE_INLINE void apply_planes(const gpu_copy_args &args, plane_codes<RUNS> codes, float *values) {
    if (args.plane_count && args.planes[0].bits <= 4)
#pragma unroll
        for (int k = 0; k < RUNS; k++) codes.of[0][k] >>= codes.shifts >> 8 * k & 7;
            // One copy of the decoders serves every plane. The codes move up, since registers cannot be
            // indexed.
#pragma unroll 1
    for (int p = 0; p < args.plane_count; p++) {
        float factors[RUNS];
        with_type_in<ELEMENTS>(args.planes[p].type, [&](auto type) {
#pragma unroll
            for (int k = 0; k < RUNS; k++) factors[k] = decode_lane<CONSTANT_OF(type)>({{codes.of[0][k]}}, 0);
        });
        with_constant<TM_PLANE_SCALE, TM_PLANE_ZERO_POINT, TM_PLANE_DIVISOR>(
            args.planes[p].role, [&](auto role) {
#pragma unroll
                for (int i = 0; i < RUNS * RUN_LENGTH; i++)
                    values[i] = tm_plane_apply(CONSTANT_OF(role), values[i], factors[i / RUN_LENGTH]);
            });
#pragma unroll
        for (int i = 0; i < (WALK_PLANES - 1) * RUNS; i++)
            codes.of[i / RUNS][i % RUNS] = codes.of[i / RUNS + 1][i % RUNS];
    }
}

template <type_set TYPES, bool TILED = false, int COUNT>
DEVICE_INLINE void finish_copy(const gpu_copy_args &args, const copy_places &places, const piece &x,
                               float (&values)[COUNT]) {
    if (places.is_missing) clear_values<COUNT>(values);
    const piece y = piece_of<COUNT / RUN_LENGTH>(args.y, places.y);
    const uint32_t nans = nan_lanes<COUNT>(values);
    store_values<TYPES>(args.y, y, values);
    mend_lanes(args.y, y, nans, [&](int lane) {
        uint32_t code = args.x.fill;
        if (args.sign_bit && has_lane(x, lane)) {
            const int64_t index = lane_offset(args.x, x, lane);
            code = TILED ? tiled_element_code(args.x.array, index)
                         : (uint32_t)tm_field_load(args.x.bits, args.x.array.data, index);
            if (TILED && args.x.array.type == args.y.array.type) return code;
        }
        return code & args.sign_bit ? args.nan_codes[1] : args.nan_codes[0];
    });
}
