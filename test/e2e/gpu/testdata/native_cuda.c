// Stands in for what lies below torch.cuda's Python code: torch._C's CUDA functions, and the driver. It is built as
// libcuda.so.1 and loaded as an extension. As the driver does, it maps a device file many times to create a context.
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <fcntl.h>
#include <sys/mman.h>

#define DEVICES 3
#define MIB (1LL << 20)
#define CONTEXT_BYTES (300 * MIB)
#define DEVICE_BYTES (16384 * MIB)

static struct {
    int has_context, is_full;
    long long allocated, reserved, peak, allocations, failures;
} devices[DEVICES];
static __thread int current;
static int is_initialised;
static pid_t initialiser;
static long long pinned;

// A call that whymem must never make, or never this early, leaves a line that fails the test.
static void forbid(const char *what) {
    FILE *file = fopen(STATE "/cuda", "a");
    fprintf(file, "the job's stand-in got %s\n", what);
    fclose(file);
}

static int place_of(int ordinal) {
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    return visible ? visible[2 * ordinal] - '0' : ordinal;
}

static void tell_nvml(int ordinal) {
    char fresh[512], path[512];
    int pid = getpid();
    snprintf(fresh, sizeof fresh, STATE "/tenants/.%d", pid);
    snprintf(path, sizeof path, STATE "/tenants/%d-%d", place_of(ordinal), pid);
    FILE *file = fopen(fresh, "w");
    fprintf(file, "%d %d %d %d %lld 0 compute\n", pid, pid, pid, pid + 5000000, CONTEXT_BYTES + devices[ordinal].reserved);
    fclose(file);
    rename(fresh, path);
}

static void start_driver(void) {
    is_initialised = 1;
    initialiser = getpid();
}

static int use_device(int ordinal) {
    start_driver();
    if (devices[ordinal].has_context) return 0;
    int zeros = open("/dev/zero", O_RDWR);
    Py_BEGIN_ALLOW_THREADS
    for (int i = 0; i < 24; i++) {
        munmap(mmap(NULL, 65536, PROT_READ | PROT_WRITE, MAP_SHARED, zeros, 0), 65536);
        usleep(2000);
    }
    Py_END_ALLOW_THREADS
    close(zeros);
    if (devices[ordinal].is_full) {
        PyErr_SetString(PyExc_RuntimeError, "CUDA error: out of memory\nFor debugging consider passing CUDA_LAUNCH_BLOCKING=1");
        return -1;
    }
    devices[ordinal].has_context = 1;
    tell_nvml(ordinal);
    return 0;
}

int cuDevicePrimaryCtxGetState(int ordinal, unsigned *flags, int *active) {
    if (!is_initialised || ordinal >= DEVICES) return 3;
    *flags = 0;
    *active = devices[ordinal].has_context;
    return 0;
}

static int number(PyObject *arguments) { return (int)PyLong_AsLong(PyTuple_GetItem(arguments, 0)); }

// The real ones would start the driver, which a later fork cannot survive.
static void need_driver(const char *what) {
    if (!is_initialised || initialiser != getpid()) forbid(what);
}

#define FUNCTION(name) static PyObject *name(PyObject *module, PyObject *arguments, PyObject *keywords)

FUNCTION(init) { start_driver(); Py_RETURN_NONE; }
FUNCTION(isInBadFork) { return PyBool_FromLong(is_initialised && initialiser != getpid()); }
FUNCTION(getDevice) { return PyLong_FromLong(current); }
FUNCTION(getDeviceCount) { need_driver("a count of devices"); return PyLong_FromLong(DEVICES); }
FUNCTION(use_current) { return use_device(current) ? NULL : Py_NewRef(Py_None); }
FUNCTION(setDevice) { return use_device(current = number(arguments)) ? NULL : Py_NewRef(Py_None); }
FUNCTION(forbidden) { forbid("a call that can create a context"); Py_RETURN_NONE; }
FUNCTION(fill) { devices[number(arguments)].is_full = 1; Py_RETURN_NONE; }
FUNCTION(pin) { pinned += 64 * MIB; return use_current(module, arguments, keywords); }
FUNCTION(hostMemoryStats) { return Py_BuildValue("{s{sL}}", "allocated_bytes", "current", pinned); }

FUNCTION(exchangeDevice) {
    int before = current;
    return use_device(current = number(arguments)) ? NULL : PyLong_FromLong(before);
}

FUNCTION(maybeExchangeDevice) {
    int before = current;
    current = number(arguments);
    return PyLong_FromLong(before);
}

FUNCTION(hasPrimaryContext) {
    need_driver("a question about a context");
    return PyBool_FromLong(devices[number(arguments)].has_context);
}

FUNCTION(memoryStats) {
    need_driver("a question about the allocator");
    __typeof__(&devices[0]) d = &devices[number(arguments)];
    return Py_BuildValue("{s{s{sLsL}}s{s{sL}}s{s{sL}}s{s{sL}}sL}", "allocated_bytes", "all", "current", d->allocated,
                         "peak", d->peak, "reserved_bytes", "all", "current", d->reserved, "inactive_split_bytes", "all",
                         "current", 0LL, "allocation", "all", "allocated", d->allocations, "num_ooms", d->failures);
}

// An address on a device holds its ordinal and its size, so that the deleter needs no table.
static void release(uintptr_t address) { devices[address & 3].allocated -= (long long)(address >> 2 & ((1ULL << 36) - 1)); }

// allocate(storage, bytes) turns a real c10::StorageImpl into what the CUDA allocator would have made of it.
FUNCTION(allocate) {
    unsigned long long storage;
    long long bytes;
    if (!PyArg_ParseTuple(arguments, "KL", &storage, &bytes) || use_device(current)) return NULL;
    __typeof__(&devices[0]) d = &devices[current];
    if (d->allocated + bytes + CONTEXT_BYTES > DEVICE_BYTES) {
        d->failures++;
        return PyErr_Format(PyExc_RuntimeError, "CUDA out of memory. Tried to allocate %lld.00 MiB. GPU %d has a total capacity of 16.00 GiB", bytes / MIB, current);
    }
    d->allocations++;
    if ((d->allocated += bytes) > d->peak) {
        d->reserved = d->peak = d->allocated;
        tell_nvml(current);
    }
    uintptr_t *fields = (uintptr_t *)storage + 2, address = 0x7000ULL << 32 | (uintptr_t)bytes << 2 | (uintptr_t)current;
    fields[0] = fields[2] = address;
    fields[1] = (uintptr_t)release;
    fields[3] = 1 | (uintptr_t)current << 8;
    fields[4] = (uintptr_t)bytes;
    Py_RETURN_NONE;
}

#define METHOD(name, function) {name, (PyCFunction)(void (*)(void))function, METH_VARARGS | METH_KEYWORDS, NULL}
#define TORCH(name) METHOD("_cuda_" #name, name)

static PyMethodDef methods[] = {
    TORCH(init), TORCH(isInBadFork), TORCH(getDevice), TORCH(getDeviceCount), TORCH(setDevice), TORCH(exchangeDevice),
    TORCH(maybeExchangeDevice), TORCH(hasPrimaryContext), TORCH(memoryStats), TORCH(hostMemoryStats),
    METHOD("_cuda_emptyCache", use_current), METHOD("_cuda_synchronize", forbidden),
    METHOD("_cuda_getCurrentStream", forbidden), METHOD("_cuda_memorySnapshot", forbidden),
    METHOD("use_current", use_current), METHOD("pin", pin), METHOD("fill", fill), METHOD("allocate", allocate),
    METHOD("forbidden", forbidden), {0}};

PyMODINIT_FUNC PyInit_native_cuda(void) {
    static PyModuleDef module = {PyModuleDef_HEAD_INIT, .m_name = "native_cuda", .m_size = -1, .m_methods = methods};
    return PyModule_Create(&module);
}
