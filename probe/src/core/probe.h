// The core: the table, the index of blocks and stacks, and the helpers that every other folder uses.
//
// The probe runs inside malloc, in any thread, between fork and exec, and in signal handlers. So it allocates
// nothing, makes its system calls directly (they are then no cancellation points), and leaves errno as it was.
// It imports only symbols that musl has too.
#pragma once

#define _GNU_SOURCE
#include <errno.h>
#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "job_control.h"
#include "table.h"

// Every libc has these. The old libpthread has them too, and a strong reference would make the linker ask for it.
#pragma weak __errno_location
#pragma weak nanosleep
#pragma weak pthread_self

#define EXPORT __attribute__((visibility("default")))
#define NOINLINE __attribute__((noinline))
#define MIN_PAGE_SIZE 4096
#define WORD sizeof(uintptr_t)
#define MILLISECOND 1000000ULL
#define SECOND (1000 * MILLISECOND)
#define likely(x) __builtin_expect(!!(x), 1)
#define unlikely(x) __builtin_expect(!!(x), 0)
#define CALLER ((uintptr_t)__builtin_return_address(0))
#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define LOAD(x) __atomic_load_n(&(x), __ATOMIC_ACQUIRE)
#define LOAD_RELAXED(x) __atomic_load_n(&(x), __ATOMIC_RELAXED)
#define PUBLISH(x, value) __atomic_store_n(&(x), value, __ATOMIC_RELEASE)

#define CLOSE_RANGE 436 // from Linux 5.9
#define SYSCALL6(n, a, b, c, d, e, f, ...)                                                                             \
    system_call(n, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))
#define SYSCALL(...) SYSCALL6(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)

// HOOKS(name) declares NEXT(name), the definition that our hook overrides. It is looked up at its first use.
#define HOOKS(name) static __typeof__(name) *next_##name;
#define NEXT(name) (likely(LOAD_RELAXED(next_##name)) ? LOAD_RELAXED(next_##name) : BIND_NEXT(next_##name, #name))
#define BIND_NEXT(pointer, symbol) (__typeof__(pointer))bind_next((void **)&pointer, symbol)

// One sample in 256 KiB puts the 95th-percentile error of a 150 MB site near 8%, and costs about 1% with torch.
#define INITIAL_INTERVAL (256 * 1024)

struct thread_state {
    uint64_t countdown;       // bytes until this thread's next sample
    uint64_t small_weight;    // set while a sampled small object is on its way to malloc
    uint64_t saved_countdown; // the countdown, while every allocation must take the slow path
    uint64_t random;
    uintptr_t stack_top, stack_checked; // every page between these two is mapped; 0 until they are needed
    uint32_t tid;
    uint16_t small_size; // goes with small_weight
    uint32_t origin; // the stack that started this thread
    uint32_t attachment; // to which `origin` belongs
    bool busy;       // inside the probe
    bool in_arena;   // inside pymalloc's arena allocator
    bool makes_object; // inside Python's object allocator, while a new object may be watched
};
extern __thread struct thread_state self __attribute__((tls_model("initial-exec")));

static inline uint64_t mix(uint64_t a, uint64_t b) {
    uint64_t x = (a ^ (b * 0x9e3779b97f4a7c15ULL)) * 0xd6e8feb86659fd93ULL;
    return x ^ (x >> 32);
}

// symbols.c
struct link_map;
struct link_map own_library(void);
uintptr_t dynamic_value(const struct link_map *object, int64_t tag); // or 0
const void *dynamic_address(const struct link_map *object, int64_t tag);
bool is_loader(const struct link_map *object);
bool is_late(void); // the probe was not preloaded, but put into a process that was running
const char *next_export(uint32_t *index, uintptr_t *address); // of the probe's own, from an index of 0; NULL at the end
void *next_symbol(const char *name); // the definition that a hook overrides, or NULL
bool defined_together(const char *name, const char *other); // by the same library
void *bind_next(void **slot, const char *name);

// system.c
long system_call(long number, long a, long b, long c, long d, long e, long f); // as syscall(), which we hook
void lock_mutex(uint32_t *lock);
void unlock_mutex(uint32_t *lock);
bool readable(uintptr_t address);
uint64_t now_nanoseconds(void);
uint64_t cpu_nanoseconds(void); // of this thread
uint64_t random_below(uint64_t bound);
uint64_t parse_number(const char **text, unsigned base); // also steps over the character that ends it
char *append_number(char *text, uint64_t number);        // returns the new end
void *map_scratch(size_t bytes);                         // or NULL
void read_own_status(char *text, size_t capacity);
int64_t status_field(const char *status, const char *name); // or -1
void close_all_descriptors(void);
bool is_subreaper(void);

// session.c. Everything below it needs the lock that enter() takes, unless it says otherwise.
extern struct wm_table *table;
extern struct private_index *lookup;
enum entry { IF_OPEN, OPENING, FROM_VFORK };
bool enter(enum entry how);
void leave(void);
const char *start_late(const char *socket); // returns why it could not, or NULL; takes the lock itself
bool started(void);      // this and the next five need no lock
bool switched_off(void);
bool forked(void);       // the loader's locks may be held by a thread that exists only in the parent
int connect_to_recorder(void);
void begin_activity(enum wm_activity activity);
void end_activity(enum wm_activity activity);
struct wm_event *begin_event(enum wm_event_kind kind, uintptr_t caller);
void end_event(void);

// What only the probe needs. It follows the table in the same mapping, so it takes none of the job's heap.
#define FILTER_SIZE (1 << 20)
// Past this many samples their interval doubles. It keeps them within 1.5 MiB and the filter's false positives under 1%.
#define MAX_SAMPLES 32768
// The same for regions. That many hold 16 GiB of pymalloc's arenas; below it, all are kept.
#define MAX_REGIONS 16384
struct cached_stack {
    uint64_t key;
    uint32_t node, import;
};
struct private_index {
    uint64_t filter[FILTER_SIZE / 64]; // a bit for each cell that has samples
    uint8_t cell_samples[FILTER_SIZE];
    uint32_t block_heads[16384];
    uint32_t node_heads[8192];
    uint32_t text_heads[4096];
    struct cached_stack stack_cache[4096];
    uint32_t regions[MAX_REGIONS];
    uint32_t region_count;
    uint64_t region_interval; // 0 while every region is kept
    uint32_t removals;        // a seqlock: odd during a removal
    uint32_t free_list;
    uint32_t samples;
    uint32_t peak_request;
    int64_t live, peak;
    uint64_t pin_cost;
    uint32_t copy_round, stack_copies; // how many this round has made
    uint16_t page_allocations[32768]; // while pins are looked for, by a hash of the page
    uint16_t tensor_heads[2 * WM_TENSORS];
};

// blocks.c
extern uint64_t *filter;
extern uint32_t last_serial; // as in the header, but safe to read without the lock
void reset_filter(void);
// A bit for each KiB keeps the filter of a busy heap in the processor's cache. A sample sets a second bit of that word,
// by its place in the KiB, or else a busy neighbour would look further at each free.
static inline uint32_t filter_cell(uintptr_t address) { return ((address >> 10) + (address >> 30) * 0x9e377) % FILTER_SIZE; }
static inline uint32_t second_cell(uintptr_t address) { return filter_cell(address) / 64 * 64 + (address >> 4) % 64; }
static inline bool maybe_tracked(uintptr_t address) { // needs no lock
    uint32_t cell = filter_cell(address);
    uint64_t word = LOAD_RELAXED(filter[cell / 64]);
    return unlikely(word >> cell % 64 & 1) && (word >> second_cell(address) % 64 & 1);
}
bool surely_untracked(uintptr_t address); // nor does this
struct wm_block *add_block(enum wm_block_kind kind, uintptr_t address, uint64_t size, uint64_t weight, uint32_t stack);
struct wm_block *find_block(uintptr_t address, unsigned kinds);
void remove_block(struct wm_block *block);
bool is_live(uint32_t slot, uint32_t serial); // needs no lock, if only this thread may free the block
uint64_t weigh_at(uint64_t *countdown, uint64_t cost, uint64_t interval); // needs no lock; 0 if it is no sample
bool survives_thinning(struct wm_block *block, uint64_t interval); // or else it is removed
#define KIND(kind) (1u << (kind))
#define SAMPLES (KIND(WM_MALLOC) | KIND(WM_SMALL))
#define REGIONS (KIND(WM_MAPPED) | KIND(WM_ARENA) | KIND(WM_FILE))

// regions.c
void add_region_like(const struct wm_block *model, uintptr_t address, uint64_t size); // in kind, stack and density
bool overlaps_file(uintptr_t start, uint64_t size);
struct wm_block cut_regions(uintptr_t start, uint64_t size); // returns a removed region, or WM_UNUSED

// stacks.c
struct text_pool {
    char *text;
    size_t capacity;
    uint32_t *used, *heads;
    size_t head_count;
};
uint32_t intern_in(const struct text_pool *pool, const char *text); // 0 if the text is empty, or the pool is full
uint32_t intern_text(const char *text);
uint32_t intern_node(uint32_t parent, uint32_t file, uint32_t function, uint32_t line, uintptr_t address);
uint32_t current_stack(uintptr_t caller);
uint32_t stack_with_origin(uintptr_t caller);
void set_phase(const char *name);

// stack_copies.c
void copy_stack_of(const struct wm_block *block);

// settings.c
extern struct remedies {
    bool any, gc, trim, freeze, relief;
    uint64_t mapped_bound;
} remedies;
extern struct wm_job_control *job_control; // set if `any` is
bool read_remedies(void);

// The core's only calls into the folders above it: to fill in the table, at the start, and after a fork.
uint32_t python_stack(uint32_t root);
void python_describe(void);
uintptr_t real_malloc_address(void); // the rest need no lock
void prepare_reclaim_thread(void);
void tasks_after_fork(void), python_after_fork(void), reclaim_thread_after_fork(void), collector_after_fork(void);
