// A number that threads wait on. They spin briefly and then sleep, which leaves a busy machine's processors to
// threads that have work.
#pragma once

#include <stdatomic.h>

#include "isa/isa.h"

enum { CPU_SPINS = 4096 }; // of the order of 100 microseconds, which is about what sleeping and waking cost

// Starts as zeros.
typedef struct cpu_signal {
    _Alignas(CPU_CACHE_LINE) atomic_uint value;
    atomic_int sleepers;
} cpu_signal;

// These two return whether the value has changed from `seen`, and the value once it has.
bool cpu_signal_spin(const cpu_signal *signal, unsigned seen, int spins);
unsigned cpu_signal_wait(cpu_signal *signal, unsigned seen, int spins);
// Call it after changing the value.
void cpu_signal_wake(cpu_signal *signal);
