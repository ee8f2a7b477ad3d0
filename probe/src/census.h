// The heap census: which sampled blocks a Python root leads to, which only garbage leads to, and by what path.
//
// It is one C call that holds the GIL and only reads. It runs no Python code, creates no container object, and
// takes its scratch memory from mmap, so the job's heap and its collector stay exactly as they were.
#pragma once

#include "python.h"

#define NO_VERTEX 0

enum role {
    TRACKED,   // on the collector's lists
    UNTRACKED, // a Python object that is not
    CHUNK,     // native memory; its parent is the Python object that owns it
    FRAME,     // a running function
    THREAD,    // the parent of a thread's frames
    INTERPRETER,
};

struct vertex {
    uintptr_t address;
    uint32_t parent;
    int32_t external; // references from outside the collector's lists; for a chunk, its size
    uint32_t link;    // its place in the results, once it has one
    uint8_t reach;
    uint8_t role;
    uint8_t hops;
    bool is_globals : 1, is_cycle_start : 1, is_deferred : 1;
};

// A block of the table, as it was when the census began.
struct target {
    uintptr_t start, end;
    uint32_t slot, serial;
    uint32_t owner;
    uint32_t votes;
    uint8_t kind, reach, hops;
};

// Scratch memory that grows; `items` may move.
struct array {
    void *items;
    size_t count, bytes;
};

struct cycle {
    uint32_t start, closer;
};

extern struct census {
    struct array vertices, index, queue, targets, ranges, pages, cycles;
    enum wm_census_status status;
    uint64_t deadline, scratch, max_scratch;
    enum wm_reach reach; // of whatever is found now
    bool in_user_code;
    int memory; // /proc/self/mem
} census;

#define VERTEX(id) (((struct vertex *)census.vertices.items)[id])
#define OBJECT(id) ((py_object *)VERTEX(id).address)
#define ITEMS(type, array) ((type *)(array).items)

// census_store.c
bool reserve(struct array *array, size_t bytes);
void release(struct array *array);
bool census_failed(void);
uint32_t find_vertex(uintptr_t address);
uint32_t add_vertex(uintptr_t address, enum role role);
void index_vertices(void);
void enqueue(uint32_t id, uint32_t parent);
void sort_targets(void);
struct target *claim(uintptr_t address, uint32_t owner, unsigned hops);

// census_native.c
void open_native_memory(void);
bool read_word(uintptr_t address, uintptr_t *word);
size_t block_size(uintptr_t pointer);
void follow_pointer(uintptr_t pointer, uint32_t owner, unsigned hops);
void scan_chunk(uint32_t id);
void scan_interpreter_memory(uintptr_t address, size_t size, uint32_t owner);

// census_greenlets.c
void scan_greenlet(uint32_t id);

// census_objects.c
void expand(uint32_t id);
void reach_object(py_object *object, uint32_t parent);
void forget_shapes(void);
py_object *local_name(py_object *code, size_t index);
py_object *dict_entry(py_object *dict, const char *key);
bool is_subtype(const py_type *type, const char *name);

// census_paths.c; needs the lock
void write_results(void);
