// The order of the search. Whatever is reached first keeps that path, so it starts where the user would look:
// their own running functions and globals, then the libraries', then the interpreter, then references held by
// native code. What is left is garbage, by the same arithmetic as the collector's own.
#include "census.h"

#define GC_HEADER 16
// A frame does not say how deep its value stack is. Loops and `with` blocks keep their objects in the first slots.
#define VALUE_STACK_WORDS 16
#define THREAD_STATE_BYTES 320
#define INTERPRETER_BYTES (400 * 1024)

static void snapshot_targets(void) {
    if (!reserve(&census.targets, table->header.blocks * sizeof(struct target))) return;
    for (uint32_t slot = 1; slot < table->header.blocks; slot++) {
        const struct wm_block *block = &table->blocks[slot];
        if (!(KIND(block->kind) & (SAMPLES | REGIONS))) continue;
        ITEMS(struct target, census.targets)[census.targets.count++] = (struct target){
            block->address, block->address + block->size, slot, block->serial, .kind = (uint8_t)block->kind};
    }
}

static void list_generation(uintptr_t head) {
    for (uintptr_t at = head; (at = (uintptr_t)untagged(*(uintptr_t *)at)) != head && !census_failed();) {
        uint32_t id = add_vertex(at + GC_HEADER, TRACKED);
        // Immortal objects have counts that do not fit, and are roots in any case.
        uint64_t references = (uint64_t)((py_object *)(at + GC_HEADER))->references;
        if (id) VERTEX(id).external = references < INT32_MAX ? (int32_t)references : INT32_MAX;
    }
}

static int subtract(py_object *child, void *) {
    if (child && (child->type->flags & COLLECTED)) VERTEX(find_vertex((uintptr_t)child)).external--;
    return census_failed();
}

static void drain(void) {
    for (size_t next = 0; next < census.queue.count && !census_failed(); next++)
        expand(ITEMS(uint32_t, census.queue)[next]);
    census.queue.count = 0;
}

static bool is_user_file(py_object *path) { return kind_of_file(path) == USER_FILE; }

py_object *globals_of(py_object *module) {
    for (const py_type *type = module->type; type; type = type->base)
        if (type == &PyModule_Type) return FIELD(py_object *, module, PyModule_Type.dict_offset);
    return NULL;
}

// Globals are roots of their own. Otherwise every path would lead through some function's __globals__.
static void mark_globals(void) {
    py_object *module;
    for (int64_t at = 0; PyDict_Next(PyImport_GetModuleDict(), &at, NULL, &module);) {
        uint32_t id = find_vertex((uintptr_t)globals_of(module));
        VERTEX(id).is_globals = true;
        VERTEX(id).reach = WM_ROOTED;
    }
}

// A module's variables join the queue directly, so that they are as near as a function's, and ahead of them.
static void search_globals(void) {
    py_object *module, *main = dict_entry(PyImport_GetModuleDict(), "__main__");
    for (int64_t at = 0; PyDict_Next(PyImport_GetModuleDict(), &at, NULL, &module);) {
        py_object *globals = globals_of(module);
        uint32_t id = find_vertex((uintptr_t)globals);
        if (id && (module == main || is_user_file(dict_entry(globals, "__file__"))) == census.in_user_code) expand(id);
    }
}

static void search_locals(void *frame, py_object *code, uint32_t thread) {
    uint32_t root = add_vertex((uintptr_t)frame, FRAME);
    VERTEX(root).parent = thread;
    uintptr_t *slot = &FIELD(uintptr_t, frame, layout.frame_locals);
    for (size_t i = 0; local_name(code, i); i++, slot++) {
        py_object *value = untagged(*slot);
        if (!value || (*slot & 3) == 3) continue; // both bits: a bare integer
        reach_object(value, root);
        // A variable that an inner function uses lies in a cell, which must not make its path the longer one.
        uint32_t cell = value->type == &PyCell_Type ? find_vertex((uintptr_t)value) : NO_VERTEX;
        if (cell) expand(cell);
    }
}

static void search_value_stack(uint32_t root) {
    void *frame = (void *)VERTEX(root).address;
    uintptr_t *slot = &FIELD(uintptr_t, frame, layout.frame_locals), word;
    for (size_t i = 0; local_name(code_of(frame), i); i++) slot++;
    for (size_t i = 0; i < VALUE_STACK_WORDS && read_word((uintptr_t)(slot + i), &word); i++) {
        uint32_t id = find_vertex((uintptr_t)untagged(word));
        if (id && VERTEX(id).role == TRACKED && VERTEX(id).external > 0 && !VERTEX(id).reach) enqueue(id, root);
    }
}

// Outer frames first: the variable that a person knows is the caller's, not the parameter that it became.
static void search_frames(void *thread_state) {
    static void *frames[512];
    size_t depth = 0;
    for (void *frame = top_frame(thread_state); frame; frame = FIELD(void *, frame, layout.frame_previous))
        frames[depth++ % COUNT(frames)] = frame;
    uint32_t thread = add_vertex(FIELD(uintptr_t, thread_state, layout.state_thread), THREAD);
    for (size_t i = 1; i <= depth && i <= COUNT(frames); i++) {
        void *frame = frames[(depth - i) % COUNT(frames)];
        py_object *code = code_of(frame);
        if (code && is_user_file(FIELD(py_object *, code, layout.code_file)) == census.in_user_code)
            search_locals(frame, code, thread);
    }
}

#define EACH_THREAD(state)                                                                                             \
    for (void *state = PyInterpreterState_ThreadHead(PyInterpreterState_Main()); state;                                \
         state = PyThreadState_Next(state))

// Any path from a name, however long, says more than one from a temporary.
static void search_roots(bool in_user_code) {
    census.in_user_code = in_user_code;
    search_globals();
    size_t first = census.vertices.count;
    EACH_THREAD(state) search_frames(state);
    size_t end = census.vertices.count;
    drain();
    for (size_t id = first; id < end; id++)
        if (VERTEX(id).role == FRAME) search_value_stack((uint32_t)id);
    drain();
}

static void search_interpreter(size_t tracked) {
    uint32_t root = add_vertex(0, INTERPRETER);
    EACH_THREAD(state) scan_interpreter_memory((uintptr_t)state, THREAD_STATE_BYTES, root);
    scan_interpreter_memory((uintptr_t)PyInterpreterState_Main(), INTERPRETER_BYTES, root);
    for (uint32_t id = 1; id < tracked; id++)
        if (VERTEX(id).is_deferred && !VERTEX(id).reach) enqueue(id, root);
    drain();
}

// The vertices that garbage leads to, without keeping their paths.
static int spread(py_object *child, void *) {
    uint32_t id = find_vertex((uintptr_t)child);
    if (id && VERTEX(id).role == TRACKED && !VERTEX(id).reach) enqueue(id, NO_VERTEX);
    return census_failed();
}

static int find_closer(py_object *child, void *start) { return child == start; }

static void find_cycle_starts(size_t tracked, bool instances_only) {
    const py_type *python_class = (py_type *)layout.instance_type;
    for (uint32_t id = 1; id < tracked && !census_failed(); id++) {
        if (VERTEX(id).reach || (instances_only && OBJECT(id)->type->traverse != python_class->traverse)) continue;
        if (!reserve(&census.cycles, (census.cycles.count + 1) * sizeof(struct cycle))) return;
        ITEMS(struct cycle, census.cycles)[census.cycles.count++] = (struct cycle){.start = id};
        enqueue(id, NO_VERTEX);
        for (size_t next = 0; next < census.queue.count && !census_failed(); next++) {
            py_object *object = OBJECT(ITEMS(uint32_t, census.queue)[next]);
            object->type->traverse(object, spread, NULL);
        }
        census.queue.count = 0;
    }
}

// Searching again from those starts, last first, begins each search in a cycle that no other garbage leads to:
// the one that keeps the rest. Older objects and instances of classes make the better start.
static void search_garbage(size_t tracked) {
    census.reach = WM_GARBAGE;
    census.in_user_code = true;
    find_cycle_starts(tracked, true);
    find_cycle_starts(tracked, false);
    for (uint32_t id = 1; id < tracked; id++)
        if (VERTEX(id).reach == WM_GARBAGE) VERTEX(id).reach = WM_UNREACHED;
    for (size_t i = census.cycles.count; i-- && !census_failed();) {
        struct cycle *cycle = &ITEMS(struct cycle, census.cycles)[i];
        if (VERTEX(cycle->start).reach) continue;
        VERTEX(cycle->start).is_cycle_start = true;
        VERTEX(cycle->start).external = (int32_t)i;
        enqueue(cycle->start, NO_VERTEX);
        for (size_t next = 0; next < census.queue.count && !census_failed(); next++) {
            uint32_t id = ITEMS(uint32_t, census.queue)[next];
            expand(id);
            if (!cycle->closer && VERTEX(id).role == TRACKED && !census_failed() &&
                OBJECT(id)->type->traverse(OBJECT(id), find_closer, OBJECT(cycle->start)))
                cycle->closer = id;
        }
        census.queue.count = 0;
    }
}

static size_t search(void) {
    sort_targets();
    forget_shapes();
    add_vertex(0, INTERPRETER); // takes the place of NO_VERTEX, so that writing to that is harmless
    for (int generation = 2; generation >= 0; generation--)
        list_generation((uintptr_t)layout.generations + generation * GENERATION_BYTES);
    list_generation((uintptr_t)layout.permanent_generation);
    size_t tracked = census.vertices.count;
    index_vertices();
    if (census_failed()) return 0;
    for (uint32_t id = 1; id < tracked && !census_failed(); id++)
        OBJECT(id)->type->traverse(OBJECT(id), subtract, NULL);
    if (census_failed()) return 0;
    open_native_memory();
    // Until 3.10 the interpreter is a block like any other. It has its own turn, so no pointer may lead into it.
    add_vertex((uintptr_t)PyInterpreterState_Main(), CHUNK);

    census.reach = WM_ROOTED;
    mark_globals();
    search_roots(true);
    search_roots(false);
    search_interpreter(tracked);
    census.reach = WM_EXTERNAL;
    for (uint32_t id = 1; id < tracked; id++)
        if (VERTEX(id).external > 0 && !VERTEX(id).reach) enqueue(id, NO_VERTEX);
    drain();
    search_garbage(tracked);
    return tracked - 1;
}

// Arrow's pools take whole mappings, so only Arrow knows how much of them is live. Its counter is a C function;
// anything else by that name is a stand-in, and could run Python code.
static int64_t arrow_bytes(void) {
    py_object *module = dict_entry(PyImport_GetModuleDict(), "pyarrow.lib");
    py_object *counter = module ? dict_entry(globals_of(module), "total_allocated_bytes") : NULL;
    bool is_native = counter && (is_subtype(counter->type, "builtin_function_or_method") ||
                                 strstr(counter->type->name, "cython_function_or_method"));
    py_object *result = is_native ? PyObject_CallObject(counter, NULL) : NULL;
    int64_t bytes = result ? PyLong_AsLongLong(result) : -1;
    Py_DecRef(result);
    if (counter) PyErr_Clear();
    return bytes;
}

// 3.11.0 leaves a frame on the stack while it frees its locals. Such a frame has stored the height of its value
// stack, which a live one does only to call a function of Python directly.
static bool has_dying_frame(void) {
    enum { STACK_TOP = -8, IS_ENTRY = -4 }; // from the locals
    if (strncmp(Py_GetVersion(), "3.11.0", 6)) return false;
    EACH_THREAD(state) {
        bool calls_directly = false;
        for (void *frame = top_frame(state); frame; frame = FIELD(void *, frame, layout.frame_previous)) {
            if (!calls_directly && FIELD(int, frame, layout.frame_locals + STACK_TOP) >= 0) return true;
            calls_directly = !FIELD(bool, frame, layout.frame_locals + IS_ENTRY);
        }
    }
    return false;
}

// The search has none of their roots, so what they hold would pass for native memory. 3.8 has one list for all.
static void allow_for_subinterpreters(void) {
    if (PyInterpreterState_Head() == PyInterpreterState_Main() || census_failed()) return;
    census.status = WM_PYTHON_ONLY;
    struct target *targets = census.targets.items;
    for (size_t i = 0; python_minor == 8 && i < census.targets.count; i++)
        if (targets[i].reach == WM_EXTERNAL) targets[i].reach = WM_UNREACHED, targets[i].owner = NO_VERTEX;
}

bool take_census(uint32_t request) {
    // During a collection the garbage is on none of the lists, and would pass for native memory.
    bool is_collecting = FIELD(int, layout.permanent_generation, COLLECTING_OFFSET);
    if (is_collecting || has_dying_frame() || !enter(IF_OPEN)) return false;
    uint64_t began = now_nanoseconds();
    struct wm_census *result = &table->header.census;
    PUBLISH(result->running, 1);
    census = (struct census){.deadline = began + table->control.max_pause_nanoseconds,
                             .max_scratch = table->control.max_scratch_bytes,
                             .memory = -1};
    snapshot_targets();
    leave();

    int saved = errno;
    result->objects = search();
    allow_for_subinterpreters();
    result->arrow_bytes = arrow_bytes();
    result->links = result->labels = 0;
    if (census.status < WM_OUT_OF_TIME && enter(IF_OPEN)) {
        write_results();
        leave();
    }
    if (census.status >= WM_OUT_OF_TIME) result->links = result->labels = 0;
    struct array *arrays[] = {&census.vertices, &census.index,  &census.queue, &census.targets,
                              &census.ranges,   &census.cycles, &census.pages};
    for (size_t i = 0; i < COUNT(arrays); i++) release(arrays[i]);
    if (census.memory >= 0) SYSCALL(SYS_close, census.memory);
    errno = saved;

    result->status = census.status;
    result->scratch_bytes = census.scratch;
    result->pause_nanoseconds = now_nanoseconds() - began;
    PUBLISH(result->running, 0);
    PUBLISH(result->served, request);
    return true;
}
