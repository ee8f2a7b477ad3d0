#include "graph.h"

struct graph graph;

// Objects that lie together are mostly visited together, so those of one KiB get slots in the same cache lines.
static uint32_t *index_slot(uintptr_t address) {
    size_t slots = graph.index.count, at = (size_t)((__uint128_t)mix(address >> 10, 0) * (slots - 32) >> 64) + (address >> 5 & 31);
    for (progress.steps++;; at = at + 1 < slots ? at + 1 : 0) {
        uint32_t *slot = &ITEMS(uint32_t, graph.index)[at];
        if (!*slot || ADDRESS(*slot) == address) return slot;
    }
}

uint32_t find_vertex(uintptr_t address) { return *index_slot(address); }

// Roots are not indexed: until 3.10 a running frame is also an object, with a vertex of its own.
void index_vertices(void) {
    size_t used = graph.index.bytes;
    reserve(&graph.index, 2 * graph.vertices.count * sizeof(uint32_t));
    graph.index.count = graph.index.bytes / sizeof(uint32_t);
    memset(graph.index.items, 0, used);
    for (uint32_t id = 1; id < graph.vertices.count; id++)
        if (VERTEX(id).role < FRAME) *index_slot(ADDRESS(id)) = id;
}

uint32_t add_vertex(uintptr_t address, enum role role) {
    if (graph.vertices.count == UINT32_MAX) end_census(WM_OUT_OF_MEMORY);
    uint32_t id = (uint32_t)graph.vertices.count;
    *APPEND(struct vertex, graph.vertices) = (struct vertex){.address = address, .role = role};
    progress.steps++;
    if (!graph.index.items || role >= FRAME) return id;
    if (4 * graph.vertices.count > 3 * graph.index.count) index_vertices();
    else *index_slot(address) = id;
    return id;
}

// One pointer may have a count of elements beside it, and a later one the bytes.
void widen(uint32_t id, size_t size) {
    if (size > (size_t)VERTEX(id).external) VERTEX(id).external = (int32_t)(size < INT32_MAX ? size : INT32_MAX);
}

uint32_t add_chunk(uintptr_t pointer, size_t size, uint32_t owner, unsigned hops) {
    uint32_t id = add_vertex(pointer, CHUNK);
    widen(id, size);
    VERTEX(id).hops = hops < MAX_HOPS ? hops : MAX_HOPS;
    VERTEX(id).parent = owner;
    VERTEX(id).reach = graph.reach;
    return id;
}

void enqueue(uint32_t id, uint32_t parent) {
    VERTEX(id).reach = graph.reach;
    VERTEX(id).parent = parent;
    *APPEND(uint32_t, graph.queue) = id;
}

// A word that was found by scanning can be the reference that the collector cannot account for. A pointer to any
// other object is stale, or borrowed.
void enqueue_if_external(uint32_t id, uint32_t parent) {
    if (!id || VERTEX(id).role != TRACKED || VERTEX(id).external <= 0) return;
    if (VERTEX(id).reach) meet_again(id, parent);
    else enqueue(id, parent);
}

// An object that seemed to have been leaked by itself turns out to be held by another that was, or by its own cycle.
void meet_again(uint32_t id, uint32_t parent) {
    if (graph.reach != WM_EXTERNAL || VERTEX(id).reach != WM_EXTERNAL || VERTEX(id).parent) return;
    int64_t references = VERTEX(id).role == TRACKED ? VERTEX(id).external : OBJECT(id)->references;
    if (id != graph.leak.start) VERTEX(id).parent = parent;
    else if (references == 1 && parent != id) graph.leak.closer = parent;
}

// Shell sort, since qsort may allocate.
static void sort(struct target *targets, size_t count) {
    for (size_t gap = count; gap > 1;) {
        gap = gap < 5 ? 1 : gap * 5 / 11;
        for (size_t i = gap; i < count; i++) {
            struct target moved = targets[i];
            size_t at = i;
            for (; at >= gap && targets[at - gap].start > moved.start; at -= gap) targets[at] = targets[at - gap];
            targets[at] = moved;
        }
    }
}

void sort_targets(void) {
    sort(graph.targets, graph.target_count);
    sort(graph.tensors, graph.tensor_count);
}

static struct target *last_up_to(uintptr_t address, struct target *targets, size_t count) {
    size_t low = 0, high = count;
    progress.steps++;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (targets[middle].start <= address) low = middle + 1;
        else high = middle;
    }
    return low ? &targets[low - 1] : NULL;
}

static void give(struct target *target, uint32_t owner, unsigned hops) {
    if (target->reach) return;
    target->owner = owner;
    target->reach = graph.reach;
    target->hops = (uint8_t)hops;
}

void claim_tensor(uintptr_t address, uint32_t owner, unsigned hops) {
    struct target *tensor = last_up_to(address, graph.tensors, graph.tensor_count);
    if (tensor && tensor->start == address) give(tensor, owner, hops);
}

// Gives the block that holds this address to the first owner that points into it. Returns the block, if any.
struct target *claim(uintptr_t address, uint32_t owner, unsigned hops) {
    struct target *target = last_up_to(address, graph.targets, graph.target_count);
    if (!target || address >= target->end) return NULL;
    if (!owner || target->kind == WM_ARENA) return target;
    // A mapping may be a pool with many owners, whose buffers are counted one by one.
    if (target->kind != WM_MAPPED || address - target->start <= ALIGNMENT_SLACK) give(target, owner, hops);
    return target;
}
