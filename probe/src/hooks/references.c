// Finds the call that keeps a reference. For a moment after a census has found leaked objects, a profile function
// compares the reference counts of some new objects of that type before and after each call of a C function.
//
// It watches the main thread alone, holds no reference, and gives way to any profiler of the job's own. An object's
// place goes to another when it is freed, so the places fill with objects that stay.
#include "hooks.h"

// Deeper calls of C functions are not compared.
#define MAX_CALLS 16
// Recording an object takes about 3 microseconds. This bounds a watch in which no object stays.
#define OBJECTS_PER_WATCH 50000

static struct call {
    py_object *frame;
    const py_method *method;
    uint32_t counts[WM_WATCHED];
} calls[MAX_CALLS];
static size_t depth;
static uint64_t until, objects; // only a thread with the GIL changes these
static void *watched_thread;
uint64_t watched_size;

// Where each object's block is. Once its type has been seen, where the object is.
static uintptr_t addresses[WM_WATCHED];

static bool is_taken(size_t place) {
    const struct wm_watched *watched = &table->watched[place];
    return addresses[place] && is_live(watched->slot, watched->serial);
}

// Its block begins with up to two headers of the collector's size.
static uintptr_t object_in(const struct wm_block *block) {
    for (size_t offset = 0; offset <= MAX_OBJECT_HEADERS && offset + sizeof(py_object) <= block->size; offset += sizeof(py_gc_link))
        if ((uintptr_t)((py_object *)(block->address + offset))->type == table->control.watched_type) return block->address + offset;
    return 0;
}

// 0 for a place without an object. With the GIL, no block of Python's object allocator can be freed meanwhile.
static uint32_t read_count(size_t place) {
    struct wm_watched *watched = &table->watched[place];
    if (!is_taken(place)) return 0;
    if (!watched->first_count) addresses[place] = object_in(&table->blocks[watched->slot]);
    uint32_t count = addresses[place] ? (uint32_t)((py_object *)addresses[place])->references : 0;
    if (!watched->first_count) watched->first_count = count;
    if (count > watched->highest_count) watched->highest_count = count;
    if (!count) addresses[place] = watched->serial = 0; // of another type, or on a free list
    return count;
}

static void note_rise(struct wm_watched *watched, const py_method *method, uint32_t before, uint32_t after) {
    if (watched->rises > WM_RISES || !enter(IF_OPEN)) return;
    struct wm_rise rise = {intern_node(current_stack(0), 0, 0, 0, (uintptr_t)method->call), intern_text(method->name), before, after};
    bool is_known = false;
    for (uint32_t i = 0; i < watched->rises; i++) is_known |= watched->rise[i].call == rise.call && !watched->rise[i].before == !before;
    if (!is_known && watched->rises < WM_RISES) watched->rise[watched->rises] = rise;
    watched->rises += !is_known;
    leave();
}

static bool is_c_function(const py_object *object) {
    return object && (object->type == &PyCFunction_Type || object->type->base == &PyCFunction_Type);
}

static int observe(py_object *, py_object *frame, int event, py_object *function) {
    if (self.busy) return 0;
    if (!is_watching_objects()) {
        PyEval_SetProfile(NULL, NULL);
        return 0;
    }
    uint32_t counts[WM_WATCHED];
    self.busy = true; // keeps the table mapped, should a signal handler fork
    for (size_t place = 0; place < WM_WATCHED; place++) counts[place] = LOAD(table) ? read_count(place) : 0;
    self.busy = false;
    if (event < C_CALL_EVENT || event > C_RETURN_EVENT || !is_c_function(function)) return 0;
    const py_method *method = ((py_c_function *)function)->method;
    if (event == C_CALL_EVENT) {
        if (depth < MAX_CALLS) {
            calls[depth] = (struct call){frame, method, {}};
            memcpy(calls[depth].counts, counts, sizeof counts);
        }
        depth++;
    } else if (depth && --depth < MAX_CALLS) {
        const struct call *call = &calls[depth];
        bool is_same = call->frame == frame && call->method == method;
        if (!is_same) depth = 0; // a greenlet has switched
        for (size_t place = 0; is_same && place < WM_WATCHED && LOAD(table); place++)
            if (counts[place] > call->counts[place]) note_rise(&table->watched[place], method, call->counts[place], counts[place]);
    }
    return 0;
}

bool is_watching_objects(void) {
    if (watched_size && (!LOAD(table) || switched_off() || now_nanoseconds() > until)) watched_size = 0;
    return watched_size;
}

static size_t free_place(void) {
    size_t place = 0;
    while (place < WM_WATCHED && is_taken(place)) place++;
    return place;
}

// These samples must not cause a thinning, which would make all other sites less precise.
bool wants_object(void) {
    if (self.busy || !is_watching_objects() || objects >= OBJECTS_PER_WATCH || PyGILState_GetThisThreadState() != watched_thread) return false;
    self.busy = true;
    bool wants = LOAD(table) && lookup->samples < MAX_SAMPLES / 2 && free_place() < WM_WATCHED;
    self.busy = false;
    return wants;
}

void watch_object(const struct wm_block *block) {
    size_t place = free_place();
    if (place == WM_WATCHED) return;
    objects++;
    addresses[place] = block->address;
    table->watched[place] = (struct wm_watched){.slot = (uint32_t)(block - table->blocks), .serial = block->serial};
    for (size_t i = 0; i < depth && i < MAX_CALLS; i++) calls[i].counts[place] = 0;
}

bool object_watch_is_due(void) {
    struct wm_table *open = LOAD(table);
    return open && LOAD(open->control.watches_objects) > until;
}

void begin_object_watch(void) {
    void *thread = PyThreadState_Get();
    if (!object_watch_is_due() || !enter(IF_OPEN)) return;
    until = table->control.watches_objects;
    uint64_t size = table->control.watched_size;
    memset(addresses, 0, sizeof addresses);
    memset(table->watched, 0, sizeof table->watched);
    leave();
    void *profiler = FIELD(void *, thread, python->profile_function);
    bool is_alone = PyInterpreterState_Head() == PyInterpreterState_Main() && (!profiler || profiler == (void *)observe);
    if (!is_alone || !PyEval_SetProfile || now_nanoseconds() > until || !hook_pymalloc()) return;
    depth = objects = 0;
    watched_thread = thread;
    watched_size = size;
    if (!profiler) PyEval_SetProfile(observe, NULL);
}

// The child's profile function removes itself at its first event.
void object_watch_after_fork(void) { watched_size = until = 0; }
