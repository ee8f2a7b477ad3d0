// The functions by which torch tells its profiler of device memory, whether or not that is on, and the one that starts
// a backward pass. A C++ name spells out the arguments, so a version that changes them simply passes us by.
#include "hooks.h"

#include <link.h>

#define CUDA_TYPE 1

typedef struct { int8_t type, index; } c10_device;
typedef struct { void *words[3]; } std_vector;

struct binding {
    void **slot;
    const char *name;
};

static int bind_while_listed(struct dl_phdr_info *, size_t, void *data) {
    bind_next(((struct binding *)data)->slot, ((struct binding *)data)->name);
    return 1;
}

// torch is loaded late, so the search passes libraries that another thread could unload. The loader's walk stops that.
static void *next_of(void **slot, const char *name) {
    if (likely(LOAD(*slot))) return *slot;
    if (!forked() && block_fork()) {
        dl_iterate_phdr(bind_while_listed, &(struct binding){slot, name});
        unblock_fork();
    }
    return *slot ? *slot : bind_next(slot, name);
}

static bool is_cuda(c10_device device) { return device.type == CUDA_TYPE && device.index >= 0 && device.index < WM_GPUS; }

// The call of torch's own function leaves no frame of ours, since an exception may pass.
#define FORWARD(function, symbol, ...)                                                                                 \
    static void *next;                                                                                                 \
    __attribute__((musttail)) return ((__typeof__(function) *)next_of(&next, symbol))(__VA_ARGS__)

#define MEMORY_HOOK(function, symbol)                                                                                  \
    EXPORT void function(void *, int64_t, int64_t, int64_t, c10_device) __asm__(symbol);                               \
    void function(void *address, int64_t size, int64_t allocated, int64_t reserved, c10_device device) {               \
        struct report report = {(uintptr_t)address, size, allocated, reserved, device.index};                          \
        if (is_cuda(device) && size) (size > 0 ? note_allocated : note_freed)(report);                                 \
        if (is_cuda(device) && size > 0) python_poll(false); /* the job may allocate next to nothing on the host */    \
        FORWARD(function, symbol, address, size, allocated, reserved, device);                                         \
    }

#define FAILURE_HOOK(function, symbol)                                                                                 \
    EXPORT void function(int64_t, int64_t, int64_t, c10_device) __asm__(symbol);                                       \
    void function(int64_t size, int64_t allocated, int64_t reserved, c10_device device) {                              \
        if (is_cuda(device)) note_refused((struct report){0, size, allocated, reserved, device.index});                \
        FORWARD(function, symbol, size, allocated, reserved, device);                                                  \
    }

// In torch 1.13 the totals were signed.
MEMORY_HOOK(report_memory, "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE")
MEMORY_HOOK(report_memory_signed, "_ZN3c1027reportMemoryUsageToProfilerEPvlllNS_6DeviceE")
FAILURE_HOOK(report_failure, "_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE")
FAILURE_HOOK(report_failure_signed, "_ZN3c1027reportOutOfMemoryToProfilerElllNS_6DeviceE")

#define EXECUTE "_ZN5torch8autograd6Engine7executeERKSt6vectorINS0_4EdgeESaIS3_EERKS2_IN2at6TensorESaIS9_EEbbbS7_"

EXPORT std_vector execute(void *, void *, void *, bool, bool, bool, void *) __asm__(EXECUTE);
std_vector execute(void *engine, void *roots, void *inputs, bool keeps, bool creates, bool accumulates, void *outputs) {
    note_backward();
    FORWARD(execute, EXECUTE, engine, roots, inputs, keeps, creates, accumulates, outputs);
}

// Recent versions have one more argument.
EXPORT std_vector execute_with_flag(void *, void *, void *, bool, bool, bool, void *, bool) __asm__(EXECUTE "b");
std_vector execute_with_flag(void *engine, void *roots, void *inputs, bool keeps, bool creates, bool accumulates, void *outputs, bool flag) {
    note_backward();
    FORWARD(execute_with_flag, EXECUTE "b", engine, roots, inputs, keeps, creates, accumulates, outputs, flag);
}
