#include "waiting.h"

#include <limits.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

static void relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

bool cpu_signal_spin(const cpu_signal *signal, unsigned seen, int spins) {
    for (; spins > 0 && signal->value == seen; spins--) relax();
    return signal->value != seen;
}

unsigned cpu_signal_wait(cpu_signal *signal, unsigned seen, int spins) {
    cpu_signal_spin(signal, seen, spins);
    for (;;) {
        const unsigned value = signal->value;
        if (value != seen) return value;
        signal->sleepers++;
        syscall(SYS_futex, &signal->value, FUTEX_WAIT_PRIVATE, seen, NULL);
        signal->sleepers--;
    }
}

void cpu_signal_wake(cpu_signal *signal) {
    if (signal->sleepers) syscall(SYS_futex, &signal->value, FUTEX_WAKE_PRIVATE, INT_MAX);
}
