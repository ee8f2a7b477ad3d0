// Every private layout of CPython that the probe relies on, apart from those that agent.py measures in the running
// interpreter. test/probe checks this file against the headers of each version.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// What differs between versions. A version without a row gets no census and no collections.
static const struct py_version {
    int minor;
    int gc_link, generation; // the sizes of PyGC_Head and of struct gc_generation
    int collecting;          // the collector's flag, from the start of its permanent generation
    int finishing;           // likewise, the flag that refuses pending calls
    int cell_names, free_names; // from a code object's names of locals, where those are three tuples
    int pool;                   // the size of a pool of pymalloc
    int profile_function;       // in a thread's state
    bool is_incremental;        // in some releases; the collector's lists are then not generations
    bool runs_site_first;       // before Py_IsInitialized() is true
    enum { IN_DICT, OWN_POINTER, TAGGED_POINTER, INLINE } attributes; // where an instance without a dict has them
} py_versions[] = {
    {7, 32, 48, 120, .cell_names = 16, .free_names = 8, .pool = 4096, .profile_function = 56},
    {8, 16, 24, 96, .finishing = 152, .cell_names = 16, .free_names = 8, .pool = 4096, .profile_function = 56},
    {9, 16, 24, 96, .cell_names = 16, .free_names = 8, .pool = 4096, .profile_function = 56},
    {10, 16, 24, 96, .cell_names = 16, .free_names = 8, .pool = 16384, .profile_function = 56},
    {11, 16, 24, 96, .pool = 16384, .profile_function = 64, .attributes = OWN_POINTER},
    {12, 16, 24, 96, .pool = 16384, .profile_function = 64, .attributes = TAGGED_POINTER},
    {13, 16, 24, 96, .pool = 16384, .profile_function = 80, .attributes = INLINE},
    {14, 16, 24, 96, .pool = 16384, .profile_function = 80, .attributes = INLINE, .is_incremental = true},
    {15, 16, 24, 32, .pool = 16384, .profile_function = 104, .attributes = INLINE, .runs_site_first = true},
};

// The rest is the same in every version that has it.

typedef struct py_type py_type;

typedef struct {
    int64_t references;
    py_type *type;
} py_object;

typedef struct {
    py_object head;
    int64_t size;
} py_sized;

typedef struct {
    const char *name;
    int type;
    int64_t offset;
    int flags;
    const char *doc;
} py_member;
enum { OBJECT_MEMBER = 6, REQUIRED_OBJECT_MEMBER = 16 };

enum py_type_flags {
    INLINE_VALUES = 1 << 2, // from 3.13: the attributes lie behind the object
    MANAGED_DICT = 1 << 4,  // from 3.11: a pointer to the attributes lies before the object
    HEAP_TYPE = 1 << 9,
    COLLECTED = 1 << 14,
    LIST_SUBCLASS = 1 << 25,
    TUPLE_SUBCLASS = 1 << 26,
    DICT_SUBCLASS = 1 << 29,
    TYPE_SUBCLASS = 1u << 31,
};

typedef int (*py_visit)(py_object *, void *);

struct py_type {
    py_sized head;
    const char *name;
    int64_t basic_size, item_size;
    void *slots_1[15];
    uint64_t flags;
    const char *doc;
    int (*traverse)(py_object *, py_visit, void *);
    void *slots_2[6];
    py_member *members;
    void *getset;
    py_type *base;
    py_object *dict;
    void *descriptor_get, *descriptor_set;
    int64_t dict_offset;
    void *slots_3[6];
    py_object *mro;
    void *slots_4[5], *finalize;
};

typedef struct {
    py_sized head;
    int64_t hash;
    uint32_t interned : 2, width : 3, is_compact : 1, is_ascii : 1;
} py_string;

typedef struct {
    py_object head;
    int64_t fill, used;
} py_set;

// PyGC_Head, from 3.8. The low bits of `previous` are flags.
typedef struct py_gc_link {
    struct py_gc_link *next;
    uintptr_t previous;
} py_gc_link;

// What follows the link in a generation.
typedef struct {
    int threshold, count;
} py_gc_counter;

// What lies before an object whose type has MANAGED_DICT.
typedef struct {
    py_object **values; // in 3.11; later, the weak references
    uintptr_t dict;     // in 3.12, one less than the address of the values while there is no dict
    py_gc_link link;
} py_preheader;

typedef struct {
    uint8_t capacity, size, is_embedded, is_valid;
    py_object *values[];
} py_inline_values;

// From 3.11. Behind the indexes lie the entries, each a key and a value.
typedef struct {
    int64_t references;
    uint8_t size_log2, index_bytes_log2, kind;
    uint32_t version;
    int64_t usable, entries;
    char indexes[];
} py_dict_keys;

typedef struct {
    void *previous, *next, *interpreter;
} py_thread_state;

// From 3.11 a thread's frames lie in these. `top` counts words from `frames`, and is stale in the last chunk.
typedef struct {
    uintptr_t previous, size, top, frames[];
} py_stack_chunk;

typedef struct {
    void *count, *free_block, *next, *previous;
    uint32_t arena, size_class, next_offset, last_offset;
} py_pool;
enum { LARGEST_SMALL = 512, SIZE_CLASS_STEP = 16 };

// From 3.14 a frame's references carry flags in these bits. With both set it is a bare integer.
enum { REFERENCE_TAG_BITS = 3 };

// No header has this one, so only the census's own tests check it.
typedef struct py_deque_block {
    struct py_deque_block *previous;
    py_object *items[64];
    struct py_deque_block *next;
} py_deque_block;

typedef struct {
    py_sized head;
    py_deque_block *first, *last;
    int64_t first_index, last_index, changes, max_length;
} py_deque;

typedef struct {
    const char *name;
    py_object *(*call)(py_object *, py_object *);
    int flags;
    const char *doc;
} py_method;
enum { TAKES_TUPLE = 1, TAKES_NOTHING = 4, TAKES_ONE = 8 };

typedef struct {
    py_object head;
    const py_method *method;
} py_c_function;
enum { C_CALL_EVENT = 4, C_RETURN_EVENT = 6 }; // a profile function's; the one between is a call that raises
enum { MAX_OBJECT_HEADERS = sizeof(py_preheader) };

typedef struct {
    void *context;
    void *(*malloc)(void *, size_t);
    void *(*calloc)(void *, size_t, size_t);
    void *(*realloc)(void *, void *, size_t);
    void (*free)(void *, void *);
} py_allocator;

typedef struct {
    void *context;
    void *(*allocate)(void *, size_t);
    void (*free)(void *, void *, size_t);
} py_arena_allocator;
