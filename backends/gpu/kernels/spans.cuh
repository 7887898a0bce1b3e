// Storing a team's part of a row that starts or ends at any bit. The team lays its codes out in shared memory,
// and stores them shifted, as aligned vectors. An element at a time would be several times slower, because the
// cache takes as long over part of a sector as over all of it.
#pragma once

#include "walk.cuh"

DEVICE_INLINE uint8_t *block_staging() {
    extern __shared__ __align__(16) uint8_t staging[];
    return staging;
}

// Where a team's codes go in the block's staging, which has BYTES for each thread, a multiple of 8. A team has
// its share of the first STORE_STAGING_BYTES a thread of its wave's part.
template <int BYTES> DEVICE_INLINE int team_staging(int team) {
    return (int)(threadIdx.x / WAVE * (WAVE * BYTES) + (threadIdx.x % WAVE & -team) * STORE_STAGING_BYTES);
}

// Stores the staged bits from `begin` to before `end`, which are counted from `to`, a multiple of 16. The
// staging's first bit is bit `lead` of them. One copy serves all the types and runs of a kernel.
template <bool SUB_BYTE>
static __device__ __noinline__ void store_bits(uintptr_t to, int lead, int begin, int end, int team,
                                               int staged_at) {
    const uint8_t *staged = block_staging() + staged_at;
    const int member = (int)threadIdx.x & (team - 1), first = (begin + 127) >> 7, last = max(end >> 7, first);
    with_constant<0, 1, 2, 3>(-lead >> 5 & 3, [&](auto skipped) {
#pragma unroll 1
        for (int vector = first + member; vector < last; vector += team) {
            const uint4 low = ((const uint4 *)staged)[vector - (lead > 0)],
                        high = ((const uint4 *)staged)[vector];
            const uint32_t words[] = {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
            const auto word = [&](int i) {
                return __funnelshift_r(words[CONSTANT_OF(skipped) + i], words[CONSTANT_OF(skipped) + i + 1],
                                       -lead);
            };
            ((uint4 *)global_address(to))[vector] = {word(0), word(1), word(2), word(3)};
        }
    });
    // The bytes before and after those vectors.
    const int bytes_end = (end + 7) >> 3, between = 16 * (last - first);
#pragma unroll 1
    for (int edge = (begin >> 3) + member; edge < bytes_end - between; edge += team) {
        const int byte = edge < 16 * first ? edge : edge + between, bit = 8 * byte - lead;
        if (!SUB_BYTE) {
            global_address(to)[byte] = staged[bit >> 3];
            continue;
        }
        const uint32_t bits = (staged[max(bit >> 3, 0)] | staged[(bit + 7) >> 3] << 8) >> (bit & 7);
        const uint32_t mask = (1U << min(end - 8 * byte, 8)) - (1U << max(begin - 8 * byte, 0));
        if (mask == 0xff)
            global_address(to)[byte] = (uint8_t)bits;
        else
            tm_byte_merge(global_address(to) + byte, (uint8_t)mask, (uint8_t)bits, true);
    }
}

// Stores the first COUNT elements for each thread of a span, which the team has put at `staged_at`. The whole
// wave must call it.
template <int BITS, int COUNT>
DEVICE_INLINE void store_span(const gpu_track &track, const team_span &span, int staged_at) {
    static_assert(COUNT * BITS <= 8 * STORE_STAGING_BYTES);
    const uintptr_t address = (uintptr_t)track.array.data + (span.offset * BITS >> 3);
    const int lead = (int)(address % 16 * 8 + (span.offset * BITS & 7));
    const int begin = max(span.begin, 0), end = min(span.end, COUNT * span.team);
    wave_barrier();
    if (begin < end)
        store_bits<(BITS < 8)>(address - address % 16, lead, lead + begin * BITS, lead + end * BITS, span.team,
                               staged_at);
    wave_barrier();
}
