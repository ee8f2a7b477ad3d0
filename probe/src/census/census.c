// The heap census: which sampled blocks a Python root leads to, which only garbage leads to, and by what path.
//
// The job's thread holds the GIL, copies the list of blocks and starts the census's process, and follows no pointer
// itself. The census only reads: it runs no Python code, and leaves the heap and the collector as they were.
#include "census.h"
#include "leaks.h"
#include "mappings.h"
#include "objects.h"
#include "paths.h"
#include "search.h"
#include "torch.h"
#include "variables.h"

static struct roots roots;
static bool has_subinterpreters;
static enum wm_census_scope scope;

// Arrow's pools take whole mappings, so only Arrow knows how much of them is live. Its counter is a C function;
// anything else by that name is a mock, and could run Python code.
static int64_t arrow_bytes(void) {
    py_object *module = dict_entry(roots.modules, "pyarrow.lib");
    py_object *counter = module ? dict_entry(globals_of(module), "total_allocated_bytes") : NULL;
    bool is_native = counter && (is_subtype(counter->type, "builtin_function_or_method") ||
                                 strstr(counter->type->name, "cython_function_or_method"));
    py_object *result = is_native ? PyObject_CallObject(counter, NULL) : NULL;
    int64_t bytes = result ? PyLong_AsLongLong(result) : -1;
    Py_DecRef(result);
    if (counter) PyErr_Clear();
    return bytes;
}

// Needs the lock. The threads go at the end of the same memory.
static void copy_targets(struct target *copies, uint32_t slots) {
    graph.targets = copies;
    graph.threads = copies + slots;
    graph.target_count = graph.thread_count = 0;
    for (uint32_t slot = 1; slot < slots; slot++) {
        const struct wm_block *block = &table->blocks[slot];
        struct target copy = {block->address, block->address + block->size, slot, block->serial, block->stack,
                              .kind = (uint8_t)block->kind};
        if (KIND(block->kind) & (SAMPLES | REGIONS)) {
            graph.targets[graph.target_count++] = copy;
        } else if (block->kind == WM_THREAD) {
            *--graph.threads = copy;
            graph.thread_count++;
        }
    }
}

static void copy_tensors(struct target *copies) {
    graph.tensors = copies;
    graph.tensor_count = 0;
    for (const struct wm_tensor *tensor = table->tensors; tensor <= table->tensors + table->header.tensors; tensor++)
        if (tensor->state & WM_LIVE)
            copies[graph.tensor_count++] = (struct target){tensor->address, tensor->address + tensor->weight, .serial = tensor->serial,
                                                           .stack = tensor->stack, .device = tensor->ordinal + 1};
}

static void prepare_snapshot(void) {
    read_mappings();
    unmap_files_and_shared_memory();
}

// The search has no roots of subinterpreters, so what they hold would look native. 3.8 has one list for all.
static void clear_external_owners(void) {
    for (struct target *target = graph.targets; target < graph.targets + graph.target_count; target++)
        if (target->reach == WM_EXTERNAL) target->reach = WM_UNREACHED, target->owner = NO_VERTEX;
}

static void walk(void) {
    if (!has_mappings()) read_mappings();
    begin_torch(dict_entry(roots.modules, "torch"));
    graph.is_filter_current = table->header.census.in_pause;
    graph.samples_earlier = scope == WM_EARLIER;
    if (scope == WM_USER_VARIABLES || scope == WM_ALL_LOCALS) {
        search_variables(&roots, scope == WM_ALL_LOCALS);
        end_census(has_mappings() ? WM_COMPLETE : WM_PYTHON_ONLY);
    }
    table->header.census.objects = search(&roots);
    if (!has_subinterpreters) search_untracked_leaks(); // or all of theirs would look leaked
    if (has_subinterpreters && python->minor == 8) clear_external_owners();
    graph.samples_earlier ? write_earlier() : write_results();
    end_census(has_subinterpreters || !has_mappings() ? WM_PYTHON_ONLY : WM_COMPLETE);
}

// Returns whether the census goes on in a snapshot.
static bool run(struct wm_census *result, const struct census_task *task) {
    if (table->control.allows_snapshot && !is_subreaper() && run_in_snapshot(task)) return true;
    result->status = WM_OUT_OF_TIME; // stays if the process is killed at its deadline
    result->scratch_bytes = 0;
    PUBLISH(result->in_pause, 1);
    if (!run_in_pause(task)) result->status = WM_NOT_STARTED;
    release_scratch();
    PUBLISH(result->in_pause, 0);
    return false;
}

bool take_census(uint32_t request) {
    // During a collection the garbage is on none of the lists, and would look like native memory.
    if (*collecting_flag()) return false;
    uint64_t began = now_nanoseconds();
    int saved = errno;
    roots = (struct roots){PyImport_GetModuleDict(), PyInterpreterState_Main(), (uintptr_t)__builtin_frame_address(0)};
    has_subinterpreters = PyInterpreterState_Head() != roots.interpreter;
    int64_t in_arrow = arrow_bytes();
    if (!enter(IF_OPEN)) return false;
    struct wm_census *result = &table->header.census;
    *result = (struct wm_census){.began_nanoseconds = began, .request = request, .resumed = result->resumed, .served = result->served,
                                 .status = WM_OUT_OF_MEMORY, .arrow_bytes = in_arrow};
    scope = (enum wm_census_scope)table->control.census_scope;
    uint32_t slots = table->header.blocks;
    size_t copied_bytes = (slots + table->header.tensors) * sizeof(struct target);
    struct target *copies = map_scratch(copied_bytes);
    if (copies) copy_targets(copies, slots), copy_tensors(copies + slots);
    leave();

    if (copies) {
        // The census's process has this thread's variables, and a tp_traverse that allocates must not be sampled.
        self.busy = true;
        limit_scratch(table->control.max_scratch_bytes);
        struct census_task task = {prepare_snapshot, walk, began + table->control.max_pause_nanoseconds,
                                   table->control.max_work_nanoseconds};
        result->is_snapshot = run(result, &task);
        SYSCALL(SYS_munmap, copies, copied_bytes);
        self.busy = false;
    }
    result->pause_nanoseconds = now_nanoseconds() - began;
    if (!result->is_snapshot) PUBLISH(result->served, request);
    PUBLISH(result->resumed, request);
    errno = saved;
    return true;
}
