// The threads that do a block's work together: all of them in a kernel of its own, or a chain's first ones.
#pragma once

#include "args.h"
#include "waves.cuh"

struct whole_block {
    static __device__ __forceinline__ int threads() {
        return blockDim.x;
    }

    static __device__ __forceinline__ void sync() {
        __syncthreads();
    }
};

struct chain_team {
    static __device__ __forceinline__ int threads() {
        return GPU_BLOCK_THREADS;
    }

    static __device__ __forceinline__ void sync() {
        team_sync<GPU_BLOCK_THREADS>();
    }
};

// `of_waves` is shared memory, with a float for each.
template <typename Team, bool MAX> DEVICE_INLINE float team_reduce(float value, float *of_waves) {
    const int thread = thread_index(), lane = thread % WAVE;
    value = MAX ? wave_max(value) : wave_sum(value);
    if (Team::threads() == WAVE) return value;
    Team::sync();
    if (lane == 0) of_waves[thread / WAVE] = value;
    Team::sync();
    value = lane < Team::threads() / WAVE ? of_waves[lane] : MAX ? -INFINITY : 0;
    return MAX ? wave_max(value) : wave_sum(value);
}
