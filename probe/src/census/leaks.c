// Python objects that no root leads to and that are no garbage: native code holds a reference, or has lost one.
#include "leaks.h"

#include "objects.h"
#include "sizes.h"

// Each is searched by itself, to see whether it is part of a cycle that the collector cannot see.
static void search_from(uint32_t id) {
    graph.leak = (struct cycle){.start = id};
    enqueue(id, NO_VERTEX);
    drain();
    if (graph.leak.closer) *APPEND(struct cycle, graph.cycles) = graph.leak;
}

static void begin_leaks(void) {
    graph.reach = WM_EXTERNAL;
    graph.in_user_code = false;
}

void search_tracked_leaks(size_t tracked) {
    begin_leaks();
    for (uint32_t id = 1; id < tracked; id++)
        if (VERTEX(id).external > 0 && !VERTEX(id).reach) search_from(id);
}

// An object lies at the start of its block, or behind a PyGC_Head, whose first word is 0 while it is untracked.
static py_object *untracked_object_in(uintptr_t block, size_t size) {
    size_t offset = word_in((void *)block, 0) ? 0 : sizeof(py_gc_link);
    py_object *object = (py_object *)(block + offset);
    if (offset + sizeof *object > size || !looks_like_object(object) || !(object->type->flags & COLLECTED) != !offset) return NULL;
    return is_leaf(object->type) || offset + (size_t)object->type->basic_size <= size ? object : NULL;
}

static void search_if_unreached(py_object *object) {
    if (object && !find_vertex((uintptr_t)object)) search_from(add_vertex((uintptr_t)object, UNTRACKED));
}

// A leaked array is small and seldom sampled, while its data is. So every block of pymalloc is looked at.
static void search_arena(const struct target *arena) {
    size_t pool_size = (size_t)python->pool;
    for (uintptr_t pool = (arena->start + pool_size - 1) & -pool_size; pool + pool_size <= arena->end; pool += pool_size) {
        size_t size = small_size(pool + sizeof(py_pool));
        if (!size) return;
        uintptr_t end = pool + ((py_pool *)pool)->next_offset;
        for (uintptr_t block = pool + sizeof(py_pool); block < end && block + size <= pool + pool_size; block += size) {
            py_object *object = untracked_object_in(block, size);
            if (object && !is_leaf(object->type)) search_if_unreached(object);
            progress.steps++;
        }
    }
}

void search_untracked_leaks(void) {
    begin_leaks();
    const struct target *end = graph.targets + graph.target_count;
    // The first arenas are older than the agent, and are known only as mappings.
    for (const struct target *target = graph.targets; target < end; target++)
        if (target->kind == WM_ARENA || target->kind == WM_MAPPED) search_arena(target);
    for (const struct target *target = graph.targets; target < end; target++)
        if ((KIND(target->kind) & SAMPLES) && !target->reach)
            search_if_unreached(untracked_object_in(target->start, target->end - target->start));
}
