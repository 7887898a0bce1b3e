// Loading and storing a thread's piece: as vectors where its runs are whole and aligned, else by shifting words
// if its row has no gaps, else by elements.
#pragma once

#include "run_codec.cuh"
#include "spans.cuh"

template <int BYTES> DEVICE_INLINE void copy_vector(void *to, const void *from) {
    tm_lanes_copy(TM_TYPE_U8, BYTES, to, from);
}

// Stores the records of BYTES that lie side by side in `staged`, one for every LANES lanes, each to the address
// that its first lane gives, unless that is NULL. Neighbouring lanes store neighbouring units.
template <int BYTES, int UNIT, int LANES = 1>
DEVICE_INLINE void store_records(uint8_t *to, const uint8_t *staged) {
    constexpr uint32_t UNITS = BYTES / UNIT;
    wave_barrier();
#pragma unroll
    for (uint32_t first = 0; first < UNITS * WAVE / LANES; first += WAVE) {
        const uint32_t unit = first + threadIdx.x % WAVE, record = unit / UNITS;
        const uintptr_t address = value_of_lane((uintptr_t)to, record * LANES);
        if (address) copy_vector<UNIT>(global_address(address) + unit % UNITS * UNIT, staged + unit * UNIT);
    }
    wave_barrier();
}

// The same for a wave's BYTES in all, if they are neighbours in memory and aligned as vectors.
template <int BYTES> DEVICE_INLINE void store_staged(uint8_t *to, const uint8_t *staged) {
    static_assert(BYTES % 16 == 0);
    wave_barrier();
#pragma unroll
    for (uint32_t first = 0; first < BYTES; first += 16 * WAVE) {
        const uint32_t at = first + threadIdx.x % WAVE * 16;
        if (at < BYTES) copy_vector<16>(to + at, staged + at);
    }
}

// A run of BITS-wide codes has BITS bytes.
template <int BITS> DEVICE_INLINE void load_run(const uint8_t *from, run_codes &run) {
    constexpr tm_type UNIT = BITS % 4 ? TM_TYPE_U16 : TM_TYPE_U32;
    constexpr int UNITS = RUN_LENGTH * BITS / tm_bits<UNIT>::value;
    const auto units = tm_vector<UNIT, UNITS>::load(from);
#pragma unroll
    for (int i = 0; i < UNITS; i++) run.words[i] = (uint32_t)units.code(i);
}

template <int BITS> DEVICE_INLINE void store_run(uint8_t *to, const run_codes &run) {
    constexpr tm_type UNIT = BITS % 4 ? TM_TYPE_U16 : TM_TYPE_U32;
    constexpr int UNITS = RUN_LENGTH * BITS / tm_bits<UNIT>::value;
    tm_vector<UNIT, UNITS> units = {};
#pragma unroll
    for (int i = 0; i < UNITS; i++) units.set_code(i, code_in<UNIT>(run, i));
    units.store(to);
}

template <int BITS> DEVICE_INLINE int64_t bytes_in(int64_t elements) {
    return BITS < 8 ? elements * (BITS / 2) >> 2 : elements * (BITS / 8);
}

template <int BITS> DEVICE_INLINE uint8_t *run_address(const gpu_track &track, const piece &part, int run) {
    return track.array.data + bytes_in<BITS>(part.offset) + run * bytes_in<BITS>(part.gap);
}

// Calls `body(lane, address)` for each element of a piece, which is of whole bytes.
template <int BITS, int RUNS, typename Body>
DEVICE_INLINE void for_each_lane(const gpu_track &track, const piece &part, Body body) {
    const int64_t stride = bytes_in<BITS>(track.strides[0]),
                  jump = bytes_in<BITS>(part.gap) - (RUN_LENGTH - 1) * stride;
    uint8_t *address = run_address<BITS>(track, part, 0);
#pragma unroll
    for (int lane = 0; lane < RUNS * RUN_LENGTH; lane++) {
        body(lane, address);
        address += (lane + 1) % RUN_LENGTH ? stride : jump;
    }
}

DEVICE_INLINE int64_t lane_offset(const gpu_track &track, const piece &part, int lane) {
    return part.offset + (int64_t)(lane / RUN_LENGTH) * part.gap +
           (int64_t)(lane % RUN_LENGTH) * track.strides[0];
}

DEVICE_INLINE bool has_lane(const piece &part, int lane) {
    return part.lanes >> lane & 1;
}

// Brings what a later block will load into the cache.
DEVICE_INLINE void prefetch_ahead(const gpu_track &track, const piece &part, const gpu_lead &lead) {
    if (lead.end <= 0 || part.offset + (PIECE_RUNS - 1) * part.gap >= lead.end) return;
    const uint8_t *first =
        track.array.data + wide_multiply_add((int)part.offset, lead.element_bytes, lead.bytes);
#pragma unroll
    for (int k = 0; k < PIECE_RUNS; k++) prefetch_line(first + k * part.gap * lead.element_bytes);
}

// The bits before a piece in its first byte.
template <int BITS> DEVICE_INLINE uint32_t bits_before(const piece &part) {
    return (uint32_t)part.offset * BITS % 8;
}

template <int BITS> DEVICE_INLINE bool is_vectors(const gpu_track &track, const piece &part) {
    if (part.is_flat) return true;
    const uint32_t places = (uint32_t)(uintptr_t)run_address<BITS>(track, part, 0) | part.gap * (BITS / 8);
    return (track.strides[0] == 1) & (part.lanes == (part.lanes & 0x01010101) * 0xff) &
           (places % TM_VECTOR_ALIGNMENT(BITS) == 0) & (bits_before<BITS>(part) == 0);
}

// Loads the words that hold each run, and shifts it out of them. A run's lanes are its first ones. If the piece
// IS_WHOLE it has all its lanes, and its runs are whole words apart.
template <int BITS, bool IS_WHOLE, int RUNS>
DEVICE_INLINE void load_shifted(const gpu_track &track, const piece &part, run_codes (&runs)[RUNS]) {
    constexpr int WORDS = (BITS + 3) / 4;
    const uint8_t *start = run_address<BITS>(track, part, 0);
    const int early = (int)((uintptr_t)start % 4);
#pragma unroll
    for (int k = 0; k < RUNS; k++) {
        const int64_t apart = k * bytes_in<BITS>(part.gap), byte = early + (IS_WHOLE ? 0 : apart);
        const int shift = (int)(byte & 3) * 8 + (int)bits_before<BITS>(part),
                  count = IS_WHOLE ? RUN_LENGTH : __popc(part.lanes >> k * RUN_LENGTH & ALL_LANES<1>),
                  end = count ? shift + count * BITS : 0;
        const uint32_t *from = (const uint32_t *)(start - early) + ((IS_WHOLE ? apart : byte) >> 2);
        uint32_t words[WORDS + 1];
#pragma unroll
        for (int i = 0; i <= WORDS; i++)
            words[i] =
                IS_WHOLE && i < WORDS ? from[i] : load_if<32>(32 * i < end, (const uint8_t *)(from + i), 0);
        run_codes &run = runs[k];
#pragma unroll
        for (int i = 0; i < WORDS; i++) run.words[i] = __funnelshift_r(words[i], words[i + 1], shift);
        if (BITS == 6) run = {{run.words[0] & 0xffff, run.words[0] >> 16, run.words[1]}};
    }
}

// The same for a whole piece of 16 bits, in fewer loads, which reach up to PAIR_OVERRUN elements past it. The
// cache takes a turn for each line of each load, so this pays where a wave has many rows.
constexpr int PAIR_OVERRUN = 4;

template <int RUNS>
DEVICE_INLINE void load_shifted_pairs(const gpu_track &track, const piece &part, run_codes (&runs)[RUNS]) {
    const uint8_t *start = run_address<16>(track, part, 0);
    const int early = (int)((uintptr_t)start % 8);
#pragma unroll
    for (int k = 0; k < RUNS; k++) {
        const uint2 *from = (const uint2 *)(start - early + k * bytes_in<16>(part.gap));
        const uint2 pairs[] = {from[0], from[1], from[2]};
        const uint32_t words[] = {pairs[0].x, pairs[0].y, pairs[1].x, pairs[1].y, pairs[2].x, pairs[2].y};
        const auto word = [&](int i) { return early >= 4 ? words[i + 1] : words[i]; };
#pragma unroll
        for (int i = 0; i < 4; i++) runs[k].words[i] = __funnelshift_r(word(i), word(i + 1), 8 * early);
    }
}

// Padding reads as the fill, and a piece with no lanes and no padding as zeros. Other lanes that are outside
// may hold anything.
template <int BITS, int RUNS>
DEVICE_INLINE void load_runs(const gpu_track &track, const piece &part, run_codes (&runs)[RUNS]) {
    if (is_vectors<BITS>(track, part)) {
#pragma unroll
        for (int k = 0; k < RUNS; k++) {
#pragma unroll
            for (int i = 0; i < (BITS + 3) / 4; i++) runs[k].words[i] = track.fill;
            if (has_lane(part, k * RUN_LENGTH)) load_run<BITS>(run_address<BITS>(track, part, k), runs[k]);
        }
    } else if (BITS < 8 || (BITS < 32 && track.whole_words && (has_lane(part, 0) || !part.lanes))) {
        // The team chooses as one, since a wave that went both ways would wait for the memory twice.
        const int team = part.span.team, spare = part.span.end - RUNS * RUN_LENGTH * team;
        const bool is_whole = team > 1 && spare >= 0 && part.lanes == ALL_LANES<RUNS>;
        if (BITS == 16 && is_whole && team <= 4 && spare >= PAIR_OVERRUN)
            load_shifted_pairs(track, part, runs);
        else if (is_whole)
            load_shifted<BITS, true>(track, part, runs);
        else
            load_shifted<BITS, false>(track, part, runs);
    } else if constexpr (BITS >= 8) {
        constexpr int IN_WORD = 32 / BITS;
        for_each_lane<BITS, RUNS>(track, part, [&](int lane, const uint8_t *from) {
            const uint32_t code = load_if<BITS>(part.lanes & 1U << lane, from, track.fill >> (32 - BITS));
            uint32_t &word = runs[lane / RUN_LENGTH].words[lane % RUN_LENGTH / IN_WORD];
            word = lane % IN_WORD ? word + (code << lane % IN_WORD * BITS) : code;
        });
    }
}

// As many runs at a time as the staging holds.
template <int BITS, int RUNS>
DEVICE_INLINE void store_shifted(const gpu_track &track, const piece &part, const run_codes (&runs)[RUNS]) {
    constexpr int AT_ONCE = RUNS * BITS <= STORE_STAGING_BYTES ? RUNS : STORE_STAGING_BYTES / BITS;
    const int team = part.span.team, member = (int)threadIdx.x & (team - 1);
    uint8_t *staged = team_staging<STORE_STAGING_BYTES>(team);
#pragma unroll
    for (int first = 0; first < RUNS; first += AT_ONCE) {
#pragma unroll
        for (int k = 0; k < AT_ONCE; k++) store_run<BITS>(staged + (k * team + member) * BITS, runs[first + k]);
        store_span<BITS, AT_ONCE * RUN_LENGTH>(track, runs_of<AT_ONCE>(part, first).span, staged);
    }
}

// The whole wave must call it, in a block that has STORE_STAGING_BYTES for each thread.
template <int BITS, int RUNS>
DEVICE_INLINE void store_runs(const gpu_track &track, const piece &part, const run_codes (&runs)[RUNS]) {
    constexpr int UNIT = TM_VECTOR_ALIGNMENT(BITS), SMALLEST_TEAM = 4; // whose span is not mostly edges
    const bool vectors = is_vectors<BITS>(track, part);
    if (!part.is_flat && (BITS < 8 || (track.strides[0] == 1 && part.span.team >= SMALLEST_TEAM)) &&
        wave_vote(!vectors && part.lanes))
        return store_shifted<BITS>(track, part, runs);
#pragma unroll
    for (int k = 0; k < RUNS; k++) {
        uint8_t *to = run_address<BITS>(track, part, k);
        const bool stores = vectors && has_lane(part, k * RUN_LENGTH);
        if constexpr (UNIT < BITS) {
            uint8_t *staged = wave_staging<STORE_STAGING_BYTES>();
            store_run<BITS>(staged + threadIdx.x % WAVE * BITS, runs[k]);
            store_records<BITS, UNIT>(stores ? to : nullptr, staged);
        } else if (stores) {
            store_run<BITS>(to, runs[k]);
        }
    }
    if constexpr (BITS >= 8) {
        if (vectors || !part.lanes) return;
        for_each_lane<BITS, RUNS>(track, part, [&](int lane, uint8_t *to) {
            const uint32_t word = runs[lane / RUN_LENGTH].words[lane % RUN_LENGTH * BITS / 32];
            store_if<BITS>(part.lanes & 1U << lane, to, word >> lane * BITS % 32);
        });
    }
}

template <type_set TYPES, int RUNS>
DEVICE_INLINE void load_codes(const gpu_track &track, const piece &part, run_codes (&runs)[RUNS]) {
    with_width_in<TYPES>(track.bits, [&](auto bits) { load_runs<CONSTANT_OF(bits)>(track, part, runs); });
}

template <type_set TYPES, int RUNS>
DEVICE_INLINE void store_codes(const gpu_track &track, const piece &part, const run_codes (&runs)[RUNS]) {
    with_width_in<TYPES>(track.bits, [&](auto bits) { store_runs<CONSTANT_OF(bits)>(track, part, runs); });
}

template <int COUNT>
DEVICE_INLINE void load_floats(const gpu_track &track, const piece &part, float (&values)[COUNT]) {
    run_codes runs[COUNT / RUN_LENGTH];
    load_codes<FLOATS>(track, part, runs);
    decode_runs<FLOATS>(track.array.type, runs, values);
}

template <type_set TYPES, int COUNT>
DEVICE_INLINE void store_values(const gpu_track &track, const piece &part, const float (&values)[COUNT]) {
    run_codes runs[COUNT / RUN_LENGTH];
    with_type_in<TYPES>(track.array.type, [&](auto known) { encode_runs<CONSTANT_OF(known)>(values, runs); });
    store_codes<TYPES>(track, part, runs);
}

// Replaces the values that are not among `lanes`.
DEVICE_INLINE void replace_outside(uint32_t lanes, float replacement, float (&values)[PIECE_LENGTH]) {
    if (lanes == ALL_LANES<PIECE_RUNS>) return;
#pragma unroll
    for (int i = 0; i < PIECE_LENGTH; i++) values[i] = lanes >> i & 1 ? values[i] : replacement;
}

// Stores `code_of(lane)` over each of `lanes`, once the wave has stored the piece.
template <typename Code>
DEVICE_INLINE void mend_lanes(const gpu_track &track, const piece &part, uint32_t lanes, Code code_of) {
#pragma unroll 1
    for (lanes &= part.lanes; lanes; lanes &= lanes - 1) {
        const int lane = __ffs(lanes) - 1;
        tm_field_store(track.bits, track.array.data, lane_offset(track, part, lane), code_of(lane),
                       !part.is_flat && track.shares_bytes);
    }
}

// Loads the floats of a piece, and deals the team's runs out again so that each thread has neighbouring
// columns, to which it moves `at`. Lanes that are outside are zeros. The whole wave must call it, in a block
// that has REGROUP_STAGING_BYTES for each thread.
DEVICE_INLINE void load_neighbours(const gpu_walk &walk, const gpu_track &track, place &at,
                                   float (&values)[PIECE_LENGTH]) {
    run_codes runs[PIECE_RUNS];
    load_codes<FLOATS>(track, piece_of<PIECE_RUNS>(track, at), runs);
    const int team_shift = at.is_flat ? MAX_TEAM_SHIFT : walk.team_shift;
    const uint32_t lane = threadIdx.x % WAVE, member = team_member(team_shift);
    // One slot in nine is left empty, which spreads a thread's neighbours over the banks.
    const auto slot = [](uint32_t run) { return wave_staging<REGROUP_STAGING_BYTES>() + 16 * (run + run / 8); };
#pragma unroll
    for (int word = 0; word < RUN_LENGTH; word += 4) {
        if (team_shift == 0 || 4 * word >= track.bits) break;
#pragma unroll
        for (int k = 0; k < PIECE_RUNS; k++)
            copy_vector<16>(slot((lane - member) * PIECE_RUNS + (k << team_shift) + member),
                            runs[k].words + word);
        wave_barrier();
#pragma unroll
        for (int k = 0; k < PIECE_RUNS; k++)
            copy_vector<16>(runs[k].words + word, slot(lane * PIECE_RUNS) + 16 * k);
        wave_barrier();
    }
    at.of[0] += (int)member * (PIECE_LENGTH - RUN_LENGTH);
    at.step = RUN_LENGTH;
    at.spacing = PIECE_LENGTH;
    decode_runs<FLOATS>(track.array.type, runs, values);
    if (at.is_flat) return;
    const int inside = at.length - at.of[0];
    at.lanes = inside >= PIECE_LENGTH ? ALL_LANES<PIECE_RUNS> : (1U << max(inside, 0)) - 1;
    replace_outside(at.lanes, 0, values);
}
