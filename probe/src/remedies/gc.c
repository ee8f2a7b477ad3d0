// Collections, for the gc remedy and for relief.
//
// Finalizers may run only where the job expects them, so we never start a collection. We bring CPython's next young one
// forward, and collect further from its callback. A job that has disabled the collector gets none.
//
// A full collection visits every object that the imports made, which takes 150 ms with torch. gc.freeze() would avoid
// that, but hides garbage from the job's own collector for ever. So we keep a marker in the oldest generation, and
// unlink the objects before it during a collection. An occasional full collection includes them too.
#include "remedies.h"

// The delay before the next collection of the same kind, as a multiple of the last one's CPU time.
enum { DELAY_AFTER_RECENT = 9, DELAY_AFTER_FULL = 40, DELAY_AFTER_RELIEF = 4, DELAY_AFTER_NO_GAIN = 20 };
#define MIN_DELAY (20 * MILLISECOND)
// Survivors that make a collection take longer than this count as old from then on.
#define BRIEF_COLLECTION (8 * MILLISECOND)
// CPython collects only when the count of young objects reaches a new high, so never where a few come and go, such as
// an iterator under a lock. To keep that true, we raise the count only to this far below the threshold.
#define COUNT_LEFT 6

static py_object *collect, *is_enabled, *callbacks, *callback;
static py_object *after_old, *after_inherited; // the markers: empty lists
static uint64_t next_request, next_any, next_full, next_relief;
static int64_t min_live;
static uint32_t reliefs_seen;
static bool is_requested, is_collecting;

static py_gc_link *link_of(py_object *object) { return (py_gc_link *)object - 1; }
static py_gc_link *before(py_gc_link *link) { return (py_gc_link *)(link->previous & ~(uintptr_t)3); }
static py_gc_link *oldest_generation(void) { return generation(2); }

static void join(py_gc_link *first, py_gc_link *second) {
    first->next = second;
    second->previous = (second->previous & 3) | (uintptr_t)first;
}

// Moves the links from `first` to `last` behind `place`.
static void move(py_gc_link *first, py_gc_link *last, py_gc_link *place) {
    join(before(first), last->next);
    join(last, place->next);
    join(place, first);
}

static bool knows_lists(void) { return python->gc_link == sizeof(py_gc_link) && !python->is_incremental; }

static void place_marker(py_object **marker) {
    if (!knows_lists()) return;
    if (!*marker && !(*marker = PyList_New(0))) return PyErr_Clear();
    py_gc_link *link = link_of(*marker), *last = before(oldest_generation());
    if (link != last) move(link, link, last);
}

// The job's own gc.freeze() moves the markers to the permanent generation.
static bool is_in_oldest(py_object *marker) {
    if (!marker) return false;
    py_gc_link *link = link_of(marker)->next;
    while (link != oldest_generation() && link != link_of(marker) && link != (py_gc_link *)layout.permanent_generation)
        link = link->next;
    return link == oldest_generation();
}

static void collect_behind(py_object *marker) {
    static py_gc_link skipped;
    if (!skipped.next) join(&skipped, &skipped);
    if (is_in_oldest(marker)) move(oldest_generation()->next, link_of(marker), &skipped);
    Py_DecRef(PyObject_CallObject(collect, NULL));
    PyErr_Clear();
    if (skipped.next != &skipped) move(skipped.next, before(&skipped), oldest_generation());
}

static int64_t live_bytes(void) { return LOAD(table) ? LOAD(lookup->live) : 0; }
static bool is_asked(void) { return LOAD(job_control->reliefs) != reliefs_seen; }

bool collection_is_due(void) {
    if (likely(!collect) || is_collecting) return false;
    int64_t live = live_bytes();
    if (live < min_live) min_live = live;
    bool has_grown = live >= min_live + MIN_GROWTH;
    if (!is_asked() && !(remedies.gc && has_grown)) return false;
    uint64_t now = now_nanoseconds();
    return now >= next_request && now >= next_any && (has_grown || now >= next_relief);
}

static void collect_now(void) {
    uint64_t now = now_nanoseconds();
    bool asked = is_asked(), is_full = now >= (asked ? next_relief : next_full);
    if (is_full) reliefs_seen = LOAD(job_control->reliefs);
    int64_t live = live_bytes();
    uint64_t began = cpu_nanoseconds();
    is_collecting = true;
    // Visiting what a fork inherited would copy its pages.
    collect_behind(is_full ? after_inherited : after_old);
    uint64_t cost = cpu_nanoseconds() - began;
    if (is_full || cost > BRIEF_COLLECTION) place_marker(&after_old);
    min_live = live_bytes();
    now = now_nanoseconds();
    // After a full one, the next has only new objects to visit.
    next_any = now + MIN_DELAY + (is_full && after_old ? 0 : cost * DELAY_AFTER_RECENT);
    if (is_full) {
        next_full = now + cost * DELAY_AFTER_FULL;
        next_relief = now + cost * (live - min_live >= MIN_GAIN ? DELAY_AFTER_RELIEF : DELAY_AFTER_NO_GAIN);
    }
    is_collecting = false;
    if (asked) request_trim();
}

static bool is_stop(py_object *arguments) {
    char phase[16];
    return ((py_sized *)arguments)->size && utf8_of(FIELD(py_object *, arguments, layout.tuple_items), phase, sizeof phase) &&
           !strcmp(phase, "stop");
}

// At "stop" CPython's own collection is over, but its flag is still set, which would make gc.collect() do nothing.
static py_object *after_collection(py_object *, py_object *arguments) {
    if (is_requested && is_stop(arguments) && *collecting_flag() && walks_frames) {
        is_requested = false;
        begin_activity(WM_COLLECTING);
        *collecting_flag() = 0;
        collect_now();
        *collecting_flag() = 1;
        end_activity(WM_COLLECTING);
    }
    return none();
}

static bool has_callback(void) {
    return PySequence_Contains(callbacks, callback) == 1 || PyList_Append(callbacks, callback) == 0;
}

static bool collects_by_itself(void) {
    py_object *answer = PyObject_CallObject(is_enabled, NULL);
    Py_DecRef(answer); // True and False are never freed
    return answer == &_Py_TrueStruct && young_counter()->threshold > 0;
}

void request_collection(void) {
    if (!collection_is_due()) return;
    next_request = now_nanoseconds() + MIN_DELAY;
    if (!*collecting_flag() && collects_by_itself() && has_callback()) {
        is_requested = true;
        py_gc_counter *young = young_counter();
        if (young->count < young->threshold - COUNT_LEFT) young->count = young->threshold - COUNT_LEFT;
    }
    PyErr_Clear();
}

void collector_after_fork(void) {
    is_collecting = false;
    min_live = 0; // the child's table starts empty
}

// The callback is made now, since making an object can itself start a collection.
void collect_with(py_object *module) {
    static py_method method = {"whymem_collect", after_collection, TAKES_TUPLE, 0};
    if (!knows_collector() || !PyObject_GetAttrString || !PyList_New || !PyList_Append || !PySequence_Contains) return;
    reliefs_seen = LOAD(job_control->reliefs);
    if ((callback = PyCFunction_NewEx(&method, NULL, NULL)) && (callbacks = PyObject_GetAttrString(module, "callbacks")) &&
        (is_enabled = PyObject_GetAttrString(module, "isenabled")))
        collect = PyObject_GetAttrString(module, "collect");
}

void mark_inherited(void) {
    if (!collect || !knows_lists() || *collecting_flag()) return;
    place_marker(&after_inherited);
    place_marker(&after_old);
}
