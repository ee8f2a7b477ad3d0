// Follows pointers from a Python object into native memory, which is how a tensor leads to its storage. Any word may
// be stale, so every read is one that may fail.
#include "native.h"

#include "autograd.h"
#include "mappings.h"
#include "sizes.h"
#include "torch.h"

// A structure is at most this large. Anything larger is data, or an array that is mostly pointers.
#define MAX_STRUCTURE 2048
// An object's own buffer is at most this many structures away.
#define BINDING_HOPS 3
// Even a block of data may begin with this many words that link it to the next.
#define HEADER_WORDS 4
// Where nothing says how large a structure is, this much is scanned. More would reach its neighbours.
#define UNKNOWN_STRUCTURE 192
// In a pool each step may stray into a neighbour, so a path ends after this many.
#define POOL_HOPS 10
// A number beside a pointer is taken for its buffer's size from here on. Smaller ones are counts and flags.
#define MIN_BUFFER 4096
#define MAX_ELEMENTS 256
#define TENSOR_ALIGNMENT 512

// A tracked object starts after its PyGC_Head, or after its preheader.
static bool starts_tracked_object(uintptr_t pointer) {
    uint32_t near = find_vertex(pointer + sizeof(py_gc_link)), far = find_vertex(pointer + sizeof(py_preheader));
    return (near && VERTEX(near).role != CHUNK) || (far && VERTEX(far).role != CHUNK);
}

static uintptr_t word_near(uintptr_t field, int words) { return field ? heap_word(field + (uintptr_t)words * WORD) : 0; }

// The blocks of jemalloc and mimalloc have no headers. But the pointer to a buffer has its size nearby, and the pointer
// to an array lies between its capacity and its length. Returns 0 if there is neither.
static size_t size_beside(uintptr_t field, size_t room) {
    enum { BEFORE = 2, AFTER = 4 };
    size_t size = 0, capacity = word_near(field, -1), length = word_near(field, 1);
    for (int i = -BEFORE; i <= AFTER; i++) {
        uintptr_t word = word_near(field, i);
        if (word >= MIN_BUFFER && word <= room && word > size) size = word;
    }
    bool is_array = length > 1 && length <= capacity && length <= MAX_ELEMENTS && capacity < MIN_BUFFER;
    return size ? size : is_array ? length * UNKNOWN_STRUCTURE : 0;
}

void claim_buffer(uintptr_t address, size_t size, uint32_t owner, bool is_foreign) {
    struct target *target = claim(address, NO_VERTEX, 0);
    size_t room = target ? target->end - target->start : 0;
    bool is_in_arena = is_foreign && room >= 2 * size && room >= 2 * INITIAL_INTERVAL;
    if (!target || (target->kind != WM_MAPPED && !is_in_arena)) {
        claim(address, owner, 1);
        return;
    }
    uint32_t id = find_vertex(address);
    if (!id) id = add_chunk(address, 0, owner, 1), VERTEX(id).is_in_pool = true;
    if (VERTEX(id).is_in_pool) widen(id, size);
}

static void follow_into_pool(uintptr_t pointer, uintptr_t field, struct target *pool, uint32_t owner, unsigned hops) {
    if (VERTEX(owner).role == INTERPRETER) return; // it has no buffers there, only the allocators' thread-local records
    size_t size = size_beside(field, pool->end - pointer);
    if ((size < MIN_BUFFER && hops <= 1) || size >= INT32_MAX) claim(pointer, owner, hops); // the mapping may be one block
    if (pointer % WORD || (!size && hops > POOL_HOPS)) return;
    uint32_t id = add_chunk(pointer, size ? size : UNKNOWN_STRUCTURE, owner, hops);
    VERTEX(id).is_in_pool = true;
    // A structure in a pool has no known end. What its neighbours lead to would count as shared by every variable.
    if (hops <= POOL_HOPS && !graph.is_partial) enqueue(id, owner);
}

static void follow(uintptr_t pointer, uintptr_t field, uint32_t owner, unsigned hops) {
    // A c10::DataPtr has the address twice, around its deleter. A device's addresses are reused too often to trust less.
    if (graph.tensor_count && pointer && pointer % TENSOR_ALIGNMENT == 0 && word_near(field, 2) == pointer) claim_tensor(pointer, owner, hops);
    if (!in_heap(pointer)) return;
    uint32_t id = pointer % WORD ? NO_VERTEX : find_vertex(pointer);
    if (id && !VERTEX(id).is_in_pool) return enqueue_if_external(id, owner);
    struct target *target = claim(pointer, NO_VERTEX, 0);
    if (id) return widen(id, size_beside(field, target->end - pointer));
    bool in_arena = target && target->kind == WM_ARENA, in_mapping = target && target->kind == WM_MAPPED;
    // The first arenas are older than the agent, and so are not known as arenas.
    size_t size = in_arena || !target || in_mapping ? small_size(pointer) : 0;
    if (!size && in_mapping) return follow_into_pool(pointer, field, target, owner, hops);
    if (!size && !in_arena && !(target && target->kind == WM_FILE)) size = chunk_size(pointer);
    if (size && starts_tracked_object(pointer)) return;
    // A variable that is searched alone would get another's graph, since no true path has taken that first.
    if (size && graph.is_partial && hops > 1 && node_in(pointer)) return;
    // Stale pointers into the middle of a block are common; a true one comes straight from its owner, as a view's.
    if (target && (hops <= 1 || pointer - target->start <= ALIGNMENT_SLACK)) claim(pointer, owner, hops);
    // An arena, such as protobuf's, keeps its own record inside its first block.
    if (!size && hops == 1 && field && graph.in_user_code && !in_arena && pointer % WORD == 0) size = UNKNOWN_STRUCTURE;
    if (size) enqueue(add_chunk(pointer, size, owner, hops), owner);
}

void follow_pointer(uintptr_t pointer, uint32_t owner, unsigned hops) { follow(pointer, 0, owner, hops); }

void follow_field(uintptr_t field, uint32_t owner, unsigned hops) {
    uintptr_t pointer;
    if (read_word(field, &pointer)) follow(pointer, field, owner, hops);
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

static bool may_scan_for_variable(const struct vertex *chunk) {
    if (chunk->hops <= BUFFER_HOPS) return true;
    if (is_tensor(ADDRESS(chunk->parent))) return chunk->hops < TENSOR_HOPS;
    if (!graph.chunks_left) return false;
    graph.chunks_left--;
    return true;
}

void scan_chunk(uint32_t id) {
    struct vertex chunk = VERTEX(id);
    if (graph.is_partial && !may_scan_for_variable(&chunk)) return;
    uintptr_t end = chunk.address + (uintptr_t)chunk.external;
    // Below a library's bound objects lie its operator tables, which are most of a census's time and hold no data.
    bool is_binding = !graph.in_user_code && VERTEX(chunk.parent).role == UNTRACKED;
    if ((is_binding && chunk.hops >= BINDING_HOPS) || is_plain_value(chunk.address)) return;
    bool is_of_tensor = is_tensor_impl(chunk.address);
    if (is_of_tensor) end = chunk.address + TENSOR_POINTER_BYTES;
    if (chunk.hops == 1 || (is_of_tensor && !graph.is_partial)) add_autograd_graph(chunk);
    for (uintptr_t part = chunk.address; part < end; part += MAX_STRUCTURE) {
        uintptr_t part_end = part + MAX_STRUCTURE < end ? part + MAX_STRUCTURE : end;
        if (chunk.external > MAX_STRUCTURE && !is_mostly_pointers(part, part_end))
            end = part_end = part == chunk.address ? part + HEADER_WORDS * WORD : part;
        for (uintptr_t at = part, word; at < part_end && read_word(at, &word); at += WORD)
            follow(word, at, chunk.parent, chunk.hops + 1u);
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
