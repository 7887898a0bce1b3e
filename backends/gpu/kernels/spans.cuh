// Storing a team's part of a row that starts or ends at any bit. The team lays its codes out in shared memory,
// and stores them shifted, as aligned vectors. An element at a time would be several times slower, because the
// cache takes as long over part of a sector as over all of it.
#pragma once

#include "walk.cuh"

// The wave's own part of the block's dynamic shared memory, at BYTES a thread.
template <int BYTES> DEVICE_INLINE uint8_t *wave_staging() {
    extern __shared__ __align__(16) uint8_t staging[];
    return staging + threadIdx.x / WAVE * (WAVE * BYTES);
}

// The team's part of that, which has STORE_STAGING_BYTES for each of its threads.
template <int BYTES> DEVICE_INLINE uint8_t *team_staging(int team) {
    return wave_staging<BYTES>() + (threadIdx.x % WAVE & -team) * STORE_STAGING_BYTES;
}

// Stores a span of up to COUNT elements a thread, which the team has put at `staged`. The whole wave must call
// it.
template <int BITS, int COUNT>
DEVICE_INLINE void store_span(const gpu_track &track, const team_span &span, const uint8_t *staged) {
    static_assert(COUNT * BITS <= 8 * STORE_STAGING_BYTES);
    // Bits, bytes and vectors are counted from `to`. The staged bits start at bit `lead`.
    uint8_t *to = track.array.data + (span.offset * BITS >> 3);
    const int lead = (int)((uintptr_t)to % 16 * 8 + (span.offset * BITS & 7));
    to -= lead >> 3;
    const int most = COUNT * span.team, first_element = min(max(span.begin, 0), most);
    const int begin = lead + first_element * BITS, end = lead + min(max(span.end, first_element), most) * BITS;
    const int member = (int)threadIdx.x & (span.team - 1), first = (begin + 127) >> 7,
              last = max(end >> 7, first);
    wave_barrier();
#pragma unroll
    for (int round = 0; round * 128 < COUNT * BITS; round++) {
        const int vector = first + member + round * span.team, bit = 128 * vector - lead;
        if (vector >= last) continue;
        const uint32_t *from = (const uint32_t *)staged + (bit >> 5);
        const uint32_t words[] = {from[0], from[1], from[2], from[3], from[lead % 32 ? 4 : 3]};
        const auto word = [&](int i) { return __funnelshift_r(words[i], words[i + 1], -lead); };
        ((uint4 *)to)[vector] = {word(0), word(1), word(2), word(3)};
    }
    // The bytes before and after those vectors.
    const int between = 16 * (last - first), edges_end = begin < end ? ((end + 7) >> 3) - between : 0;
#pragma unroll 1
    for (int edge = (begin >> 3) + member; edge < edges_end; edge += span.team) {
        const int byte = edge < 16 * first ? edge : edge + between, bit = 8 * byte - lead;
        if (BITS >= 8) {
            to[byte] = staged[bit >> 3];
            continue;
        }
        const uint32_t bits = (staged[max(bit >> 3, 0)] | staged[(bit + 7) >> 3] << 8) >> (bit & 7);
        const uint32_t mask = (1U << min(end - 8 * byte, 8)) - (1U << max(begin - 8 * byte, 0));
        if (mask == 0xff)
            to[byte] = (uint8_t)bits;
        else
            tm_byte_merge(to + byte, (uint8_t)mask, (uint8_t)bits, true);
    }
    wave_barrier();
}
