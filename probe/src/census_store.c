// The census's scratch memory: the graph's vertices, found by address, and the blocks that it is to label.
#include "census.h"

#include <sys/mman.h>

#define FIRST_ARRAY_BYTES (64 * 1024)
#define STEPS_PER_CLOCK_READ 1024

struct census census;

bool reserve(struct array *array, size_t bytes) {
    if (bytes <= array->bytes) return true;
    size_t grown = array->bytes ? array->bytes : FIRST_ARRAY_BYTES;
    while (grown < bytes) grown *= 2;
    void *items = MAP_FAILED;
    if (census.scratch + grown - array->bytes <= census.max_scratch) {
        if (array->items) items = (void *)SYSCALL(SYS_mremap, array->items, array->bytes, grown, MREMAP_MAYMOVE);
        else items = (void *)SYSCALL(SYS_mmap, 0, grown, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    }
    if (items == MAP_FAILED) {
        census.status = WM_OUT_OF_MEMORY;
        return false;
    }
    census.scratch += grown - array->bytes;
    array->items = items;
    array->bytes = grown;
    return true;
}

void release(struct array *array) {
    if (array->items) SYSCALL(SYS_munmap, array->items, array->bytes);
    *array = (struct array){0};
}

bool census_failed(void) {
    static unsigned steps;
    if (++steps % STEPS_PER_CLOCK_READ == 0 && now_nanoseconds() > census.deadline) census.status = WM_OUT_OF_TIME;
    return census.status >= WM_OUT_OF_TIME;
}

static uint32_t *index_slot(uintptr_t address) {
    size_t mask = census.index.bytes / sizeof(uint32_t) - 1;
    for (size_t at = mix(address, 0);; at++) {
        uint32_t *slot = &ITEMS(uint32_t, census.index)[at & mask];
        if (!*slot || VERTEX(*slot).address == address) return slot;
    }
}

uint32_t find_vertex(uintptr_t address) { return *index_slot(address); }

// Roots are not indexed: until 3.10 a running frame is also an object, with a vertex of its own.
void index_vertices(void) {
    if (!reserve(&census.index, 2 * census.vertices.count * sizeof(uint32_t))) return;
    memset(census.index.items, 0, census.index.bytes);
    for (uint32_t id = 1; id < census.vertices.count && !census_failed(); id++)
        if (VERTEX(id).role < FRAME) *index_slot(VERTEX(id).address) = id;
}

uint32_t add_vertex(uintptr_t address, enum role role) {
    if (census.status >= WM_OUT_OF_TIME) return NO_VERTEX;
    if (!reserve(&census.vertices, (census.vertices.count + 1) * sizeof(struct vertex))) return NO_VERTEX;
    uint32_t id = (uint32_t)census.vertices.count++;
    VERTEX(id) = (struct vertex){.address = address, .role = role};
    if (!census.index.items || role >= FRAME) return id;
    if (4 * census.vertices.count > 3 * census.index.bytes / sizeof(uint32_t)) index_vertices();
    else *index_slot(address) = id;
    return id;
}

void enqueue(uint32_t id, uint32_t parent) {
    if (!id || !reserve(&census.queue, (census.queue.count + 1) * sizeof id)) return;
    VERTEX(id).reach = census.reach;
    VERTEX(id).parent = parent;
    ITEMS(uint32_t, census.queue)[census.queue.count++] = id;
}

// Shell sort, since qsort may allocate.
void sort_targets(void) {
    struct target *targets = census.targets.items;
    for (size_t gap = census.targets.count; gap > 1;) {
        gap = gap < 5 ? 1 : gap * 5 / 11;
        for (size_t i = gap; i < census.targets.count; i++) {
            struct target moved = targets[i];
            size_t at = i;
            for (; at >= gap && targets[at - gap].start > moved.start; at -= gap) targets[at] = targets[at - gap];
            targets[at] = moved;
        }
    }
}

// A pool's mapping has many owners. The most common kind wins, by the majority vote of Boyer and Moore.
static void vote(struct target *pool, uint32_t owner, unsigned hops) {
    if (pool->votes == 0) {
        pool->owner = owner;
        pool->hops = (uint8_t)hops;
        pool->reach = census.reach;
    }
    bool agrees = VERTEX(pool->owner).parent == VERTEX(owner).parent;
    pool->votes += agrees ? 1 : -1;
}

// Gives the block that holds this address to the first owner that points into it. Returns the block, if any.
struct target *claim(uintptr_t address, uint32_t owner, unsigned hops) {
    struct target *targets = census.targets.items;
    size_t low = 0, high = census.targets.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (targets[middle].start <= address) low = middle + 1;
        else high = middle;
    }
    if (!low || address >= targets[low - 1].end) return NULL;
    struct target *target = &targets[low - 1];
    if (!owner || target->kind == WM_ARENA) return target;
    if (target->kind == WM_MAPPED && (!target->reach || target->reach == census.reach)) {
        vote(target, owner, hops);
    } else if (!target->reach) {
        target->owner = owner;
        target->reach = census.reach;
        target->hops = (uint8_t)hops;
    }
    return target;
}
