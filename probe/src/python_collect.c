// Collections, for the gc remedy and for relief.
//
// A full one visits every object that the imports made, which takes 150 ms with torch. gc.freeze() would spare
// that, but hides garbage from the job's own collector for ever. So we keep a marker in the oldest generation, and
// set the objects before it aside for the length of one collection. Now and then a full one takes in those too.
#include "python.h"

#include "remedies.h"

// After a collection, so many times its cost pass before the next of its kind.
enum { REST_AFTER_RECENT = 9, REST_AFTER_FULL = 40, REST_AFTER_RELIEF = 4, REST_AFTER_VAIN_RELIEF = 20 };
#define SHORTEST_REST (20 * MILLISECOND)
// Survivors that make a collection take longer than this count as old from then on.
#define BRIEF_COLLECTION (8 * MILLISECOND)
// gc.disable() for less than this may guard code that finalizers would break. For longer, it is there for speed.
#define BRIEFLY_DISABLED (250 * MILLISECOND)

// PyGC_Head. The low bits of `previous` are flags.
struct link {
    struct link *next;
    uintptr_t previous;
};

static py_object *collect, *is_enabled;
static py_object *after_old, *after_inherited; // the markers: empty lists
static uint64_t next_any, next_full, next_relief, disabled_since;
static int64_t lowest;
static uint32_t reliefs_seen;
static bool is_collecting;

static struct link *link_of(py_object *object) { return (struct link *)object - 1; }
static struct link *before(struct link *link) { return (struct link *)(link->previous & ~(uintptr_t)3); }
static struct link *oldest_generation(void) { return (struct link *)(layout.generations + 2 * GENERATION_BYTES); }

static void join(struct link *first, struct link *second) {
    first->next = second;
    second->previous = (second->previous & 3) | (uintptr_t)first;
}

// Moves the links from `first` to `last` behind `place`.
static void move(struct link *first, struct link *last, struct link *place) {
    join(before(first), last->next);
    join(last, place->next);
    join(place, first);
}

// 3.14's collector is incremental, and its lists mean something else.
static bool knows_lists(void) { return layout.generations > 0 && python_minor <= 13; }

static void place_marker(py_object **marker) {
    if (!knows_lists()) return;
    if (!*marker && !(*marker = PyList_New(0))) return PyErr_Clear();
    struct link *link = link_of(*marker), *last = before(oldest_generation());
    if (link != last) move(link, link, last);
}

// The job's own gc.freeze() takes the markers along.
static bool is_in_oldest(py_object *marker) {
    if (!marker) return false;
    struct link *link = link_of(marker)->next;
    while (link != oldest_generation() && link != link_of(marker) && link != (struct link *)layout.permanent_generation)
        link = link->next;
    return link == oldest_generation();
}

static void collect_behind(py_object *marker) {
    static struct link aside;
    if (!aside.next) join(&aside, &aside);
    if (is_in_oldest(marker)) move(oldest_generation()->next, link_of(marker), &aside);
    Py_DecRef(PyObject_CallObject(collect, NULL));
    PyErr_Clear();
    if (aside.next != &aside) move(aside.next, before(&aside), oldest_generation());
}

static int64_t live_bytes(void) { return LOAD(table) ? LOAD(lookup->live) : 0; }
static bool is_asked(void) { return LOAD(board->reliefs) != reliefs_seen; }

bool collection_is_due(void) {
    if (likely(!collect) || is_collecting) return false;
    int64_t live = live_bytes();
    if (live < lowest) lowest = live;
    bool has_grown = live >= lowest + NOTABLE_GROWTH;
    if (!is_asked() && !(remedies.gc && has_grown)) return false;
    uint64_t now = now_nanoseconds();
    return now >= next_any && (has_grown || now >= next_relief);
}

static bool must_wait(uint64_t now) {
    if (layout.generations > 0 && FIELD(int, layout.permanent_generation, COLLECTING_OFFSET)) return true;
    py_object *answer = PyObject_CallObject(is_enabled, NULL);
    bool enabled = answer && PyLong_AsLongLong(answer) == 1;
    Py_DecRef(answer);
    PyErr_Clear();
    if (enabled) disabled_since = 0;
    else if (!disabled_since) disabled_since = now;
    return !enabled && now - disabled_since < BRIEFLY_DISABLED;
}

void collect_if_due(void) {
    uint64_t now = now_nanoseconds();
    if (!collection_is_due()) return;
    if (must_wait(now)) {
        next_any = now + SHORTEST_REST;
        return;
    }
    bool asked = is_asked(), is_full = now >= (asked ? next_relief : next_full);
    if (is_full) reliefs_seen = LOAD(board->reliefs);
    int64_t live = live_bytes();
    uint64_t began = cpu_nanoseconds();
    is_collecting = true;
    // Visiting what a fork inherited would copy its pages.
    collect_behind(is_full ? after_inherited : after_old);
    uint64_t cost = cpu_nanoseconds() - began;
    if (is_full || cost > BRIEF_COLLECTION) place_marker(&after_old);
    lowest = live_bytes();
    now = now_nanoseconds();
    // After a full one, the next has only new objects to visit.
    next_any = now + SHORTEST_REST + (is_full && after_old ? 0 : cost * REST_AFTER_RECENT);
    if (is_full) {
        next_full = now + cost * REST_AFTER_FULL;
        next_relief = now + cost * (live - lowest >= NOTABLE_GAIN ? REST_AFTER_RELIEF : REST_AFTER_VAIN_RELIEF);
    }
    is_collecting = false;
    if (asked) request_trim();
}

void collector_after_fork(void) {
    is_collecting = false;
    lowest = 0; // the child's table starts empty
}

void collect_with(py_object *module) {
    if (!PyObject_GetAttrString || !PyList_New || !(is_enabled = PyObject_GetAttrString(module, "isenabled"))) return;
    reliefs_seen = LOAD(board->reliefs);
    collect = PyObject_GetAttrString(module, "collect");
}

void mark_inherited(void) {
    if (!collect || !knows_lists() || FIELD(int, layout.permanent_generation, COLLECTING_OFFSET)) return;
    place_marker(&after_inherited);
    place_marker(&after_old);
}
