// The thread that trims the heap and drops pages of mapped files. A process that only reads a mapping never enters a
// hook, so a thread is needed. It starts only once there is memory to reclaim, so shell commands stay single-threaded.
#include "remedies.h"

#include <linux/futex.h>
#include <signal.h>

#define TRIM_POLL (20 * MILLISECOND)
#define IDLE_POLL (1000 * MILLISECOND)
#define MAX_START_SLEEPS 200
// The delay before the next trim, as a multiple of the last one's CPU time.
enum { DELAY_AFTER_GAIN = 9, DELAY_AFTER_NO_GAIN = 30, DELAY_WITHOUT_GROWTH = 200 };

static enum { ABSENT, CHANGING, RUNNING, FAILED } thread_status;
static pthread_t thread;
static long thread_id, owner;
static unsigned pauses;
static bool is_wanted, must_stop, trim_requested;
static pthread_key_t first_thread;
static int (*create_thread)(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);
static int (*trim_heap)(size_t);
static uint32_t reliefs_seen;
static uint64_t next_trim, next_without_growth; // freeing does not show in the process's size
static int64_t min_anon;

struct usage read_usage(void) {
    char status[8192];
    read_own_status(status, sizeof status);
    int64_t anonymous = status_field(status, "\nRssAnon:"), file = status_field(status, "\nRssFile:");
    if (file < 0) anonymous = file = status_field(status, "\nVmRSS:"); // before Linux 4.5
    return (struct usage){anonymous * 1024, file * 1024};
}

// Returns how long the thread may sleep.
static uint64_t trim_if_due(void) {
    uint32_t reliefs = LOAD(job_control->reliefs);
    bool is_asked = LOAD(trim_requested) || reliefs != reliefs_seen;
    if (!trim_heap || (!is_asked && !remedies.trim)) return IDLE_POLL;
    uint64_t now = now_nanoseconds();
    if (now < next_trim) return next_trim - now;
    int64_t before = read_usage().anonymous;
    if (before < min_anon) min_anon = before;
    if (!is_asked && before < min_anon + MIN_GROWTH && now < next_without_growth) return TRIM_POLL;
    reliefs_seen = reliefs;
    PUBLISH(trim_requested, false);
    uint64_t began = cpu_nanoseconds();
    begin_activity(WM_TRIMMING);
    trim_heap(0);
    end_activity(WM_TRIMMING);
    uint64_t cost = cpu_nanoseconds() - began;
    min_anon = read_usage().anonymous;
    next_trim = now_nanoseconds() + cost * (before - min_anon >= MIN_GAIN ? DELAY_AFTER_GAIN : DELAY_AFTER_NO_GAIN);
    next_without_growth = next_trim + IDLE_POLL + cost * DELAY_WITHOUT_GROWTH;
    return TRIM_POLL;
}

// With its own descriptor table, the thread neither takes a number that the job expects nor closes one of the job's.
static void unshare_descriptors(void) {
    enum { UNSHARE = 2 };
    if (SYSCALL(CLOSE_RANGE, 0, ~0U, UNSHARE) != 0 && SYSCALL(SYS_unshare, CLONE_FILES) == 0) close_all_descriptors();
}

// From Linux 6.12, a thread that asks for short slices gets the core as soon as it wakes.
static void ask_for_short_slices(void) {
    struct {
        uint32_t size, policy;
        uint64_t flags;
        uint32_t nice, priority;
        uint64_t slice, deadline, period;
    } attributes = {0};
    if (SYSCALL(SYS_sched_getattr, 0, &attributes, sizeof attributes) != 0 || attributes.policy != SCHED_OTHER) return;
    attributes.slice = MILLISECOND / 2;
    SYSCALL(SYS_sched_setattr, 0, &attributes);
}

// All processes of the job share the futex. The mask keeps most others asleep when one wakes its own thread.
static uint32_t wake_mask(void) { return 1u << (owner % 32); }
static void futex_wake(void) {
    SYSCALL(SYS_futex, &job_control->futex, FUTEX_WAKE_BITSET, INT32_MAX, 0, 0, wake_mask());
}

static void *reclaim_loop(void *) {
    enum { SET_NAME = 15 };
    self.busy = true;
    SYSCALL(SYS_prctl, SET_NAME, "whymem");
    unshare_descriptors();
    ask_for_short_slices();
    PUBLISH(thread_id, SYSCALL(SYS_gettid));
    while (!LOAD(must_stop)) {
        uint32_t futex = LOAD(job_control->futex);
        uint64_t for_trim = trim_if_due(), for_bound = enforce_mapped_bound();
        uint64_t until = now_nanoseconds() + (for_trim < for_bound ? for_trim : for_bound);
        struct timespec deadline = {(time_t)(until / 1000000000), (long)(until % 1000000000)};
        SYSCALL(SYS_futex, &job_control->futex, FUTEX_WAIT_BITSET, futex, &deadline, 0, wake_mask());
    }
    return NULL;
}

static bool change_from(unsigned state) {
    __typeof__(thread_status) expected = state;
    return __atomic_compare_exchange_n(&thread_status, &expected, CHANGING, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
}

static void short_sleep(void) { SYSCALL(SYS_nanosleep, &(struct timespec){.tv_nsec = 50000}); }

// A child of vfork or of a raw clone has its parent's variables, but not this thread.
static bool is_owner(void) { return owner && owner == SYSCALL(SYS_getpid); }

void start_reclaim_thread(void) {
    if (LOAD(thread_status) != ABSENT || !is_owner()) return;
    is_wanted = true;
    int saved = errno;
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    if (change_from(ABSENT)) {
        must_stop = false;
        thread_id = 0;
        bool is_paused = __atomic_load_n(&pauses, __ATOMIC_SEQ_CST);
        bool runs = !is_paused && create_thread(&thread, NULL, reclaim_loop, NULL) == 0;
        // A new thread may wait some ms for a core, in which a reader maps hundreds of MB. The wait is bounded, since
        // our caller may hold a lock that the thread needs to start.
        for (int sleeps = 0; runs && !LOAD(thread_id) && sleeps < MAX_START_SLEEPS; sleeps++) short_sleep();
        PUBLISH(thread_status, runs ? RUNNING : is_paused ? ABSENT : FAILED);
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    errno = saved;
}

bool pause_reclaim_thread(void) {
    if (!is_owner()) return false;
    int saved = errno;
    __atomic_add_fetch(&pauses, 1, __ATOMIC_SEQ_CST);
    while (__atomic_load_n(&thread_status, __ATOMIC_SEQ_CST) == CHANGING) short_sleep();
    if (change_from(RUNNING)) {
        PUBLISH(must_stop, true);
        pthread_detach(thread);
        // pthread_join would return while the kernel still counts the thread.
        for (; !LOAD(thread_id) || SYSCALL(SYS_tgkill, owner, thread_id, 0) == 0; short_sleep()) futex_wake();
        PUBLISH(thread_status, ABSENT);
    }
    errno = saved;
    return true;
}

void resume_reclaim_thread(void) {
    // A forked child starts with `pauses` at 0, but may inherit a pending call to this function.
    if (LOAD(pauses) && __atomic_sub_fetch(&pauses, 1, __ATOMIC_SEQ_CST) == 0 && is_wanted) start_reclaim_thread();
}

// Changing the futex word wakes a thread that is just about to sleep, too.
void wake_reclaim_thread(void) {
    __atomic_add_fetch(&job_control->futex, 1, __ATOMIC_SEQ_CST);
    futex_wake();
}

void request_trim(void) {
    PUBLISH(trim_requested, true);
    wake_reclaim_thread();
}

// After its main thread exits, a process lives until its last thread does. Our thread must not reclaim_loop it alive.
static void end_with_first_thread(void *) { pause_reclaim_thread(); }

void reclaim_thread_after_fork(void) {
    if (!owner) return;
    owner = SYSCALL(SYS_getpid);
    thread_status = ABSENT;
    pauses = 0;
    reliefs_seen = LOAD(job_control->reliefs);
    pthread_setspecific(first_thread, &first_thread);
    mapped_files_after_fork();
}

// Not in the fork handler: the allocator's own may not have run by then.
void restart_reclaim_thread_in_child(void) {
    if (is_wanted) start_reclaim_thread();
}

void prepare_reclaim_thread(void) {
    if (!remedies.trim && !remedies.relief && !remedies.mapped_bound) return;
    create_thread = next_symbol("pthread_create");
    if (!create_thread || pthread_key_create(&first_thread, end_with_first_thread) != 0) return;
    pthread_setspecific(first_thread, &first_thread);
    trim_heap = next_symbol("gnu_get_libc_version") ? next_symbol("malloc_trim") : NULL;
    reliefs_seen = LOAD(job_control->reliefs);
    owner = SYSCALL(SYS_getpid);
}
