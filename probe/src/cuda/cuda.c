// Queries CUDA and torch about this process's GPUs. Needs the GIL.
//
// Nothing here can initialise CUDA or create a context: torch is asked only once the job has initialised it, and the
// driver's one query fails until then. Only torch's native functions are called. A frame of Python would be seen by
// debuggers and by torch.compile, and could run the job's signal handlers.
#include "cuda.h"

#include <dlfcn.h>
#include <stdlib.h>

// The stack that made most of the driver's mappings since the last query (a majority vote). A new context makes dozens.
static struct {
    uint32_t stack, lead;
    bool is_new, is_contested;
} vote;
static uint64_t known_contexts;
static uint32_t request_seen;
static bool is_inherited, is_used;

bool cuda_query_is_due(void) {
    struct wm_table *open = LOAD(table);
    return open && (vote.is_new || LOAD(open->control.gpu_request) != request_seen) && !is_inherited &&
           &_Py_TrueStruct && PyDict_GetItemString && PyObject_CallFunction && PyObject_GetAttrString &&
           PyUnicode_AsUTF8;
}

bool cuda_is_used(void) { return is_used; }

// CUDA does not survive a fork.
void cuda_after_fork(void) {
    is_inherited = known_contexts;
    is_used = false;
    request_seen = 0;
    vote = (__typeof__(vote)){0};
    tensors_after_fork();
}

void vote_for_context(uint32_t stack) {
    is_used = vote.is_new = true;
    if (!vote.lead) vote.stack = stack;
    if (vote.stack == stack) vote.lead++;
    else vote.lead--, vote.is_contested = true;
}

static py_object *module_named(const char *name) { return PyDict_GetItemString(PyImport_GetModuleDict(), name); }

// Through the dict, since a module's __getattr__ is Python.
static py_object *global_of(py_object *module, const char *name) {
    py_object *globals = module ? globals_of(module) : NULL;
    return globals ? PyDict_GetItemString(globals, name) : NULL;
}

// Calls a function of torch._C, with an ordinal unless that is negative. Null if this torch lacks it, or it fails.
static py_object *call_torch(const char *name, int ordinal) {
    py_object *function = global_of(module_named("torch._C"), name);
    py_object *result = function ? PyObject_CallFunction(function, ordinal < 0 ? NULL : "i", ordinal) : NULL;
    PyErr_Clear();
    return result;
}

static int64_t number_from_torch(const char *name, int ordinal) {
    py_object *result = call_torch(name, ordinal);
    int64_t number = result ? PyLong_AsLongLong(result) : -1;
    Py_DecRef(result);
    PyErr_Clear();
    return number;
}

// The number in nested dicts at up to three keys, or -1.
static int64_t stat_at(py_object *value, const char *first, const char *second, const char *third) {
    for (const char **key = (const char *[]){first, second, third, NULL}; *key && value; key++)
        value = value->type->flags & DICT_SUBCLASS ? PyDict_GetItemString(value, *key) : NULL;
    int64_t number = value ? PyLong_AsLongLong(value) : -1;
    PyErr_Clear();
    return number;
}

static void read_device(struct wm_gpu_device *device, int ordinal) {
    py_object *stats = call_torch("_cuda_memoryStats", ordinal);
    *device = (struct wm_gpu_device){.allocated = stat_at(stats, "allocated_bytes", "all", "current"),
                                     .reserved = stat_at(stats, "reserved_bytes", "all", "current"),
                                     .peak_allocated = stat_at(stats, "allocated_bytes", "all", "peak"),
                                     .fragments = stat_at(stats, "inactive_split_bytes", "all", "current"),
                                     .allocations = stat_at(stats, "allocation", "all", "allocated"),
                                     .failures = stat_at(stats, "num_ooms", NULL, NULL)};
    device->lowest_allocated = take_lowest_allocated(ordinal, device->allocated);
    Py_DecRef(stats);
}

// Which of the two includes the cache depends on the version of torch.
static int64_t pinned_bytes(void) {
    py_object *stats = call_torch("_cuda_hostMemoryStats", -1);
    int64_t allocated = stat_at(stats, "allocated_bytes", "current", NULL);
    int64_t reserved = stat_at(stats, "reserved_bytes", "current", NULL);
    Py_DecRef(stats);
    return allocated > reserved ? allocated : reserved;
}

// Returns the devices that have a context, a bit for each.
static uint64_t read_torch(struct wm_gpu *gpu) {
    uint64_t contexts = 0;
    int64_t count = number_from_torch("_cuda_getDeviceCount", -1);
    for (int ordinal = 0; ordinal < count && ordinal < WM_GPUS; ordinal++) {
        if (number_from_torch("_cuda_hasPrimaryContext", ordinal) != 1) continue;
        contexts |= 1ULL << ordinal;
        read_device(&gpu->devices[ordinal], ordinal);
    }
    gpu->pinned = pinned_bytes();
    gpu->counted = contexts;
    return contexts;
}

// The figures come as dicts. Those count towards the next collection even once they are freed, and until 3.11 each
// could start one.
static uint64_t read_torch_without_gc(void) {
    if (!knows_collector() || *collecting_flag()) return read_torch(&table->gpu);
    int count = young_counter()->count;
    *collecting_flag() = 1;
    uint64_t contexts = read_torch(&table->gpu);
    young_counter()->count = count;
    *collecting_flag() = 0;
    return contexts;
}

// For contexts that native code makes before torch's Python side knows of CUDA, as NCCL's barrier does.
static uint64_t ask_driver(void) {
    static int (*get_state)(int, unsigned *, int *);
    if (!get_state) {
        void *driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
        get_state = driver ? dlsym(driver, "cuDevicePrimaryCtxGetState") : NULL;
        dlerror();
    }
    uint64_t contexts = 0;
    unsigned flags;
    for (int ordinal = 0, active; get_state && ordinal < WM_GPUS && get_state(ordinal, &flags, &active) == 0; ordinal++)
        contexts |= (uint64_t)(active != 0) << ordinal;
    return contexts;
}

// A job often sets these itself, so /proc has the wrong ones. The first letter says whether the variable is set.
static void copy_variable(char *copy, size_t size, const char *name) {
    const char *value = getenv(name);
    copy[0] = value ? '=' : '-';
    if (value) strncpy(copy + 1, value, size - 2);
}

static void note_contexts(uint64_t contexts) {
    uint64_t fresh = contexts & ~known_contexts;
    if (fresh && !known_contexts) {
        copy_variable(table->gpu.visible_devices, sizeof table->gpu.visible_devices, "CUDA_VISIBLE_DEVICES");
        copy_variable(table->gpu.device_order, sizeof table->gpu.device_order, "CUDA_DEVICE_ORDER");
    }
    // With several new contexts and several stacks, there is no telling which made which.
    bool is_clear = !vote.is_contested || !(fresh & (fresh - 1));
    for (unsigned ordinal = 0; ordinal < WM_GPUS; ordinal++) {
        if (!(fresh >> ordinal & 1)) continue;
        struct wm_event *event = begin_event(WM_CONTEXT, 0);
        event->id = ordinal;
        event->stack = is_clear ? vote.stack : 0;
        end_event();
    }
    known_contexts |= contexts;
    // Another thread may be in the middle of creating one, so keep the stack until a mapping from another replaces it.
    vote = (__typeof__(vote)){.stack = fresh ? 0 : vote.stack, .is_new = vote.is_new};
}

void query_cuda(void) {
    if (!cuda_query_is_due()) return;
    request_seen = LOAD(table->control.gpu_request);
    vote.is_new = false;
    bool has_torch = global_of(module_named("torch.cuda"), "_initialized") == &_Py_TrueStruct;
    if (has_torch && number_from_torch("_cuda_isInBadFork", -1) == 1) is_inherited = true;
    if (is_inherited || (!has_torch && !is_used)) return;
    is_used = true;
    begin_activity(WM_ASKING_CUDA);
    uint64_t contexts = has_torch ? read_torch_without_gc() : ask_driver();
    end_activity(WM_ASKING_CUDA);
    if (!enter(IF_OPEN)) return;
    note_contexts(contexts);
    table->header.gpu_looks++;
    leave();
}

static py_object *attribute(py_object *object, const char *name) {
    py_object *value = PyObject_GetAttrString(object, name);
    Py_DecRef(value); // its owner keeps it
    return value;
}

static uint32_t stack_of(py_object *traceback) {
    uint32_t stack = 0;
    for (; traceback && traceback != &_Py_NoneStruct; traceback = attribute(traceback, "tb_next")) {
        py_object *frame = attribute(traceback, "tb_frame"), *code = frame ? attribute(frame, "f_code") : NULL;
        py_object *number = code ? PyObject_GetAttrString(traceback, "tb_lineno") : NULL;
        int64_t line = number ? PyLong_AsLongLong(number) : -1;
        Py_DecRef(number);
        if (line < 0 || !enter(IF_OPEN)) return 0;
        stack = intern_node(stack, intern_string(FIELD(py_object *, code, layout.code_file)),
                            intern_string(FIELD(py_object *, code, layout.code_name)), (uint32_t)line, 0);
        leave();
    }
    return stack;
}

static const char *find_oom_message(const char *message) {
    static const char *const signs[] = {"CUDA out of memory", "CUDA error: out of memory", "Allocation on device",
                                        "CUBLAS_STATUS_ALLOC_FAILED", "CUDNN_STATUS_ALLOC_FAILED",
                                        "Cuda failure 'out of memory'", "Cuda failure 2 'out of memory'"};
    for (size_t i = 0; message && i < COUNT(signs); i++)
        if (strstr(message, signs[i])) return strstr(message, signs[i]);
    return NULL;
}

// At exit, the interpreter still has the exception that ended the program. Its message is kept from CUDA's words on.
static void note_failure(void) {
    py_object *system = module_named("sys"), *error = global_of(system, "last_value");
    py_object *arguments = error ? PyObject_GetAttrString(error, "args") : NULL; // a property may make a new tuple
    bool has_text = arguments && arguments->type == &PyTuple_Type && ((py_sized *)arguments)->size > 0;
    const char *message = has_text ? PyUnicode_AsUTF8(FIELD(py_object *, arguments, layout.tuple_items)) : NULL;
    const char *oom_message = find_oom_message(message);
    // A launcher repeats its child's error below that child's traceback.
    bool is_own = oom_message && !strstr(message, "Traceback (most recent call last)");
    uint32_t stack = is_own ? stack_of(global_of(system, "last_traceback")) : 0;
    PyErr_Clear();
    if (oom_message && enter(IF_OPEN)) {
        strncpy(table->cuda_failure, oom_message, sizeof table->cuda_failure - 1);
        begin_event(WM_CUDA_FAILURE, 0)->stack = stack;
        end_event();
        leave();
    }
    Py_DecRef(arguments);
}

void finish_with_cuda(void) {
    vote.is_new = is_used || request_seen;
    if (!cuda_query_is_due()) return;
    query_cuda();
    note_failure();
}
