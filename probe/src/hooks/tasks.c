// Threads and children, each with the stack that started it.
#include "hooks.h"

#include <fcntl.h>
#include <spawn.h>

HOOKS(pthread_create) HOOKS(fork) HOOKS(execv) HOOKS(execve) HOOKS(posix_spawn) HOOKS(posix_spawnp)

// Bounded, since from 3.13 os.fork() itself holds the lock that the other thread may be waiting for.
#define FORK_TIMEOUT (250 * MILLISECOND)

struct launch {
    void *(*routine)(void *);
    void *argument;
    uint32_t origin, attachment;
    bool taken;
};

// Not from malloc: a thread's first free gives it a glibc arena, 64 MiB of address space that it may never have had.
static struct launch launches[1024];
static unsigned forks_begun, fork_blockers;
static pthread_key_t exit_key;
static bool has_exit_key;

static void end_thread(void *handle) {
    if (!enter(IF_OPEN)) return;
    struct wm_block *block = find_block((uintptr_t)handle, KIND(WM_THREAD));
    if (block) remove_block(block);
    leave();
}

static void *begin_thread(void *data) {
    struct launch launch = *(struct launch *)data;
    PUBLISH(((struct launch *)data)->taken, false);
    self.origin = launch.origin;
    self.attachment = launch.attachment;
    self.stack_top = (uintptr_t)__builtin_frame_address(0);
    void *handle = (void *)pthread_self();
    if (pthread_setspecific(exit_key, handle) == 0 && enter(IF_OPEN)) {
        add_block(WM_THREAD, (uintptr_t)handle, 0, 0, self.origin);
        leave();
    }
    return launch.routine(launch.argument);
}

static struct launch *take_launch(void) {
    for (size_t i = 0; i < COUNT(launches); i++)
        if (!__atomic_exchange_n(&launches[i].taken, true, __ATOMIC_ACQUIRE)) return &launches[i];
    return NULL;
}

EXPORT int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*routine)(void *),
                          void *argument) {
    if (!NEXT(pthread_create)) return EAGAIN; // before glibc 2.34, a program that only tests whether it has libpthread
    if (!has_exit_key || !enter(OPENING)) return NEXT(pthread_create)(thread, attributes, routine, argument);
    uint32_t origin = current_stack(CALLER);
    leave();
    struct launch *launch = take_launch();
    if (!launch) return NEXT(pthread_create)(thread, attributes, routine, argument);
    *launch = (struct launch){routine, argument, origin, self.attachment, true};
    int failure = NEXT(pthread_create)(thread, attributes, begin_thread, launch);
    if (failure) PUBLISH(launch->taken, false);
    return failure;
}

// statm begins with the size, the resident pages, and those of them that belong to files.
static uint64_t anonymous_pages(void) {
    char text[96] = {0};
    int file = (int)SYSCALL(SYS_openat, AT_FDCWD, "/proc/self/statm", O_RDONLY | O_CLOEXEC);
    if (file < 0) return 0;
    SYSCALL(SYS_read, file, text, sizeof text - 1);
    SYSCALL(SYS_close, file);
    uint64_t pages[3] = {0};
    const char *at = text;
    for (size_t i = 0; i < COUNT(pages) && *at; i++, at++)
        for (; *at >= '0' && *at <= '9'; at++) pages[i] = pages[i] * 10 + (uint64_t)(*at - '0');
    return pages[1] - pages[2];
}

static void note_child(enum entry how, enum wm_event_kind kind, long pid, uintptr_t caller) {
    if (!enter(how)) return;
    if (is_subreaper()) table->header.flags |= WM_ADOPTS_ORPHANS;
    struct wm_event *event = begin_event(kind, caller);
    event->id = (uint64_t)pid;
    event->amount = kind == WM_FORKED ? anonymous_pages() : 0;
    end_event();
    leave();
}

static enum entry for_children(void) { return python_present() ? OPENING : IF_OPEN; }

void unblock_fork(void) { __atomic_sub_fetch(&fork_blockers, 1, __ATOMIC_SEQ_CST); }

bool block_fork(void) {
    __atomic_add_fetch(&fork_blockers, 1, __ATOMIC_SEQ_CST);
    if (!__atomic_load_n(&forks_begun, __ATOMIC_SEQ_CST)) return true;
    unblock_fork();
    return false;
}

void tasks_after_fork(void) { forks_begun = fork_blockers = 0; }

static void begin_fork(void) {
    int saved = errno;
    __atomic_add_fetch(&forks_begun, 1, __ATOMIC_SEQ_CST);
    uint64_t deadline = now_nanoseconds() + FORK_TIMEOUT;
    while (__atomic_load_n(&fork_blockers, __ATOMIC_SEQ_CST) && now_nanoseconds() < deadline)
        SYSCALL(SYS_nanosleep, &(struct timespec){.tv_nsec = 100000});
    errno = saved;
}

static int resume_after_fork(void *) {
    resume_reclaim_thread();
    return 0;
}

EXPORT pid_t fork(void) {
    // os.fork() counts the threads just after the fork, so the reclaim thread stays paused until the next bytecode.
    bool paused = remedies.any && python_warns_of_threads() && pause_reclaim_thread();
    begin_fork();
    pid_t pid = NEXT(fork)();
    if (pid == 0) restart_reclaim_thread_in_child();
    else if (paused && !python_call_soon(resume_after_fork)) resume_reclaim_thread();
    if (pid != 0) __atomic_sub_fetch(&forks_begun, 1, __ATOMIC_SEQ_CST);
    if (pid > 0) note_child(for_children(), WM_FORKED, pid, CALLER);
    return pid;
}

// vfork cannot be wrapped in C, and Python's subprocess uses it. Its child runs on its parent's thread until it
// execs, so that is the moment to read the stack.
static void note_exec(uintptr_t caller) {
    if (python_present()) note_child(FROM_VFORK, WM_SPAWNED, SYSCALL(SYS_getpid), caller);
}

EXPORT int execv(const char *path, char *const arguments[]) {
    note_exec(CALLER);
    return NEXT(execv)(path, arguments);
}

EXPORT int execve(const char *path, char *const arguments[], char *const environment[]) {
    note_exec(CALLER);
    return NEXT(execve)(path, arguments, environment);
}

#define SPAWN_HOOK(name)                                                                                               \
    EXPORT int name(pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions,                           \
                    const posix_spawnattr_t *attributes, char *const arguments[], char *const environment[]) {         \
        pid_t child;                                                                                                   \
        int failure = NEXT(name)(&child, path, actions, attributes, arguments, environment);                           \
        if (failure) return failure;                                                                                   \
        if (pid) *pid = child;                                                                                         \
        note_child(for_children(), WM_SPAWNED, child, CALLER);                                                         \
        return 0;                                                                                                      \
    }
SPAWN_HOOK(posix_spawn)
SPAWN_HOOK(posix_spawnp)

__attribute__((constructor)) static void start(void) { has_exit_key = pthread_key_create(&exit_key, end_thread) == 0; }
