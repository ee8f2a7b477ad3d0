// Small services that are safe anywhere.
#include "probe.h"

#include <dlfcn.h>
#include <time.h>

__thread struct thread_state self;

static long without_libc(long number, long a, long b, long c, long d, long e, long f) {
#ifdef __x86_64__
    register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
    long result = number;
    __asm__ volatile("syscall"
                     : "+a"(result)
                     : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
#else
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b, x2 __asm__("x2") = c;
    register long x3 __asm__("x3") = d, x4 __asm__("x4") = e, x5 __asm__("x5") = f;
    __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5) : "memory");
    long result = x0;
#endif
    if (result >= 0 || result < -4095) return result;
    errno = (int)-result;
    return -1;
}

static __typeof__(system_call) *next_syscall;
__attribute__((constructor)) static void find_syscall(void) { next_syscall = next_symbol("syscall"); }

long system_call(long number, long a, long b, long c, long d, long e, long f) {
    // A sanitizer makes system calls before dlsym can be used.
    if (unlikely(!next_syscall)) return without_libc(number, a, b, c, d, e, f);
    __attribute__((musttail)) return next_syscall(number, a, b, c, d, e, f);
}

void *next_symbol(const char *name) {
    int saved = errno;
    bool was_resolving = self.resolving;
    self.resolving = true;
    void *symbol = dlsym(RTLD_NEXT, name);
    self.resolving = was_resolving;
    errno = saved;
    return symbol;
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
