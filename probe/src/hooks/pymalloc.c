// Python's small objects, which pymalloc serves from arenas of its own.
//
// The line that asks for a new arena is rarely the one whose objects stay. So while the arenas grow, a sampled
// object is requested as one byte more than pymalloc serves. It then comes from malloc, so our free hook sees it.
#include "hooks.h"

#define OLD_ARENA_SIZE (256 << 10) // until 3.9
#define ARENA_SIZE (1 << 20)
// After 64 MiB of small objects with no new arena, nothing is growing: remove the hooks, which cost a few percent.
#define QUIET_SAMPLES 256
// Forked workers are many, and grow until they exit. So a fork is hooked for one random arena in this many, and is
// sampled that much more densely meanwhile. That is unbiased, with an error of a few arenas for each site.
#define WORKERS_DENSITY 4

enum { DOMAIN_MEMORY = 1, DOMAIN_OBJECT = 2 };

static py_arena_allocator arenas;
static py_allocator originals[3];
static int64_t arena_count, max_arenas;
static uint64_t countdown;
static unsigned quiet_samples, density = 1, hooked_arena;

static void set_hooks(bool armed);

static size_t size_class(size_t size) { return (size + SIZE_CLASS_STEP - 1) & -(size_t)SIZE_CLASS_STEP; }

static size_t to_malloc(size_t size, uint64_t weight) {
    self.small_size = (uint16_t)size_class(size);
    self.small_weight = weight;
    self.countdown = 0;
    return LARGEST_SMALL + 1;
}

static NOINLINE size_t promote(size_t size, uint64_t cost) {
    if ((++quiet_samples > QUIET_SAMPLES * density && !is_watching_objects()) || switched_off()) set_hooks(false);
    uint64_t weight = switched_off() ? 0 : sample_weight(&countdown, cost);
    return weight && max_arenas ? to_malloc(size, weight) : size;
}

static inline size_t request_for(size_t size) {
    uint64_t cost = size_class(size) * density;
    if (size - 1 >= LARGEST_SMALL) return size;
    if (unlikely(cost >= countdown)) return promote(size, cost);
    countdown -= cost;
    return size;
}

// A leaked object is often too small to be sampled, so all of its size are, while the watch has room for them.
static NOINLINE void *allocate_watched(void *context, void *block, size_t size) {
    size_t request = request_for(size);
    self.makes_object = wants_object();
    if (self.makes_object && request <= LARGEST_SMALL && size - watched_size <= MAX_OBJECT_HEADERS) request = to_malloc(size, TOKEN_WEIGHT);
    block = block ? originals[DOMAIN_OBJECT].realloc(context, block, request) : originals[DOMAIN_OBJECT].malloc(context, request);
    self.makes_object = false;
    self.small_weight = 0; // another allocator than pymalloc may have served it
    return block;
}

// The hooks keep each domain's context and its free, so a caller that reads the allocator mid-change is still right.
#define DOMAIN_HOOKS(domain)                                                                                           \
    static void *malloc_##domain(void *context, size_t size) {                                                         \
        if (domain == DOMAIN_OBJECT && unlikely(watched_size)) return allocate_watched(context, NULL, size);           \
        return originals[domain].malloc(context, request_for(size));                                                   \
    }                                                                                                                  \
    static void *calloc_##domain(void *context, size_t count, size_t size) {                                           \
        if (count != 1) return originals[domain].calloc(context, count, size);                                         \
        return originals[domain].calloc(context, 1, request_for(size));                                                \
    }                                                                                                                  \
    static void *realloc_##domain(void *context, void *block, size_t size) {                                           \
        if (domain == DOMAIN_OBJECT && unlikely(watched_size)) return allocate_watched(context, block, size);          \
        return originals[domain].realloc(context, block, request_for(size));                                           \
    }
DOMAIN_HOOKS(DOMAIN_MEMORY)
DOMAIN_HOOKS(DOMAIN_OBJECT)

// Changes nothing if tracemalloc or another tool has put its own allocator in place.
static void swap(int domain, py_allocator hooks, bool armed) {
    py_allocator current, original = originals[domain];
    hooks.context = original.context;
    hooks.free = original.free;
    PyMem_GetAllocator(domain, &current);
    if (current.malloc == (armed ? original : hooks).malloc) PyMem_SetAllocator(domain, armed ? &hooks : &original);
}

static void set_hooks(bool armed) {
    swap(DOMAIN_MEMORY, (py_allocator){0, malloc_DOMAIN_MEMORY, calloc_DOMAIN_MEMORY, realloc_DOMAIN_MEMORY, 0}, armed);
    swap(DOMAIN_OBJECT, (py_allocator){0, malloc_DOMAIN_OBJECT, calloc_DOMAIN_OBJECT, realloc_DOMAIN_OBJECT, 0}, armed);
}

// From 3.11 stack chunks come from here too, in smaller sizes. An arena also proves that pymalloc is in use: under
// mimalloc a promoted object would never reach malloc.
static bool is_arena(size_t size) { return size == ARENA_SIZE || size == OLD_ARENA_SIZE; }

// What an import makes stays, so whymem charges a fork's arena to the import that asked for it.
static bool is_importing_in_fork(void) {
    struct wm_table *open = LOAD(table);
    return density == WORKERS_DENSITY && open && LOAD_RELAXED(open->header.importing_at);
}

static void *allocate_arena(void *context, size_t size) {
    // A loop at the end of a stack chunk maps and unmaps a chunk at every call, so the mmap hook skips those.
    bool was_busy = self.busy;
    self.in_arena = is_arena(size);
    self.busy |= !is_arena(size);
    void *arena = arenas.allocate(context, size);
    self.in_arena = false;
    self.busy = was_busy;
    if (arena && is_arena(size) && ++arena_count > max_arenas) {
        max_arenas = arena_count;
        quiet_samples = 0;
        if (arena_count % density == 0) hooked_arena = (unsigned)random_below(density);
        bool is_picked = arena_count % density == hooked_arena && !is_importing_in_fork();
        set_hooks((is_picked || is_watching_objects()) && walks_frames && !switched_off());
    }
    return arena;
}

static void free_arena(void *context, void *arena, size_t size) {
    arena_count -= is_arena(size);
    bool was_busy = self.busy;
    self.busy |= !is_arena(size);
    arenas.free(context, arena, size);
    self.busy = was_busy;
}

bool hook_pymalloc(void) {
    py_allocator current;
    set_hooks(true);
    PyMem_GetAllocator(DOMAIN_OBJECT, &current);
    return current.malloc == malloc_DOMAIN_OBJECT;
}

void pymalloc_after_fork(void) {
    density = WORKERS_DENSITY;
    quiet_samples = QUIET_SAMPLES * density; // inherited hooks are removed at the next sample
    countdown = 0;
}

void watch_pymalloc(void) {
    // Above tracemalloc, the hooks would change the sizes that it reports. Without originals they are never armed.
    if (!python_is_traced()) {
        PyMem_GetAllocator(DOMAIN_MEMORY, &originals[DOMAIN_MEMORY]);
        PyMem_GetAllocator(DOMAIN_OBJECT, &originals[DOMAIN_OBJECT]);
    }
    PyObject_GetArenaAllocator(&arenas);
    PyObject_SetArenaAllocator(&(py_arena_allocator){arenas.context, allocate_arena, free_arena});
}
