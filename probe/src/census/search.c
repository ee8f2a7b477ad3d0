// The order of the search. Whatever is reached first keeps that path, so it starts where the user would look:
// their own running functions and globals, then the libraries', then the interpreter, then references held by
// native code. What is left is garbage, by the same arithmetic as the collector's own, or was leaked.
#include "search.h"

#include "frames.h"
#include "leaks.h"
#include "native.h"
#include "objects.h"

// Upper bounds: a scan ends sooner where the structure is a block of the heap, or at its first free list.
#define THREAD_STATE_BYTES 320
#define INTERPRETER_BYTES (400 * 1024)

static void list_generation(py_gc_link *head) {
    for (py_gc_link *link = head; (link = (py_gc_link *)untagged((uintptr_t)link->next)) != head;) {
        py_object *object = (py_object *)(link + 1);
        uint32_t id = add_vertex((uintptr_t)object, TRACKED);
        // Immortal objects have counts that do not fit, and are roots in any case.
        VERTEX(id).external = (uint64_t)object->references < INT32_MAX ? (int32_t)object->references : INT32_MAX;
    }
}

static int subtract(py_object *child, void *) {
    progress.steps++;
    if (child && (child->type->flags & COLLECTED)) VERTEX(find_vertex((uintptr_t)child)).external--;
    return 0;
}

// Globals are roots of their own. Otherwise every path would lead through some function's __globals__.
static void mark_globals(py_object *modules) {
    py_object *module;
    for (int64_t at = 0; PyDict_Next(modules, &at, NULL, &module);) {
        uint32_t id = find_vertex((uintptr_t)globals_of(module));
        VERTEX(id).is_globals = true;
        VERTEX(id).reach = WM_ROOTED;
    }
}

// A module's variables join the queue directly, so that they are as near as a function's, and ahead of them.
static void search_globals(py_object *modules) {
    py_object *module, *main = dict_entry(modules, "__main__");
    for (int64_t at = 0; PyDict_Next(modules, &at, NULL, &module);) {
        py_object *globals = globals_of(module);
        uint32_t id = find_vertex((uintptr_t)globals);
        if (id && (module == main || kind_of_file(dict_entry(globals, "__file__")) == USER_FILE) == graph.in_user_code)
            expand(id);
    }
}

// Named variables come first: any path from one is more useful than a path from a temporary.
static void search_names(const struct roots *roots, bool in_user_code) {
    graph.in_user_code = in_user_code;
    search_globals(roots->modules);
    size_t first = graph.vertices.count;
    EACH_THREAD(state, roots) search_frames(state);
    size_t end = graph.vertices.count;
    drain();
    for (size_t id = first; id < end; id++)
        if (VERTEX(id).role == FRAME) search_value_stack((uint32_t)id);
    drain();
}

// A pointer that is found by scanning may be stale or borrowed, so it gets only what no reference leads to. The user's
// objects are scanned first, and with them the libraries' objects of the same types: a registry may hold many like the
// user's one, each nearer to its own memory.
static void search_references_first(const struct roots *roots) {
    graph.defers_scans = true;
    search_names(roots, true);
    size_t of_user = graph.unscanned.count;
    search_names(roots, false);
    graph.defers_scans = false;
    bool is_users_type[4096] = {0};
    for (int round = 0; round < 2; round++) {
        graph.in_user_code = round == 0;
        for (size_t i = 0; i < graph.unscanned.count; i++) {
            uint32_t id = ITEMS(uint32_t, graph.unscanned)[i];
            bool *is_users = &is_users_type[mix((uintptr_t)OBJECT(id)->type, 0) % COUNT(is_users_type)];
            *is_users |= i < of_user && !is_subtype(OBJECT(id)->type, "PyCapsule");
            if ((i < of_user || *is_users) == graph.in_user_code) scan_fields(id);
        }
        drain();
    }
}

static void search_interpreter(const struct roots *roots, size_t tracked) {
    uint32_t root = add_vertex(0, INTERPRETER);
    EACH_THREAD(state, roots) scan_interpreter_memory((uintptr_t)state, THREAD_STATE_BYTES, root);
    scan_interpreter_memory((uintptr_t)roots->interpreter, INTERPRETER_BYTES, root);
    for (uint32_t id = 1; id < tracked; id++)
        if (VERTEX(id).is_deferred && !VERTEX(id).reach) enqueue(id, root);
    drain();
}

// The vertices that garbage leads to, without keeping their paths.
static int spread(py_object *child, void *) {
    uint32_t id = find_vertex((uintptr_t)child);
    if (id && VERTEX(id).role == TRACKED && !VERTEX(id).reach) enqueue(id, NO_VERTEX);
    return 0;
}

static int find_closer(py_object *child, void *start) {
    progress.steps++;
    return child == start;
}

static void find_cycle_starts(size_t tracked, bool instances_only) {
    const py_type *python_class = (py_type *)layout.instance_type;
    for (uint32_t id = 1; id < tracked; id++) {
        if (VERTEX(id).reach || (instances_only && OBJECT(id)->type->traverse != python_class->traverse)) continue;
        *APPEND(struct cycle, graph.cycles) = (struct cycle){.start = id};
        enqueue(id, NO_VERTEX);
        for (size_t next = 0; next < graph.queue.count; next++)
            traverse(OBJECT(ITEMS(uint32_t, graph.queue)[next]), spread, NULL);
        graph.queue.count = 0;
    }
}

// Search again from those starts in reverse order. Each search then begins in a cycle that no other garbage leads to,
// which is the one that keeps the rest alive. Older objects and instances of classes are preferred as starts.
static void search_garbage(size_t tracked) {
    graph.reach = WM_GARBAGE;
    graph.in_user_code = true;
    find_cycle_starts(tracked, true);
    find_cycle_starts(tracked, false);
    for (uint32_t id = 1; id < tracked; id++)
        if (VERTEX(id).reach == WM_GARBAGE) VERTEX(id).reach = WM_UNREACHED;
    for (size_t i = graph.cycles.count; i--;) {
        struct cycle *cycle = &ITEMS(struct cycle, graph.cycles)[i];
        if (VERTEX(cycle->start).reach) continue;
        enqueue(cycle->start, NO_VERTEX);
        for (size_t next = 0; next < graph.queue.count; next++) {
            uint32_t id = ITEMS(uint32_t, graph.queue)[next];
            expand(id);
            if (!cycle->closer && VERTEX(id).role == TRACKED && traverse(OBJECT(id), find_closer, OBJECT(cycle->start)))
                cycle->closer = id;
        }
        graph.queue.count = 0;
    }
}

size_t search(const struct roots *roots) {
    graph.is_partial = false;
    sort_targets();
    forget_shapes();
    add_vertex(0, INTERPRETER); // takes the place of NO_VERTEX, so that writing to that is harmless
    for (int age = 2; age >= 0; age--) list_generation(generation(age));
    list_generation((py_gc_link *)layout.permanent_generation);
    size_t tracked = graph.vertices.count;
    index_vertices();
    for (uint32_t id = 1; id < tracked; id++) traverse(OBJECT(id), subtract, NULL);
    // Until 3.10 the interpreter is a block like any other. It is searched separately, so no pointer may lead into it.
    add_vertex((uintptr_t)roots->interpreter, CHUNK);

    graph.reach = WM_ROOTED;
    mark_globals(roots->modules);
    search_references_first(roots);
    search_interpreter(roots, tracked);
    search_c_stack(roots->c_stack);
    drain();
    search_tracked_leaks(tracked);
    search_garbage(tracked);
    return tracked - 1;
}
