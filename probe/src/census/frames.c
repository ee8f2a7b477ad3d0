// The locals of running functions, which are roots that the collector's lists lack.
//
// No frame is trusted. Nuitka and Cython make frames without locals, and a fork that Python was not told of leaves
// the states of dead threads, whose chains lead through C stacks that have been used again.
#include "frames.h"

#include "mappings.h"
#include "objects.h"

// A frame does not say how deep its value stack is. Loops and `with` blocks keep their objects in the first slots.
#define VALUE_STACK_WORDS 16
// Compiled functions are near the innermost frame, and a thread's stack may share its mapping with other memory.
#define MAX_C_STACK_BYTES (256 * 1024)
#define OTHER_C_STACK_BYTES (32 * 1024)

static struct array chain;

// Null unless CPython itself laid the frame out.
static py_object *interpreted_code(void *frame) {
    py_object *code = untagged(word_in(frame, layout.frame_code));
    bool is_own = frames_are_objects() ? type_of(frame) == &PyFrame_Type
                                       : type_of(untagged(word_in(frame, layout.frame_function))) == &PyFunction_Type;
    return is_own && type_of(code) == &PyCode_Type ? code : NULL;
}

// Until 3.10 a frame's locals, cells and free variables are named by three tuples, and Cython's may have room for none.
py_object *local_name(void *frame, size_t index) {
    if (frames_are_objects() && index >= (size_t)((py_sized *)frame)->size) return NULL;
    const int groups[] = {0, python->cell_names, python->free_names};
    for (size_t group = 0; group < (python->cell_names ? COUNT(groups) : 1); group++) {
        py_sized *names = FIELD(py_sized *, code_of(frame), layout.code_locals + groups[group]);
        if (index < (size_t)names->size) return (&FIELD(py_object *, names, layout.tuple_items))[index];
        index -= (size_t)names->size;
    }
    return NULL;
}

py_object *slot_of(void *frame, size_t index) {
    uintptr_t word = word_in(frame, layout.frame_locals + (int64_t)(index * WORD));
    return (word & REFERENCE_TAG_BITS) == REFERENCE_TAG_BITS ? NULL : untagged(word);
}

py_object *name_of_local(void *frame, const py_object *value) {
    py_object *name;
    for (size_t i = 0; (name = local_name(frame, i)) && slot_of(frame, i) != value;) i++;
    return name;
}

// From 3.11 a callee's frame lies right behind its caller's, though one on the C stack may be chained between them.
static int32_t slots_before_callee(size_t index) {
    uintptr_t slots = ITEMS(uintptr_t, chain)[index] + (uintptr_t)layout.frame_locals, room = INT32_MAX;
    for (size_t i = index < 2 ? 0 : index - 2; i < index; i++)
        if ((ITEMS(uintptr_t, chain)[i] - slots) / WORD < room) room = (ITEMS(uintptr_t, chain)[i] - slots) / WORD;
    return (int32_t)room;
}

static void search_locals(size_t index, uint32_t thread) {
    void *frame = ITEMS(void *, chain)[index];
    uint32_t root = add_vertex((uintptr_t)frame, FRAME);
    VERTEX(root).parent = thread;
    VERTEX(root).external = slots_before_callee(index);
    for (size_t i = 0; local_name(frame, i); i++) {
        py_object *value = slot_of(frame, i);
        if (!value || !is_object(value)) continue;
        reach_object(value, root);
        // A variable that an inner function uses lies in a cell, which must not make its path the longer one.
        uint32_t cell = value->type == &PyCell_Type ? find_vertex((uintptr_t)value) : NO_VERTEX;
        if (cell) expand(cell);
    }
}

void search_value_stack(uint32_t root) {
    void *frame = (void *)ADDRESS(root);
    size_t first = 0;
    while (local_name(frame, first)) first++;
    for (size_t i = first; i < first + VALUE_STACK_WORDS && i < (size_t)VERTEX(root).external; i++)
        enqueue_if_external(find_vertex((uintptr_t)slot_of(frame, i)), root);
}

// A stale chain can be a cycle. Then some frame is the same as the one at half its depth, and the list ends there.
static void list_frames(void *thread_state) {
    void *frame = (void *)word_in(thread_state, layout.state_frame);
    if (layout.state_frame_hop >= 0) frame = (void *)word_in(frame, layout.state_frame_hop);
    for (chain.count = 0; frame; frame = (void *)word_in(frame, layout.frame_previous)) {
        if (chain.count && frame == ITEMS(void *, chain)[chain.count / 2]) return;
        *APPEND(void *, chain) = frame;
    }
}

static bool is_users(py_object *code) { return kind_of_file(FIELD(py_object *, code, layout.code_file)) == USER_FILE; }

void visit_user_frames(void *thread_state, void (*visit)(void *frame, py_object *code)) {
    list_frames(thread_state);
    for (size_t i = chain.count; i--;) {
        py_object *code = interpreted_code(ITEMS(void *, chain)[i]);
        if (code && is_users(code)) visit(ITEMS(void *, chain)[i], code);
    }
}

// Outer frames first: the user knows an object by the caller's variable, not by the callee's parameter.
void search_frames(void *thread_state) {
    list_frames(thread_state);
    uint32_t thread = add_vertex(word_in(thread_state, layout.state_thread), THREAD);
    for (size_t i = chain.count; i--;) {
        py_object *code = interpreted_code(ITEMS(void *, chain)[i]);
        if (code && is_users(code) == graph.in_user_code) search_locals(i, thread);
    }
}

// A function that Cython, mypyc or Nuitka compiled has its locals on the C stack, and so has list() its result.
void search_c_stack(uintptr_t innermost) {
    uint32_t root = add_vertex(0, C_STACK);
    uintptr_t end = end_of_mapping(innermost), word;
    for (uintptr_t at = innermost; at < end && at - innermost < MAX_C_STACK_BYTES && read_word(at, &word); at += WORD)
        enqueue_if_external(find_vertex(word), root);
    // Another thread's stack lies below its pthread_t, and nothing says how much of it is in use.
    for (const struct target *thread = graph.threads; thread < graph.threads + graph.thread_count; thread++)
        for (uintptr_t at = thread->start & -WORD; thread->start - at < OTHER_C_STACK_BYTES && read_word(at, &word); at -= WORD)
            enqueue_if_external(find_vertex(word), root);
}

py_type *class_of_self(void *frame) {
    char name[16];
    utf8_of(local_name(frame, 0), name, sizeof name);
    py_object *first = strcmp(name, "self") ? NULL : slot_of(frame, 0);
    return first && is_object(first) && first->type != &PyCell_Type ? first->type : NULL;
}
