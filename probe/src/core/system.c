// Helpers that are safe in malloc, in signal handlers and after a fork.
#include "probe.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/prctl.h>

__thread struct thread_state self;

static __typeof__(system_call) *next_syscall;

long system_call(long number, long a, long b, long c, long d, long e, long f) {
    __attribute__((musttail)) return NEXT(syscall)(number, a, b, c, d, e, f);
}

// Not pthread's mutex, which a job's ThreadSanitizer would treat as synchronization between the job's own threads.
enum { FREE, HELD, CONTENDED };

void lock_mutex(uint32_t *lock) {
    uint32_t expected = FREE;
    if (likely(__atomic_compare_exchange_n(lock, &expected, HELD, false, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED))) return;
    int saved = errno;
    while (__atomic_exchange_n(lock, CONTENDED, __ATOMIC_ACQUIRE) != FREE)
        SYSCALL(SYS_futex, lock, FUTEX_WAIT_PRIVATE, CONTENDED);
    errno = saved;
}

void unlock_mutex(uint32_t *lock) {
    if (__atomic_exchange_n(lock, FREE, __ATOMIC_RELEASE) == CONTENDED) SYSCALL(SYS_futex, lock, FUTEX_WAKE_PRIVATE, 1);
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

uint64_t cpu_nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

uint64_t parse_number(const char **text, unsigned base) {
    for (uint64_t value = 0;;) {
        char letter = **text;
        *text += letter != 0;
        unsigned digit = letter >= 'a' ? (unsigned)(letter - 'a' + 10) : letter > '9' ? base : (unsigned)(letter - '0');
        if (digit >= base) return value;
        value = value * base + digit;
    }
}

uint64_t random_below(uint64_t bound) {
    if (!self.random) self.random = mix(now_nanoseconds(), (uintptr_t)&self);
    self.random += 0x9e3779b97f4a7c15ULL;
    return (uint64_t)(((__uint128_t)mix(mix(self.random, 0), 1) * bound) >> 64);
}

char *append_number(char *text, uint64_t number) {
    char *end = text + strlen(text) + 1;
    for (uint64_t rest = number; rest >= 10; rest /= 10) end++;
    char *digit = end;
    do *--digit = (char)('0' + number % 10);
    while (number /= 10);
    *end = 0;
    return end;
}

void *map_scratch(size_t bytes) {
    void *memory = (void *)SYSCALL(SYS_mmap, 0, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    return memory == MAP_FAILED ? NULL : memory;
}

void read_own_status(char *text, size_t capacity) {
    long file = SYSCALL(SYS_openat, AT_FDCWD, "/proc/self/status", O_RDONLY | O_CLOEXEC);
    long length = file < 0 ? 0 : SYSCALL(SYS_read, file, text, capacity - 1);
    if (file >= 0) SYSCALL(SYS_close, file);
    text[length > 0 ? length : 0] = 0;
}

int64_t status_field(const char *status, const char *name) {
    const char *at = strstr(status, name);
    if (!at) return -1;
    for (at += strlen(name); *at == ' ' || *at == '\t';) at++;
    return (int64_t)parse_number(&at, 10);
}

void close_all_descriptors(void) {
    enum { USUAL_LIMIT = 1024 };
    if (SYSCALL(CLOSE_RANGE, 0, ~0U, 0) == 0) return;
    char status[1024];
    SYSCALL(SYS_close, 0); // makes room for the next one
    read_own_status(status, sizeof status);
    for (int64_t file = 1, size = status_field(status, "\nFDSize:"); file < size || file < USUAL_LIMIT; file++)
        SYSCALL(SYS_close, file);
}

bool is_subreaper(void) {
    int flag = 0;
    SYSCALL(SYS_prctl, PR_GET_CHILD_SUBREAPER, &flag);
    return flag;
}
