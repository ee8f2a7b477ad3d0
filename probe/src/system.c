// Small services that are safe anywhere.
#include "probe.h"

#include <linux/futex.h>
#include <time.h>

__thread struct thread_state self;

static __typeof__(system_call) *next_syscall;

long system_call(long number, long a, long b, long c, long d, long e, long f) {
    __attribute__((musttail)) return NEXT(syscall)(number, a, b, c, d, e, f);
}

// Not pthread's mutex, which a job's ThreadSanitizer would take for an order between the job's own threads.
enum { FREE, HELD, AWAITED };

void lock_mutex(uint32_t *lock) {
    uint32_t expected = FREE;
    if (likely(__atomic_compare_exchange_n(lock, &expected, HELD, false, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED))) return;
    int saved = errno;
    while (__atomic_exchange_n(lock, AWAITED, __ATOMIC_ACQUIRE) != FREE)
        SYSCALL(SYS_futex, lock, FUTEX_WAIT_PRIVATE, AWAITED);
    errno = saved;
}

void unlock_mutex(uint32_t *lock) {
    if (__atomic_exchange_n(lock, FREE, __ATOMIC_RELEASE) == AWAITED) SYSCALL(SYS_futex, lock, FUTEX_WAKE_PRIVATE, 1);
}

// The kernel reads the new signal mask before it checks `how`, so a bad `how` tests eight bytes and changes nothing.
bool readable(uintptr_t address) {
    int saved = errno;
    bool ok = address && SYSCALL(SYS_rt_sigprocmask, -1, address, 0, 8) < 0 && errno == EINVAL;
    errno = saved;
    return ok;
}

uint64_t now_nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

uint64_t random_below(uint64_t bound) {
    if (!self.random) self.random = mix(now_nanoseconds(), (uintptr_t)&self);
    self.random += 0x9e3779b97f4a7c15ULL;
    return (uint64_t)(((__uint128_t)mix(mix(self.random, 0), 1) * bound) >> 64);
}
