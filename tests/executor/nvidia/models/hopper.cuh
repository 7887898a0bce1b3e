// Stands in for the PTX in backends/cuda/hopper.cuh.
#pragma once

// ---- Gates ----

DEVICE_INLINE void gate_init(uint64_t *at, int arrivals, CALLER) {
    sim_gate_init(site, at, arrivals);
}

DEVICE_INLINE void gate_arrive(uint64_t *at, CALLER) {
    sim_gate_arrive(site, at, 0);
}

DEVICE_INLINE void gate_arrive_if(bool wanted, uint64_t *at, CALLER) {
    if (wanted) gate_arrive(at, site);
}

DEVICE_INLINE void gate_announce(uint64_t *at, int bytes, CALLER) {
    sim_gate_arrive(site, at, bytes);
}

DEVICE_INLINE void gate_wait(uint64_t *at, uint32_t round, CALLER) {
    sim_gate_wait(site, at, round & 1);
}

void *__cvta_shared_to_generic(size_t address); // only the function that the next replaces calls it

DEVICE_INLINE uint8_t *settled_shared(uint8_t *pointer) {
    return pointer;
}

DEVICE_INLINE void shared_load_if(bool wanted, uint4 &to, const void *from) {
    if (wanted) to = *(const uint4 *)from;
}

// ---- Relays ----

template <int NUMBER, int THREADS> DEVICE_INLINE void relay_signal(CALLER) {
    __syncwarp(~0U, site);
    sim_barrier_arrive(site, NUMBER, THREADS);
    __syncwarp(~0U, site);
}

template <int NUMBER, int THREADS> DEVICE_INLINE void relay_wait(CALLER) {
    sim_barrier(site, NUMBER, THREADS);
}

// ---- The copy engine ----

DEVICE_INLINE bool wave_elect() {
    return sim_lane() == 0;
}

DEVICE_INLINE void bulk_copy(void *to, const void *from, int bytes, uint64_t *done, uint64_t, CALLER) {
    sim_bulk_copy(site, to, from, bytes, done);
}

DEVICE_INLINE void bulk_fence() {}

// ---- Blocks that run side by side ----

DEVICE_INLINE void counter_add(uint32_t *counter, uint32_t amount) {
    *counter += amount;
    sim_progress();
    sim_interleave();
}

DEVICE_INLINE uint32_t counter_read(const uint32_t *counter, CALLER) {
    sim_spin("counter_read", site);
    return *counter;
}

DEVICE_INLINE void fresh_store(void *to, uint32_t bits, CALLER) {
    memcpy(sim_aligned(site, to, sizeof bits), &bits, sizeof bits);
    sim_progress();
    sim_interleave();
}

DEVICE_INLINE uint4 fresh_load_if(bool wanted, const void *from, CALLER) {
    sim_spin("fresh_load_if", site);
    return wanted ? *(const uint4 *)from : uint4{};
}

DEVICE_INLINE void pause(uint32_t nanoseconds, CALLER) {
    sim_pass_time("pause", site, 2 * nanoseconds);
}

template <int REGISTERS, bool MORE> DEVICE_INLINE void group_set_registers(CALLER) {
    sim_set_registers(site, REGISTERS, MORE);
}

// ---- Matrix instructions ----

template <int ROWS, bool BF16>
DEVICE_INLINE void group_multiply(float *sums, uint32_t (*weights)[4], const uint8_t *panel, CALLER) {
    static_assert(ROWS == 32 || ROWS == 64 || ROWS == 128, "other heights have no instruction");
    sim_group_multiply(site, sums, *weights, panel, ROWS, BF16);
}

template <int PENDING> DEVICE_INLINE void group_wait(CALLER) {
    sim_group_wait(site, PENDING);
}

template <int ROWS> DEVICE_INLINE void group_pin(float *) {}
