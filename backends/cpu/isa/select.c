#include <stdio.h>
#include <stdlib.h>

#include <tm/kit/error.h>

#include "isa.h"

#ifdef CPU_HAS_AVX2
#include <cpuid.h>

static bool has_avx2(void) {
    unsigned eax, ebx, ecx, edx;
    return __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_F16C) && __builtin_cpu_supports("avx2") &&
           __builtin_cpu_supports("fma");
}
#endif

#ifdef CPU_HAS_AVX512
#include <sys/syscall.h>
#include <unistd.h>

enum { GET_SUPPORTED = 0x1021, REQUEST_PERMISSION = 0x1023, TILE_DATA = 18 }; // Linux's, for arch_prctl

static bool has_avx512(void) {
    return has_avx2() && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl") &&
           __builtin_cpu_supports("avx512vnni");
}

static bool has_amx(void) {
    enum { TILES_AND_BF16 = 1 << 24 | 1 << 22 };
    unsigned eax, ebx, ecx, edx;
    uint64_t states = 0;
    return has_avx512() && __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) &&
           (edx & TILES_AND_BF16) == TILES_AND_BF16 && syscall(SYS_arch_prctl, GET_SUPPORTED, &states) == 0 &&
           states >> TILE_DATA & 1;
}
#endif

static const struct {
    const cpu_isa *isa;
    bool (*is_usable)(void); // NULL if it always is
} sets[] = {
#ifdef CPU_HAS_AVX512
    {&cpu_isa_amx, has_amx},
    {&cpu_isa_avx512, has_avx512},
#endif
#ifdef CPU_HAS_AVX2
    {&cpu_isa_avx2, has_avx2},
#endif
    {&cpu_isa_plain, NULL},
};

tm_status cpu_isa_select(const cpu_isa **out_isa) {
    const char *wanted = getenv("TM_CPU_ISA");
    char choices[64] = "";
    for (size_t i = 0, length = 0; i < sizeof sets / sizeof *sets; i++) {
        if (sets[i].is_usable && !sets[i].is_usable()) continue;
        *out_isa = sets[i].isa;
        if (!wanted || !*wanted || strcmp(wanted, sets[i].isa->name) == 0) return TM_OK;
        length += (size_t)snprintf(choices + length, sizeof choices - length, "%s\"%s\"",
                                   !length             ? ""
                                   : sets[i].is_usable ? ", "
                                                       : " or ",
                                   sets[i].isa->name);
    }
    return TM_INVALID("TM_CPU_ISA is \"%s\", and this processor takes %s", wanted, choices);
}

const cpu_isa *cpu_isa_enable(const cpu_isa *isa) {
#ifdef CPU_HAS_AVX512
    // Linux lends a process the matrix unit's registers on request, unless a signal stack is too small for
    // them.
    if (isa == &cpu_isa_amx && syscall(SYS_arch_prctl, REQUEST_PERMISSION, TILE_DATA)) return &cpu_isa_avx512;
#endif
    return isa;
}
