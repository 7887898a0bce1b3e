// What only Hopper has: the copy engine, barriers in shared memory, and matrix instructions for four waves.
#pragma once

#include "primitives.cuh"

// ---- Gates ----
// A gate opens once it has had its count of arrivals and the bytes that they announced, and then starts again.

typedef uint64_t gate;

DEVICE_INLINE void gate_init(gate *at, int arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared_address(at)), "r"(arrivals) : "memory");
}

DEVICE_INLINE void gate_arrive(gate *at) {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(shared_address(at)) : "memory");
}

// The same with no branch.
DEVICE_INLINE void gate_arrive_if(bool wanted, gate *at) {
    asm volatile("{.reg .pred p; setp.ne.u32 p, %1, 0; @p mbarrier.arrive.shared::cta.b64 _, [%0];}" ::"r"(
                     shared_address(at)),
                 "r"((uint32_t)wanted)
                 : "memory");
}

DEVICE_INLINE void gate_announce(gate *at, int bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(at)), "r"(bytes)
                 : "memory");
}

// Waits for opening number `round`, counted from 0. Only its lowest bit is seen, so the gate must have opened
// for the round before and not yet for the round after.
DEVICE_INLINE void gate_wait(gate *at, uint32_t round) {
    asm volatile("{.reg .pred open;\n"
                 "again: mbarrier.try_wait.parity.shared::cta.b64 open, [%0], %1;\n"
                 "@!open bra.uni again;}" ::"r"(shared_address(at)),
                 "r"(round & 1)
                 : "memory");
}

// As `settled`. The compiler would otherwise read the start of shared memory from a slow register at each use.
DEVICE_INLINE uint8_t *settled_shared(uint8_t *pointer) {
    uint32_t address = shared_address(pointer);
    asm volatile("" : "+r"(address));
    return (uint8_t *)__cvta_shared_to_generic(__shfl_sync(~0U, address, 0));
}

// Loads from shared memory with no branch. Where it is not wanted, `to` keeps its value.
DEVICE_INLINE void shared_load_if(bool wanted, uint4 &to, const void *from) {
    asm volatile("{.reg .pred p; setp.ne.u32 p, %5, 0; @p ld.shared.v4.u32 {%0, %1, %2, %3}, [%4];}"
                 : "+r"(to.x), "+r"(to.y), "+r"(to.z), "+r"(to.w)
                 : "r"(shared_address(from)), "r"((uint32_t)wanted)
                 : "memory");
}

// ---- Relays ----
// Whole waves, THREADS in all, of which some signal and go on, and the others wait for those.

template <int NUMBER, int THREADS> DEVICE_INLINE void relay_signal() {
    asm volatile("bar.arrive %0, %1;" ::"n"(NUMBER), "n"(THREADS) : "memory");
}

template <int NUMBER, int THREADS> DEVICE_INLINE void relay_wait() {
    asm volatile("bar.sync %0, %1;" ::"n"(NUMBER), "n"(THREADS) : "memory");
}

// ---- The copy engine ----
// Addresses and sizes are multiples of 16.

// True in one lane of a whole wave. Told so, the compiler gives that lane's copies no loop over the others.
DEVICE_INLINE bool wave_elect() {
    uint32_t chosen;
    asm volatile("{.reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p;}" : "=r"(chosen));
    return chosen;
}

// Starts a copy to shared memory that delivers its bytes to a gate. See cache_policy.
DEVICE_INLINE void bulk_copy(void *to, const void *from, int bytes, gate *done, uint64_t policy) {
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint "
                 "[%0], [%1], %2, [%3], %4;" ::"r"(shared_address(to)),
                 "l"(from), "r"(bytes), "r"(shared_address(done)), "l"(policy)
                 : "memory");
}

// Orders ordinary loads and stores against the copy engine's and the matrix instructions'.
DEVICE_INLINE void bulk_fence() {
    asm volatile("fence.proxy.async;" ::: "memory");
}

// ---- Blocks that run side by side ----

// Also publishes what this thread wrote, or saw published, before.
DEVICE_INLINE void counter_add(uint32_t *counter, uint32_t amount) {
    asm volatile("red.release.gpu.global.add.u32 [%0], %1;" ::"l"(counter), "r"(amount) : "memory");
}

DEVICE_INLINE uint32_t counter_read(const uint32_t *counter) {
    uint32_t value;
    asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(value) : "l"(counter) : "memory");
    return value;
}

// These two go past the first cache, and order nothing.
DEVICE_INLINE void fresh_store(void *to, uint32_t bits) {
    asm volatile("st.relaxed.gpu.global.u32 [%0], %1;" ::"l"(to), "r"(bits) : "memory");
}

DEVICE_INLINE uint4 fresh_load_if(bool wanted, const void *from) {
    uint4 to = {};
    LOAD_IF("ld.relaxed.gpu.global.v4.u32 {%0, %1, %2, %3}");
    return to;
}

DEVICE_INLINE void pause(uint32_t nanoseconds) {
    asm volatile("nanosleep.u32 %0;" ::"r"(nanoseconds) : "memory");
}

// Called by four whole waves, which give up registers or take those that others gave up.
template <int REGISTERS, bool MORE> DEVICE_INLINE void group_set_registers() {
    if constexpr (MORE)
        asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(REGISTERS));
    else
        asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(REGISTERS));
}

// ---- Matrix instructions ----

#define SUMS_4(i) "+f"(sums[i]), "+f"(sums[(i) + 1]), "+f"(sums[(i) + 2]), "+f"(sums[(i) + 3])
#define SUMS_8(i) SUMS_4(i), SUMS_4((i) + 4)
#define GROUP_MMA_32(type, flags)                                                                              \
    asm volatile("wgmma.mma_async.sync.aligned.m64n32k16.f32." type "." type " "                               \
                 "{%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15}, "                    \
                 "{%16, %17, %18, %19}, %20, " flags ";"                                                       \
                 : SUMS_8(0), SUMS_8(8)                                                                        \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b))
#define GROUP_MMA_64(type, flags)                                                                              \
    asm volatile("wgmma.mma_async.sync.aligned.m64n64k16.f32." type "." type " "                               \
                 "{%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, "      \
                 "%19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31}, "                          \
                 "{%32, %33, %34, %35}, %36, " flags ";"                                                       \
                 : SUMS_8(0), SUMS_8(8), SUMS_8(16), SUMS_8(24)                                                \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b))
#define GROUP_MMA_128(type, flags)                                                                             \
    asm volatile("wgmma.mma_async.sync.aligned.m64n128k16.f32." type "." type " "                              \
                 "{%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, "      \
                 "%19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, %32, %33, %34, %35, "       \
                 "%36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, %48, %49, %50, %51, %52, "       \
                 "%53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63}, "                                    \
                 "{%64, %65, %66, %67}, %68, " flags ";"                                                       \
                 : SUMS_8(0), SUMS_8(8), SUMS_8(16), SUMS_8(24), SUMS_8(32), SUMS_8(40), SUMS_8(48),           \
                   SUMS_8(56)                                                                                  \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b))
// The flags: whether to add to the sums, the signs of a and b, and whether b is transposed.
#define GROUP_MMA_WITH(rows, flags)                                                                            \
    if constexpr (ROWS == (rows) && BF16) GROUP_MMA_##rows("bf16", flags);                                     \
    if constexpr (ROWS == (rows) && !BF16) GROUP_MMA_##rows("f16", flags)
#define GROUP_MMA(rows) GROUP_MMA_WITH(rows, "1, 1, 1, 0")

// Four waves, each with 16 x 64 weights in registers, multiply them in the background by a panel in shared
// memory at a multiple of 1024 bytes. A panel has 128 bytes for each of ROWS rows: eight pieces of 8 columns,
// with piece p of row r in place p ^ r % 8. `sums` holds ROWS / 8 products of wave_mma's shape. It and
// `weights` are in use until a group_wait covers this call.
template <int ROWS, bool BF16>
DEVICE_INLINE void group_multiply(float *sums, uint32_t (*weights)[4], const uint8_t *panel) {
    // The operand's descriptor: its address and the stride of 8 rows, in units of 16 bytes, and its swizzle.
    const uint32_t low = (shared_address(panel) & 0x3ffff) >> 4 | 1 << 16, high = 64 | 1 << 30;
#pragma unroll
    for (int i = 0; i < 16; i++) asm volatile("" : "+r"(weights[i / 4][i % 4])::"memory");
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
    for (int part = 0; part < 4; part++) {
        const uint32_t *a = weights[part];
        uint64_t b;
        asm("mov.b64 %0, {%1, %2};" : "=l"(b) : "r"(low + 2 * part), "r"(high));
        GROUP_MMA(32);
        GROUP_MMA(64);
        GROUP_MMA(128);
    }
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

// Waits until at most PENDING calls of group_multiply are unfinished.
template <int PENDING> DEVICE_INLINE void group_wait() {
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
}

// Keeps the compiler from moving uses of the sums across a group_wait.
template <int ROWS> DEVICE_INLINE void group_pin(float *sums) {
#pragma unroll
    for (int i = 0; i < ROWS / 2; i++) asm volatile("" : "+f"(sums[i])::"memory");
}
