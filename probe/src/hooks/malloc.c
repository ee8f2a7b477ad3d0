// The malloc family. Each hook forwards to the job's own allocator, and samples by bytes.
#include "hooks.h"

#include <malloc.h>
#include <stdlib.h>

// A process gets a table only after this many samples, so that shell commands and other brief children pay nothing.
#define SAMPLES_BEFORE_TABLE 4
// realloc samples a block again only if it moves or changes size step. A step is at most a sixteenth of the block, and
// at most the sampling interval. For small blocks, steps would save nothing.
#define RESIZE_STEPS 16
#define MIN_STEPPED 4096

static void *first_malloc(size_t size);
static void *first_calloc(size_t count, size_t size);
static void *first_realloc(void *block, size_t size);
static void first_free(void *block);

static struct {
    void *(*malloc)(size_t);
    void *(*calloc)(size_t, size_t);
    void *(*realloc)(void *, size_t);
    void (*free)(void *);
    size_t (*usable_size)(void *); // null unless the allocator has its own
    bool has_size_word;
} real = {first_malloc, first_calloc, first_realloc, first_free, NULL, false};

static void resolve(void) {
    if (defined_together("realloc", "malloc_usable_size")) real.usable_size = next_symbol("malloc_usable_size");
#ifdef __x86_64__ // on arm64 that word may have another memory tag than the block
    real.has_size_word = defined_together("realloc", "gnu_get_libc_version");
#endif
    real.free = next_symbol("free");
    real.realloc = next_symbol("realloc");
    real.calloc = next_symbol("calloc");
    real.malloc = next_symbol("malloc");
}

static void *first_malloc(size_t size) { return resolve(), real.malloc(size); }
static void *first_calloc(size_t count, size_t size) { return resolve(), real.calloc(count, size); }
static void *first_realloc(void *block, size_t size) { return resolve(), real.realloc(block, size); }
static void first_free(void *block) { resolve(), real.free(block); }

uintptr_t real_malloc_address(void) {
    if (real.malloc == first_malloc) resolve();
    return (uintptr_t)real.malloc;
}

HOOKS(posix_memalign) HOOKS(aligned_alloc) HOOKS(memalign) HOOKS(valloc)

// Only a few sparse samples may be live at once, so memory that stays is soon sampled in full again.
static bool may_be_sparse(struct wm_table *open) {
    uint32_t most = LOAD_RELAXED(open->control.max_sparse_samples);
    return most && LOAD_RELAXED(open->header.sparse_samples) < most;
}

// A sparse sample is drawn from the usual ones by their weight, so the choice between the two adds no bias.
uint64_t sample_weight(uint64_t *countdown, uint64_t cost) {
    struct wm_table *open = LOAD(table);
    uint64_t weight = weigh_at(countdown, cost, open ? open->header.interval : INITIAL_INTERVAL);
    if (!weight || weight >= WM_SPARSE_WEIGHT || !open || !may_be_sparse(open)) return weight;
    return random_below(WM_SPARSE_WEIGHT) < weight ? WM_SPARSE_WEIGHT : 0;
}

// What glibc takes for a request: a size word, rounded up to 16 bytes.
static inline uint64_t cost_of(size_t size) { return (size + 23) & ~(uint64_t)15; }

static inline bool unsampled(size_t size) {
    uint64_t cost = cost_of(size);
    if (unlikely(cost >= self.countdown)) return false;
    self.countdown -= cost;
    return true;
}

// A forked Python worker gets one at once: it may be one of many that each keep a little.
static bool wants_table(uint64_t weight) {
    static uint64_t sampled;
    if (forked() && walks_frames) return true;
    return __atomic_add_fetch(&sampled, weight, __ATOMIC_RELAXED) >= SAMPLES_BEFORE_TABLE * INITIAL_INTERVAL;
}

// The blocks that pin a fragmented heap are too small to be sampled by bytes, but they are alone in their pages. So
// while whymem asks, a page's first small blocks are recorded, and ever fewer after that.
static bool watches_pins(void) {
    struct wm_table *open = LOAD(table);
    return open && LOAD_RELAXED(lookup->pin_cost) < LOAD(open->control.pin_budget) && lookup->samples < MAX_SAMPLES / 2;
}

static bool may_be_pin(void *block, size_t size) {
    enum { FIRST_BLOCKS = 8, LOOK_NANOSECONDS = 25, RECORD_NANOSECONDS = 2500 };
    uint16_t *count = &lookup->page_allocations[mix((uintptr_t)block / MIN_PAGE_SIZE, 0) % COUNT(lookup->page_allocations)];
    *count += *count < UINT16_MAX;
    bool is_picked = size < MIN_PAGE_SIZE && random_below(*count + 1u) < FIRST_BLOCKS;
    lookup->pin_cost += is_picked ? RECORD_NANOSECONDS : LOOK_NANOSECONDS; // threads may lose each other's updates
    return is_picked;
}

static uint64_t weigh(void *block, size_t size) {
    if (self.saved_countdown) self.countdown = self.saved_countdown;
    self.saved_countdown = 0;
    self.busy = true; // keeps the table mapped, should a signal handler fork
    bool for_pins = watches_pins(), is_pin = for_pins && may_be_pin(block, size);
    self.busy = false;
    uint64_t weight = sample_weight(&self.countdown, cost_of(size));
    if (for_pins) {
        self.saved_countdown = self.countdown;
        self.countdown = 0;
    }
    return !weight && is_pin ? TOKEN_WEIGHT : weight;
}

static void note_failed_allocation(size_t size, uintptr_t caller) {
    if (size < INITIAL_INTERVAL || !enter(IF_OPEN)) return;
    begin_event(WM_REFUSED, caller)->amount = size;
    end_event();
    leave();
}

static NOINLINE void *sample(void *block, size_t size, uintptr_t caller) {
    // A sanitizer allocates before our constructor runs, while its versions of libc's functions would still crash.
    if (self.busy || !started()) return block;
    if (!block) {
        note_failed_allocation(size, caller);
        return block;
    }
    if (switched_off()) {
        self.countdown = SAMPLES_BEFORE_TABLE * INITIAL_INTERVAL; // whymem may come back
        return block;
    }
    uint64_t small_weight = self.small_weight;
    self.small_weight = 0;
    uint64_t weight = small_weight ? small_weight : weigh(block, size);
    bool in_python = false;
    if (weight && enter(LOAD(table) || !wants_table(weight) ? IF_OPEN : OPENING)) {
        uint32_t stack = current_stack(small_weight ? 0 : caller);
        struct wm_block *added = add_block(small_weight ? WM_SMALL : WM_MALLOC, (uintptr_t)block, size, weight, stack);
        if (added && small_weight) added->object_size = self.small_size;
        if (added) copy_stack_of(added);
        if (added && self.makes_object) watch_object(added);
        in_python = table->nodes[small_weight ? stack : table->nodes[stack].parent].file;
        leave();
        if (remedies.trim || remedies.relief) start_reclaim_thread();
    }
    python_poll(in_python);
    // Come back at the next allocation, so that the agent is in place before the script's first line.
    if (python_starting()) self.countdown = 0;
    return block;
}

// For each 64 KiB range, keep the freed block that lived longest, so that short-lived blocks do not fill the list.
static void remember_freed(const struct wm_block *block) {
    // The ranges of each 8 MiB have their entries side by side, so a small heap touches few pages of the list.
    enum { RANGE_BITS = 16, RUN_BITS = 23 };
    struct wm_freed *entry = &table->freed[(mix(block->address >> RUN_BITS, 0) + (block->address >> RANGE_BITS)) % WM_FREED];
    uint32_t lifetime = table->header.serial - block->serial;
    if (entry->address >> RANGE_BITS != block->address >> RANGE_BITS || lifetime >= entry->lifetime / 2)
        *entry = (struct wm_freed){block->address, block->size, block->weight, block->stack, lifetime};
}

static bool is_false_positive(void *address) {
    if (self.busy) return true;
    self.busy = true; // keeps the table mapped, should a signal handler fork
    bool is_false = !LOAD(table) || surely_untracked((uintptr_t)address);
    self.busy = false;
    return is_false;
}

// Once a block is released another thread may own its address, so a sample that is newer than `serial` stays.
static NOINLINE void forget(void *address, uint32_t serial) {
    if (is_false_positive(address) || !enter(IF_OPEN)) return;
    struct wm_block *block = find_block((uintptr_t)address, SAMPLES);
    bool is_newer = block && block->serial - serial - 1 < last_serial - serial; // serials wrap around
    if (block && !is_newer) {
        if (block->kind == WM_MALLOC && block->weight > TOKEN_WEIGHT) remember_freed(block);
        if (python_is_collecting()) table->header.collected += block->weight;
        remove_block(block);
    }
    leave();
}

EXPORT void free(void *block) {
    if (unlikely(maybe_tracked((uintptr_t)block))) forget(block, LOAD(last_serial));
    real.free(block);
}

EXPORT void *malloc(size_t size) {
    if (likely(unsampled(size))) return real.malloc(size);
    return sample(real.malloc(size), size, CALLER);
}

EXPORT void *calloc(size_t count, size_t size) {
    if (likely(unsampled(count * size))) return real.calloc(count, size);
    return sample(real.calloc(count, size), count * size, CALLER);
}

// Steps end at multiples of a power of two, so crossing one changes a high bit. That does not depend on whether the
// block is sampled, and so adds no bias.
static inline bool is_same_step(size_t before, size_t after) {
    size_t changed = before ^ after;
    return changed < INITIAL_INTERVAL && changed < before / (2 * RESIZE_STEPS);
}

static NOINLINE void *sample_resized(void *block, void *resized, size_t size, uint32_t serial, uintptr_t caller) {
    // After a failure the block lives on. With a size of 0 it was freed.
    if (maybe_tracked((uintptr_t)block) && (resized || !size)) forget(block, serial);
    return unsampled(size) ? resized : sample(resized, size, caller);
}

// glibc keeps a chunk's size in the word before the block. Its malloc_usable_size also reads the next chunk.
static inline size_t chunk_size(void *block) {
    enum { CHUNK_FLAGS = 7 };
    return ((size_t *)block)[-1] & ~(size_t)CHUNK_FLAGS;
}

static NOINLINE void *resize(void *block, size_t size, uintptr_t caller) {
    size_t before = block && size >= MIN_STEPPED && real.usable_size ? real.usable_size(block) : 0;
    uint32_t serial = LOAD(last_serial);
    void *resized = real.realloc(block, size);
    if (likely(before && resized == block && is_same_step(before, real.usable_size(resized)))) return resized;
    return sample_resized(block, resized, size, serial, caller);
}

// The same with less work, for a text that grows by a row at a time.
static NOINLINE void *resize_large_chunk(void *block, size_t size) {
    size_t before = chunk_size(block);
    uint32_t serial = LOAD(last_serial);
    void *resized = real.realloc(block, size);
    if (likely(resized == block && is_same_step(before, chunk_size(resized)))) return resized;
    return sample_resized(block, resized, size, serial, CALLER);
}

EXPORT void *realloc(void *block, size_t size) {
    if (size >= MIN_STEPPED && block && real.has_size_word) __attribute__((musttail)) return resize_large_chunk(block, size);
    if (unlikely(size >= MIN_STEPPED || maybe_tracked((uintptr_t)block))) return resize(block, size, CALLER);
    if (likely(unsampled(size))) return real.realloc(block, size);
    return sample(real.realloc(block, size), size, CALLER);
}

EXPORT int posix_memalign(void **block, size_t alignment, size_t size) {
    int failure = NEXT(posix_memalign)(block, alignment, size);
    if (failure != EINVAL && !unsampled(size)) sample(failure ? NULL : *block, size, CALLER);
    return failure;
}

EXPORT void *aligned_alloc(size_t alignment, size_t size) {
    void *block = NEXT(aligned_alloc)(alignment, size);
    return unsampled(size) ? block : sample(block, size, CALLER);
}

EXPORT void *memalign(size_t alignment, size_t size) {
    void *block = NEXT(memalign)(alignment, size);
    return unsampled(size) ? block : sample(block, size, CALLER);
}

EXPORT void *valloc(size_t size) {
    void *block = NEXT(valloc)(size);
    return unsampled(size) ? block : sample(block, size, CALLER);
}
