// Calls that the keeper must hear of first: those that need a process with one thread, and syscall()'s forms of
// those that unmap.
#include "hooks.h"

#include <sched.h>
#include <sys/mman.h>

HOOKS(unshare) HOOKS(setns)

#define WITHOUT_KEEPER(call)                                                                                           \
    bool paused = pause_keeper();                                                                                      \
    __auto_type result = call;                                                                                         \
    if (paused) resume_keeper();                                                                                       \
    return result;

EXPORT int unshare(int flags) { WITHOUT_KEEPER(NEXT(unshare)(flags)) }
EXPORT int setns(int file, int kind) { WITHOUT_KEEPER(NEXT(setns)(file, kind)) }

// Declared with all its arguments, so that it can forward them and leave no frame behind.
EXPORT long any_call(long number, long a, long b, long c, long d, long e, long f) __asm__("syscall");

static NOINLINE long forward_alone(long number, long a, long b, long c, long d, long e, long f) {
    WITHOUT_KEEPER(system_call(number, a, b, c, d, e, f))
}

long any_call(long number, long a, long b, long c, long d, long e, long f) {
    if (unlikely(remedies.any)) {
        if (number == SYS_unshare || number == SYS_setns) return forward_alone(number, a, b, c, d, e, f);
        if (number == SYS_munmap || number == SYS_mremap || (number == SYS_mmap && (d & MAP_FIXED)))
            drop_sheddable((void *)a, (size_t)b);
        if (number == SYS_mremap && (d & MREMAP_FIXED)) drop_sheddable((void *)e, (size_t)c);
    }
    __attribute__((musttail)) return system_call(number, a, b, c, d, e, f);
}
