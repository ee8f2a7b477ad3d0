// What the census has found: a vertex for each object that it has met, and the sampled blocks that it is to label.
#pragma once

#include "scratch.h"

#define NO_VERTEX 0
// A library that aligns a buffer by itself points at most this far into the block.
#define ALIGNMENT_SLACK 64

enum role {
    TRACKED,   // on the collector's lists
    UNTRACKED, // a Python object that is not
    CHUNK,     // native memory; its parent is the Python object that owns it
    FRAME,     // a running function
    THREAD,    // the parent of a thread's frames
    C_STACK,
    INTERPRETER,
};

// There is one for each object, so its size decides how much memory a census needs.
struct vertex {
    uintptr_t address : 48;
    uintptr_t reach : 2, role : 3, hops : 7;
    uintptr_t is_globals : 1, is_deferred : 1, is_linked : 1, is_in_pool : 1;
    uint32_t parent;
    union {
        int32_t external; // references from outside the collector's lists; for a chunk, its size; for a frame, its slots
        uint32_t link;    // once it is linked: its place in the results
    };
};
#define MAX_HOPS 127
// An object's own buffers, such as an Arrow table's or a parameter's gradient, are found within this many structures.
#define BUFFER_HOPS 5
// What a tensor's graph has saved is at most this far. Only a stale pointer leads further, into torch's own tables.
#define TENSOR_HOPS 11

// A block of the table, as it was when the census began.
struct target {
    uintptr_t start, end;
    uint32_t slot, serial, stack;
    uint32_t owner;
    uint8_t kind, reach, hops;
    uint8_t device; // of a tensor, from 1. Its `end` is by its weight, and it is found only by its start
};

struct cycle {
    uint32_t start, closer;
};

extern struct graph {
    struct array vertices, index, queue, cycles;
    struct array unscanned; // objects with native fields, while `defers_scans` is set
    struct target *targets, *threads, *tensors;
    size_t target_count, thread_count, tensor_count;
    enum wm_reach reach; // of whatever is found now
    bool in_user_code, defers_scans;
    bool is_partial; // objects are not listed first, and `external` counts the references that the search has met
    bool samples_earlier; // the blocks that are older than the probe
    bool is_filter_current; // false in a snapshot, which shares the filter with the running job
    size_t chunks_left; // of a partial search
    struct cycle leak; // the object that the search of a leak began at, and what leads back to it
} graph;

#define VERTEX(id) (((struct vertex *)graph.vertices.items)[id])
#define ADDRESS(id) ((uintptr_t)VERTEX(id).address)
#define OBJECT(id) ((py_object *)ADDRESS(id))

// Blocks that the probe never saw are sampled by their addresses, so that every look at one agrees. 0 for no sample.
static inline uint64_t weight_by_address(uintptr_t address, uint64_t size) {
    return mix(address, 0) % INITIAL_INTERVAL >= size ? 0 : size > INITIAL_INTERVAL ? size : INITIAL_INTERVAL;
}

uint32_t find_vertex(uintptr_t address);
uint32_t add_vertex(uintptr_t address, enum role role);
uint32_t add_chunk(uintptr_t pointer, size_t size, uint32_t owner, unsigned hops);
void widen(uint32_t id, size_t size);
void index_vertices(void);
void enqueue(uint32_t id, uint32_t parent);
void enqueue_if_external(uint32_t id, uint32_t parent);
void meet_again(uint32_t id, uint32_t parent);
void sort_targets(void);
struct target *claim(uintptr_t address, uint32_t owner, unsigned hops);
void claim_tensor(uintptr_t address, uint32_t owner, unsigned hops);
