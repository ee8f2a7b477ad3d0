// Small services that are safe anywhere.
#include "probe.h"

#include <dlfcn.h>
#include <time.h>

__thread struct thread_state self;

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
