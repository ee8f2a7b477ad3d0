// The code that whymem copies into a running process, to load the probe there. It is one function in a section of its
// own, and refers to nothing but its request, so it runs at any address.
//
// It runs twice. First, in the interrupted main thread, it only arranges its second run: by a pending call, or in a new
// thread. That run holds the GIL, and so loads the probe just where Python could have imported an extension.
#include "core/probe.h"
#include "core/stub.h"

#include <dlfcn.h>
#include <signal.h>
#include <sys/mman.h>

#define INLINE [[gnu::always_inline, clang::no_sanitize("address", "thread", "undefined")]] static inline
#define CALL(type, address) ((__typeof__(type) *)(address))

#ifdef __x86_64__
INLINE long bare_call(long number, long a, long b, long c, long d, long e) {
    register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = 0;
    __asm__ volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9) : "rcx", "r11", "memory");
    return number;
}
#define RETURN_FROM_SIGNAL "mov %0, %%rsp; mov $15, %%eax; syscall"
#else
INLINE long bare_call(long number, long a, long b, long c, long d, long e) {
    register long x0 __asm__("x0") = a, x1 __asm__("x1") = b, x2 __asm__("x2") = c, x3 __asm__("x3") = d;
    register long x4 __asm__("x4") = e, x5 __asm__("x5") = 0, x8 __asm__("x8") = number;
    __asm__ volatile("svc #0" : "+r"(x0) : "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5), "r"(x8) : "memory");
    return x0;
}
#define RETURN_FROM_SIGNAL "mov sp, %0; mov x8, #139; svc #0"
#endif

// Returns the request's lasting copy, or 0 if Python is not ready for it. The copy is never freed, since whymem may write to it.
INLINE long queue(const struct wm_request *given) {
    if (!CALL(int(void), given->is_initialized)()) return 0;
    long page = bare_call(SYS_mmap, 0, sizeof *given, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    if (page < 0) return 0;
    for (size_t i = 0; i < sizeof *given; i++) ((volatile char *)page)[i] = ((const char *)given)[i];
    ((volatile struct wm_request *)page)->state = WM_QUEUED;
    int *error = CALL(int *(void), given->errno_location)(), saved = *error, failed;
    pthread_t thread;
    if (!given->uses_thread) failed = CALL(int(uint64_t, long), given->add_pending_call)(given->stub, page);
    else if (!(failed = CALL(pthread_create, given->pthread_create)(&thread, NULL, (void *)given->stub, (void *)page)))
        CALL(pthread_detach, given->pthread_detach)(thread);
    *error = saved;
    if (failed) bare_call(SYS_munmap, page, sizeof *given, 0, 0, 0);
    return failed ? 0 : page;
}

INLINE int load(volatile struct wm_request *request) {
    int result = 0;
    const char *(*enter_process)(const char *, int *) = (void *)request->enter;
    void *probe = enter_process ? NULL : CALL(dlopen, request->dlopen)((char *)request->probe, RTLD_NOW | RTLD_NODELETE);
    if (probe) enter_process = CALL(dlsym, request->dlsym)(probe, (char *)request->enter_name);
    const char *failure = enter_process ? enter_process((char *)request->socket, &result) : CALL(dlerror, request->dlerror)();
    for (size_t i = 0; failure && failure[i] && i < sizeof request->failure - 1; i++) request->failure[i] = failure[i];
    request->state = failure ? WM_FAILED : WM_ENTERED;
    return result;
}

[[gnu::section("whymem_stub"), gnu::used, gnu::retain, gnu::no_stack_protector, clang::no_sanitize("address", "thread", "undefined")]]
static long stub(struct wm_request *request) {
    if (request->state == WM_NEW) {
        // whymem stops the thread at this call, and restores it. If whymem has gone, the signal frame does.
        bare_call(SYS_sched_yield, queue(request), 0, 0, 0, 0);
        __asm__ volatile(RETURN_FROM_SIGNAL : : "r"(request->signal_frame) : "memory");
        __builtin_unreachable();
    }
    if (!CALL(int(void), request->is_initialized)()) return 0;
    int held = request->uses_thread ? CALL(int(void), request->take_gil)() : 0;
    // A Python handler that ran inside the agent would have its exception taken for ours.
    uint64_t all = UINT64_MAX, before;
    bare_call(SYS_rt_sigprocmask, SIG_SETMASK, (long)&all, (long)&before, sizeof all, 0);
    int result = LOAD(request->state) == WM_QUEUED ? load(request) : 0;
    bare_call(SYS_rt_sigprocmask, SIG_SETMASK, (long)&before, 0, sizeof all, 0);
    if (request->uses_thread) CALL(void(int), request->release_gil)(held);
    return result;
}
