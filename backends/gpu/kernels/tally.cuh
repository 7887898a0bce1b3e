// The result of COMPARE, for every kernel that adds to it.
#pragma once

#include "walk.cuh"

// Some elements that differ. As an unsigned number, -1 comes after every place.
struct tally {
    unsigned long long differing, first;
};

DEVICE_INLINE tally empty_tally() {
    return {0, ~0ULL};
}

DEVICE_INLINE tally value_across(tally own, int distance) {
    return {value_across(own.differing, distance), value_across(own.first, distance)};
}

// The whole block must call it.
DEVICE_INLINE void add_to_result(const gpu_comparison &comparison, tally own) {
    own = combine_crew({0, true}, own, [](tally a, tally b) {
        return tally{a.differing + b.differing, min(a.first, b.first)};
    });
    if (threadIdx.x || !own.differing) return;
    atomicAdd(comparison.differing, own.differing);
    atomicMin(comparison.first, own.first);
}
