// Follows pointers from a Python object into native memory, which is how a tensor leads to its storage and its
// autograd graph without any code that knows torch. Any word may be stale, so every read is one that may fail.
#include "native.h"

#include "mappings.h"

// A structure is at most this large. Anything larger is data, or an array that is mostly pointers.
#define MAX_STRUCTURE 2048
// An object's own buffer is at most this many structures away.
#define BINDING_HOPS 3
#define MAX_CHUNK (1u << 30)
// A library that aligns a buffer by itself points at most this far into the block.
#define ALIGNMENT_SLACK 64

// A chunk with a mapping of its own ends where that does. From glibc 2.43 its size leaves out the last two words.
static size_t mmapped_size(uintptr_t pointer, size_t size) {
    if ((pointer - 2 * WORD + size) % MIN_PAGE_SIZE == 0) return size - 2 * WORD;
    return (pointer + size) % MIN_PAGE_SIZE == 0 ? size - WORD : 0;
}

// The size of the glibc chunk in use that starts exactly here, or 0. The chunk after it says whether it is in use.
static size_t chunk_size(uintptr_t pointer) {
    enum { PREVIOUS_IN_USE = 1, IS_MMAPPED = 2, FLAGS = 7, MIN_CHUNK = 32 };
    uintptr_t header, next;
    if (pointer % 16 || !in_heap(pointer - WORD) || !read_word(pointer - WORD, &header)) return 0;
    size_t size = header & ~(uintptr_t)FLAGS;
    if (size < MIN_CHUNK || size > MAX_CHUNK || size % 16) return 0;
    if (header & IS_MMAPPED) return mmapped_size(pointer, size);
    if (!in_heap(pointer + size - WORD) || !read_word(pointer + size - WORD, &next)) return 0;
    return next & PREVIOUS_IN_USE && next >= 2 * WORD && next >> 40 == 0 && !(next & 8) ? size - WORD : 0;
}

// The size of the pymalloc block that starts exactly here, or 0. Its pool's header gives that size in two ways.
static size_t small_size(uintptr_t pointer) {
    uintptr_t pool_size = (uintptr_t)python->pool, start = pointer & ~(pool_size - 1);
    py_pool pool;
    if (pointer % 16 || !in_heap(start) || !read_word(start + offsetof(py_pool, arena), (uintptr_t *)&pool.arena) ||
        !read_word(start + offsetof(py_pool, next_offset), (uintptr_t *)&pool.next_offset))
        return 0;
    size_t size = ((size_t)pool.size_class + 1) * SIZE_CLASS_STEP;
    if (size > LARGEST_SMALL || pool.last_offset != pool_size - size) return 0;
    return pointer >= start + sizeof pool && (pointer - start - sizeof pool) % size == 0 ? size : 0;
}

size_t block_size(uintptr_t pointer) {
    size_t size = small_size(pointer);
    return size ? size : chunk_size(pointer);
}

// A tracked object starts after its PyGC_Head, or after its preheader.
static bool starts_tracked_object(uintptr_t pointer) {
    uint32_t near = find_vertex(pointer + sizeof(py_gc_link)), far = find_vertex(pointer + sizeof(py_preheader));
    return (near && VERTEX(near).role != CHUNK) || (far && VERTEX(far).role != CHUNK);
}

void follow_pointer(uintptr_t pointer, uint32_t owner, unsigned hops) {
    if (!in_heap(pointer)) return;
    uint32_t id = pointer % WORD ? NO_VERTEX : find_vertex(pointer);
    if (id) return enqueue_if_external(id, owner);
    struct target *target = claim(pointer, NO_VERTEX, 0);
    bool in_arena = target && target->kind == WM_ARENA;
    // The first arenas are older than the agent, and so are not known as arenas.
    size_t size = in_arena || !target || target->kind == WM_MAPPED ? small_size(pointer) : 0;
    if (!size && !in_arena && !(target && target->kind == WM_FILE)) size = chunk_size(pointer);
    if (size && starts_tracked_object(pointer)) return;
    // Stale pointers into the middle of a block are common; a true one comes straight from its owner, as a view's.
    if (target && (hops <= 1 || target->kind == WM_MAPPED || pointer - target->start <= ALIGNMENT_SLACK))
        claim(pointer, owner, hops);
    if (!size) return;
    id = add_vertex(pointer, CHUNK);
    VERTEX(id).external = (int32_t)size;
    VERTEX(id).hops = hops < MAX_HOPS ? hops : MAX_HOPS;
    enqueue(id, owner);
}

static bool is_mostly_pointers(uintptr_t start, uintptr_t end) {
    size_t pointers = 0, others = 0;
    for (uintptr_t at = start, word; at < end && read_word(at, &word); at += WORD) {
        if (in_heap(word)) pointers++;
        else if (word) others++;
    }
    return pointers && 7 * pointers >= others;
}

// Text and numbers fill only part of their block, and the rest holds whatever was there before.
static bool is_plain_value(uintptr_t address) {
    uintptr_t type;
    return read_word(address + WORD, &type) && (type == (uintptr_t)&PyUnicode_Type || type == (uintptr_t)&PyBytes_Type);
}

void scan_chunk(uint32_t id) {
    struct vertex chunk = VERTEX(id);
    uintptr_t end = chunk.address + (uintptr_t)chunk.external;
    // Below a library's bound objects lie its operator tables, which are most of a census's time and hold no data.
    bool is_binding = !graph.in_user_code && VERTEX(chunk.parent).role == UNTRACKED;
    if ((is_binding && chunk.hops >= BINDING_HOPS) || is_plain_value(chunk.address)) return;
    for (uintptr_t part = chunk.address; part < end; part += MAX_STRUCTURE) {
        uintptr_t part_end = part + MAX_STRUCTURE < end ? part + MAX_STRUCTURE : end;
        if (chunk.external > MAX_STRUCTURE && !is_mostly_pointers(part, part_end)) return;
        for (uintptr_t at = part, word; at < part_end && read_word(at, &word); at += WORD)
            follow_pointer(word, chunk.parent, chunk.hops + 1u);
    }
}

static bool is_dead_tuple(uintptr_t address) {
    uintptr_t references, type;
    return address % WORD == 0 && in_heap(address) && read_word(address, &references) && references == 0 &&
           read_word(address + WORD, &type) && type == (uintptr_t)&PyTuple_Type;
}

// The interpreter's own structures hold exit handlers, context variables and the like. Behind those lie its free
// lists, that of tuples first, whose unused entries still point at objects that have since been handed out.
void scan_interpreter_memory(uintptr_t address, size_t size, uint32_t owner) {
    size_t allocated = chunk_size(address);
    uintptr_t end = address + (allocated ? allocated : size);
    for (uintptr_t at = address, word; at < end && read_word(at, &word) && !is_dead_tuple(word); at += WORD)
        follow_pointer(word, owner, 2);
}
