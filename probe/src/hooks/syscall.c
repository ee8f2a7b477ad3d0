// Calls that concern the reclaim thread: those that need a single-threaded process, and those that unmap memory
// through syscall().
#include "hooks.h"

#include <sched.h>
#include <sys/mman.h>

HOOKS(unshare) HOOKS(setns)

#define WITHOUT_RECLAIM_THREAD(call)                                                                                   \
    bool paused = pause_reclaim_thread();                                                                              \
    __auto_type result = call;                                                                                         \
    if (paused) resume_reclaim_thread();                                                                               \
    return result;

EXPORT int unshare(int flags) { WITHOUT_RECLAIM_THREAD(NEXT(unshare)(flags)) }
EXPORT int setns(int file, int kind) { WITHOUT_RECLAIM_THREAD(NEXT(setns)(file, kind)) }

// Declared with all its arguments, so that it can forward them and leave no frame behind.
EXPORT long any_call(long number, long a, long b, long c, long d, long e, long f) __asm__("syscall");

static NOINLINE long forward_single_threaded(long number, long a, long b, long c, long d, long e, long f) {
    WITHOUT_RECLAIM_THREAD(system_call(number, a, b, c, d, e, f))
}

long any_call(long number, long a, long b, long c, long d, long e, long f) {
    if (unlikely(remedies.any)) {
        if (number == SYS_unshare || number == SYS_setns) return forward_single_threaded(number, a, b, c, d, e, f);
        if (number == SYS_munmap || number == SYS_mremap || (number == SYS_mmap && (d & MAP_FIXED)))
            remove_reclaimable((void *)a, (size_t)b);
        if (number == SYS_mremap && (d & MREMAP_FIXED)) remove_reclaimable((void *)e, (size_t)c);
    }
    __attribute__((musttail)) return system_call(number, a, b, c, d, e, f);
}
