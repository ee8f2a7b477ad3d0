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

#include "board.h"
#include "table.h"

// Every libc has these. The old libpthread has them too, and a strong reference would make the linker ask for it.
#pragma weak __errno_location
#pragma weak nanosleep
#pragma weak pthread_self

#define EXPORT __attribute__((visibility("default")))
#define NOINLINE __attribute__((noinline))
#define SMALLEST_PAGE 4096
#define WORD sizeof(uintptr_t)
#define MILLISECOND 1000000ULL
#define SECOND (1000 * MILLISECOND)
#define likely(x) __builtin_expect(!!(x), 1)
#define unlikely(x) __builtin_expect(!!(x), 0)
#define CALLER ((uintptr_t)__builtin_return_address(0))
#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define LOAD(x) __atomic_load_n(&(x), __ATOMIC_ACQUIRE)
#define GLANCE(x) __atomic_load_n(&(x), __ATOMIC_RELAXED)
#define PUBLISH(x, value) __atomic_store_n(&(x), value, __ATOMIC_RELEASE)

#define CLOSE_RANGE 436 // from Linux 5.9
#define SYSCALL6(n, a, b, c, d, e, f, ...)                                                                             \
    system_call(n, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))
#define SYSCALL(...) SYSCALL6(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)

// HOOKS(name) declares NEXT(name), the definition that our hook hides. It is looked up at its first use.
#define HOOKS(name) static __typeof__(name) *next_##name;
#define NEXT(name)                                                                                                     \
    (likely(GLANCE(next_##name)) ? GLANCE(next_##name) : (__typeof__(next_##name))bind_next((void **)&next_##name, #name))

// One sample in 256 KiB puts the 95th-percentile error of a 150 MB site near 8%, and costs about 1% with torch.
#define FIRST_INTERVAL (256 * 1024)

struct thread_state {
    uint64_t countdown;    // bytes until this thread's next sample
    uint64_t small_weight; // set while a sampled small object is on its way to malloc
    uint64_t put_aside;    // the countdown, while every allocation must take the slow path
    uint64_t random;
    uint32_t tid;
    uint32_t origin; // the stack that started this thread
    bool busy;       // inside the probe
    bool in_arena;   // inside pymalloc's arena allocator
};
extern __thread struct thread_state self __attribute__((tls_model("initial-exec")));

static inline uint64_t mix(uint64_t a, uint64_t b) {
    uint64_t x = (a ^ (b * 0x9e3779b97f4a7c15ULL)) * 0xd6e8feb86659fd93ULL;
    return x ^ (x >> 32);
}

// symbols.c
void *next_symbol(const char *name); // NULL if nothing after the probe defines it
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
bool adopts_orphans(void);

// session.c. Everything below it needs the lock that enter() takes, unless it says otherwise.
extern struct wm_table *table;
extern struct private_index *lookup;
enum entry { IF_OPEN, OPENING, FROM_VFORK };
bool enter(enum entry how);
void leave(void);
bool started(void);      // these three need no lock
bool switched_off(void);
bool forked(void);       // the loader's locks may be held by a thread that the fork left behind
int connect_to_recorder(void); // nor do these three
void begin_activity(enum wm_activity activity);
void end_activity(enum wm_activity activity);
struct wm_event *begin_event(enum wm_event_kind kind, uintptr_t caller);
void end_event(void);

// What only the probe needs. It lies behind the table so that the job's own memory stays as it would be.
#define FILTER_SIZE (1 << 20)
// Past this many samples their interval doubles. It keeps them within 1.5 MiB and the filter's false hits near 3%.
#define MAX_SAMPLES 32768
// Likewise for regions, which are 16 GiB of pymalloc's arenas before they are sampled at all.
#define MAX_REGIONS 16384
struct frame_memo {
    uint64_t key;
    uint32_t node;
};
struct private_index {
    uint8_t filter[FILTER_SIZE];
    uint32_t block_heads[16384];
    uint32_t node_heads[8192];
    uint32_t text_heads[4096];
    struct frame_memo memo[4096];
    uint32_t regions[MAX_REGIONS];
    uint32_t region_count;
    uint64_t region_interval; // 0 while every region is kept
    uint32_t removals;        // odd during one
    uint32_t spare_blocks;
    uint32_t samples;
    uint32_t peak_request;
    int64_t live, peak;
};

// blocks.c
extern uint8_t *filter;
extern uint32_t last_serial; // as in the header, but safe to read without the lock
void reset_filter(void);
// A cell for each KiB keeps the cells of a busy heap in the processor's cache; under 1% of frees then look further.
static inline uint8_t *filter_cell(uint8_t *cells, uintptr_t address) {
    return &cells[((address >> 10) + (address >> 30) * 0x9e377) & (FILTER_SIZE - 1)];
}
static inline bool maybe_tracked(uintptr_t address) { return *filter_cell(filter, address); } // needs no lock
bool surely_untracked(uintptr_t address);                                                      // nor does this
struct wm_block *add_block(enum wm_block_kind kind, uintptr_t address, uint64_t size, uint64_t weight, uint32_t stack);
struct wm_block *find_block(uintptr_t address, unsigned kinds);
void remove_block(struct wm_block *block);
bool survives_thinning(struct wm_block *block, uint64_t interval); // or else it is removed
#define KIND(kind) (1u << (kind))
#define SAMPLES (KIND(WM_MALLOC) | KIND(WM_SMALL))
#define REGIONS (KIND(WM_MAPPED) | KIND(WM_ARENA) | KIND(WM_FILE))

// regions.c
void add_region_like(const struct wm_block *model, uintptr_t address, uint64_t size); // in kind, stack and density
struct wm_block cut_regions(uintptr_t start, uint64_t size); // returns one that was there, or one that is WM_UNUSED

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

// settings.c
extern struct remedies {
    bool any, gc, trim, freeze, relief;
    uint64_t mapped_bound;
} remedies;
extern struct wm_board *board; // set if `any` is
bool read_remedies(void);

// The core's only calls into the folders above it: to fill in the table, at the start, and after a fork.
uint32_t python_stack(uint32_t root);
void python_describe(void);
uintptr_t real_malloc_address(void); // the rest need no lock
void prepare_keeper(void);
void tasks_after_fork(void), python_after_fork(void), keeper_after_fork(void), collector_after_fork(void);
