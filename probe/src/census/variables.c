// The small census, for a job's peak: what each of the user's variables leads to.
//
// Each variable is searched anew, so whymem can tell what only one of them holds. No search lists the heap or enters a
// module, a class or a function, so the cost is that of the user's own data.
#include "variables.h"

#include "frames.h"
#include "objects.h"
#include "paths.h"

// A search scans this many distant native structures. A stale pointer can lead on to all that a library has, which takes
// a second.
#define MAX_CHUNKS 30000

static void begin_search(bool in_user_code) {
    graph.chunks_left = MAX_CHUNKS;
    graph.vertices.count = graph.unscanned.count = graph.queue.count = 0;
    add_vertex(0, INTERPRETER); // takes the place of NO_VERTEX
    index_vertices();
    for (size_t i = 0; i < graph.target_count; i++) graph.targets[i].reach = WM_UNREACHED;
    for (size_t i = 0; i < graph.tensor_count; i++) graph.tensors[i].reach = WM_UNREACHED;
    graph.in_user_code = in_user_code;
    graph.defers_scans = true;
}

// An object with more references than the search has met outlives the variable, and so does all below it. A reference
// back to the variable's own object counts as one more, since `del` alone frees no cycle.
static void mark_held_elsewhere(uint32_t root) {
    for (uint32_t id = root + 1; id < graph.vertices.count; id++) {
        uint32_t parent = VERTEX(id).parent;
        int32_t met = parent == root ? 1 : VERTEX(id).external;
        bool has_more = VERTEX(id).role <= UNTRACKED && (uint32_t)OBJECT(id)->references > (uint32_t)met;
        if (has_more || VERTEX(parent).reach == WM_EXTERNAL) VERTEX(id).reach = WM_EXTERNAL;
    }
}

// Such as an open file, or a temporary folder, which keeps its weakref.finalize.
static bool found_finalizer(uint32_t root) {
    for (uint32_t id = root + 1; id < graph.vertices.count; id++) {
        const py_type *type = VERTEX(id).role <= UNTRACKED ? OBJECT(id)->type : NULL;
        if (type && (type->finalize || !strcmp(type->name, "finalize") || !strcmp(type->name, "Finalize"))) return true;
    }
    return false;
}

static void finish_search(void) {
    drain();
    graph.defers_scans = false;
    for (size_t i = 0; i < graph.unscanned.count; i++) scan_fields(ITEMS(uint32_t, graph.unscanned)[i]);
    drain();
}

static bool may_hold_much(py_object *value) {
    if (is_code(value)) return false;
    const struct target *own = is_leaf(value->type) ? claim((uintptr_t)value, NO_VERTEX, 0) : NULL;
    return !is_leaf(value->type) || (own && own->kind == WM_MALLOC);
}

static void search_variable(struct wm_variable variable, py_object *name, py_object *value, void *scope, enum role role) {
    struct wm_census *result = &table->header.census;
    if (result->variables == WM_VARIABLES || !may_hold_much(value)) return;
    begin_search(true);
    uint32_t root = add_vertex((uintptr_t)scope, role), labels = result->labels;
    VERTEX(root).is_globals = role != FRAME;
    VERTEX(root).reach = WM_ROOTED;
    reach_object(value, root);
    finish_search();
    mark_held_elsewhere(root);
    write_labels_of(result->variables + 1);
    if (result->labels == labels) return;
    variable.name = name_from(name);
    variable.has_finalizer = found_finalizer(root);
    table->variables[result->variables++] = variable;
}

static void search_globals(py_object *modules) {
    py_object *module, *name, *value, *main = dict_entry(modules, "__main__");
    bool has_searched_main = false; // multiprocessing gives it a second name
    for (int64_t at = 0; PyDict_Next(modules, &at, NULL, &module);) {
        py_object *globals = globals_of(module), *file = dict_entry(globals, "__file__");
        if (module == main ? has_searched_main : kind_of_file(file) != USER_FILE) continue;
        has_searched_main |= module == main;
        struct wm_variable variable = {.file = name_from(file), .module = name_from(dict_entry(globals, "__name__"))};
        for (int64_t next = 0; globals && PyDict_Next(globals, &next, &name, &value);)
            if (value->type != &PyDict_Type || !dict_entry(value, "__spec__")) search_variable(variable, name, value, globals, TRACKED);
    }
}

static void search_locals(void *frame, py_object *code) {
    struct wm_variable variable = {.file = name_from(FIELD(py_object *, code, layout.code_file)),
                                   .function = name_from(FIELD(py_object *, code, layout.code_name)),
                                   .line = line_of(frame, code)};
    py_object *name;
    for (size_t i = 0; (name = local_name(frame, i)); i++) {
        py_object *value = slot_of(frame, i);
        if (value && is_object(value)) search_variable(variable, name, value, frame, FRAME);
    }
}

void search_variables(const struct roots *roots, bool with_libraries) {
    sort_targets();
    forget_shapes();
    begin_results();
    graph.is_partial = true;
    graph.reach = WM_ROOTED;
    search_globals(roots->modules);
    EACH_THREAD(state, roots) visit_user_frames(state, search_locals);
    if (!with_libraries) return;
    begin_search(false);
    EACH_THREAD(state, roots) search_frames(state);
    finish_search();
    write_labels_of(0);
}
