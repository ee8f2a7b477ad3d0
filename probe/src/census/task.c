// The process of a census. It takes no lock, never calls malloc, and runs no fork handler.
//
// The job starts it without an exit signal, so that neither `wait` nor SIGCHLD reveals it. For a snapshot it forks
// and ends at once, so the fork is reparented to whymem, the job's subreaper. The walk runs in a second thread, and the
// first one ends: /proc then shows no memory for the process, and whoever sums RSS does not count the job twice.
#include "task.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>

// A walk takes millions of steps a second. One that took none for this long waits for a lock, or loops in a library.
#define STUCK_SECONDS 3
#define GUARD_BYTES (64 * 1024)

struct progress progress;

static const struct census_task *task;
static bool is_snapshot;
static long job;

// The guard lies lowest, so that a tp_traverse that recurses without end cannot overwrite the job's memory.
static struct {
    char guard[GUARD_BYTES], walker[256 * 1024], handler[64 * 1024], starter[64 * 1024];
} *stacks;
#define TOP(stack) (stacks->stack + sizeof stacks->stack)

// libc's clone and sigaction will not do: old versions write to the caller's thread, and sanitizers hook both.
// read_word can fault only at its first instruction, where the handler makes it return false instead.
#ifdef __x86_64__
#define PROGRAM_COUNTER(context) ((context)->uc_mcontext.gregs[REG_RIP])
[[gnu::naked]] static long start_task(long, void *, void (*)(void)) {
    __asm__("mov %rdx, %r9; mov $56, %eax; syscall; test %rax, %rax; jz 1f; ret; 1: xor %ebp, %ebp; call *%r9; ud2");
}
[[gnu::naked]] static void return_from_signal(void) { __asm__("mov $15, %eax; syscall"); }
[[gnu::naked]] bool read_word(uintptr_t, uintptr_t *) { __asm__("mov (%rdi), %rax; mov %rax, (%rsi); mov $1, %eax; ret"); }
#else
#define PROGRAM_COUNTER(context) ((context)->uc_mcontext.pc)
[[gnu::naked]] static long start_task(long, void *, void (*)(void)) {
    __asm__("mov x9, x2; mov x8, #220; svc #0; cbz x0, 1f; ret; 1: mov x29, #0; blr x9; brk #0");
}
[[gnu::naked]] static void return_from_signal(void) { __asm__("mov x8, #139; svc #0"); }
[[gnu::naked]] bool read_word(uintptr_t, uintptr_t *) { __asm__("ldr x0, [x0]; str x0, [x1]; mov w0, #1; ret"); }
#endif

static bool read_nothing(void) { return false; }

[[noreturn]] static void leave_process(void) {
    for (;;) SYSCALL(SYS_exit_group, 0);
}

static void name_culprit(char *name, size_t capacity) {
    uintptr_t text, word;
    if (!progress.traversing || !read_word((uintptr_t)&progress.traversing->name, &text)) return;
    for (size_t i = 0; i < capacity - 1 && read_word((text + i) & ~(uintptr_t)7, &word); i++)
        if (!(name[i] = ((char *)&word)[(text + i) % 8])) return;
}

void end_census(enum wm_census_status status) {
    struct wm_census *result = &table->header.census;
    name_culprit(result->culprit, sizeof result->culprit);
    result->work_nanoseconds = cpu_nanoseconds();
    result->status = status;
    if (is_snapshot) PUBLISH(result->served, result->request);
    leave_process();
}

static void on_fault(int signal, siginfo_t *fault, void *interrupted) {
    ucontext_t *context = interrupted;
    if ((uintptr_t)PROGRAM_COUNTER(context) == (uintptr_t)read_word) {
        PROGRAM_COUNTER(context) = (intptr_t)read_nothing;
        return;
    }
    if (signal == SIGSEGV && fault->si_code == SEGV_MAPERR) table->header.census.fault_address = (uintptr_t)fault->si_addr;
    end_census(WM_CRASHED);
}

static void on_each_second(int, siginfo_t *, void *) {
    static uint64_t steps_before, idle_seconds;
    idle_seconds = progress.steps == steps_before ? idle_seconds + 1 : 0;
    steps_before = progress.steps;
    if (idle_seconds >= STUCK_SECONDS) end_census(WM_STUCK);
    if (cpu_nanoseconds() > task->max_work) end_census(WM_OUT_OF_TIME);
}

// All other signals stay blocked, as they were when the job's thread started this process.
static void handle(int signal, void (*handler)(int, siginfo_t *, void *)) {
    enum { HAS_RESTORER = 0x04000000 };
    struct {
        void *handler;
        uint64_t flags;
        void *restorer;
        uint64_t mask;
    } action = {handler, SA_SIGINFO | SA_ONSTACK | SA_NODEFER | SA_RESTART | HAS_RESTORER, return_from_signal, 0};
    SYSCALL(SYS_rt_sigaction, signal, &action, 0, sizeof action.mask);
    SYSCALL(SYS_rt_sigprocmask, SIG_UNBLOCK, &(uint64_t){1ULL << (signal - 1)}, 0, sizeof(uint64_t));
}

static void walk(void) {
    SYSCALL(SYS_sigaltstack, (&(stack_t){.ss_sp = stacks->handler, .ss_size = sizeof stacks->handler}), 0);
    // It must not keep a dead job's memory.
    if (!is_snapshot && (SYSCALL(SYS_prctl, PR_SET_PDEATHSIG, SIGKILL) != 0 || SYSCALL(SYS_getppid) != job)) leave_process();
    handle(SIGALRM, on_each_second);
    SYSCALL(SYS_setitimer, ITIMER_REAL, (&(struct itimerval){{.tv_sec = 1}, {.tv_sec = 1}}), 0);
    task->walk();
}

static void start_walker(void) {
    table->header.census.pid = (uint32_t)SYSCALL(SYS_getpid);
    if (start_task(CLONE_VM | CLONE_THREAD | CLONE_SIGHAND | CLONE_FILES | CLONE_FS, TOP(walker), walk) < 0)
        table->header.census.pid = 0;
    SYSCALL(SYS_exit, 0);
}

// The kernel sends SIGKILL when the other end of this connection closes, however whymem ends.
static bool die_with_recorder(void) {
    char byte;
    int socket = connect_to_recorder();
    return socket >= 0 && SYSCALL(SYS_fcntl, socket, F_SETSIG, SIGKILL) == 0 &&
           SYSCALL(SYS_fcntl, socket, F_SETOWN, SYSCALL(SYS_getpid)) == 0 &&
           SYSCALL(SYS_fcntl, socket, F_SETFL, O_ASYNC | O_NONBLOCK) == 0 && SYSCALL(SYS_read, socket, &byte, 1) < 0 &&
           errno == EAGAIN;
}

static void be_first_oom_victim(void) {
    long file = SYSCALL(SYS_openat, AT_FDCWD, "/proc/self/oom_score_adj", O_WRONLY);
    SYSCALL(SYS_write, file, "1000", 4);
    SYSCALL(SYS_close, file);
}

static void begin_snapshot(void) {
    is_snapshot = true;
    be_first_oom_victim();
    if (!die_with_recorder()) leave_process();
    task->prepare();
    start_walker();
}

// No code can block or catch this timer's signal.
static bool die_at(uint64_t deadline) {
    int timer;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
    struct itimerspec when = {.it_value = {(time_t)(deadline / SECOND), (long)(deadline % SECOND)}};
    return SYSCALL(SYS_timer_create, CLOCK_MONOTONIC, &event, &timer) == 0 &&
           SYSCALL(SYS_timer_settime, timer, TIMER_ABSTIME, &when, 0) == 0;
}

// whymem knows the process by its name. Copies of descriptors would keep the job's sockets, pipes and locks open.
static void detach_from_job(void) {
    static const int faults[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP, SIGSYS};
    SYSCALL(SYS_prctl, PR_SET_NAME, WM_CENSUS_NAME);
    close_all_descriptors();
    SYSCALL(SYS_setpgid, 0, 0);
    SYSCALL(SYS_chdir, "/");
    for (size_t i = 0; i < COUNT(faults); i++) handle(faults[i], on_fault);
}

// CLONE_VFORK holds this process, and so the job, until the snapshot's first thread has ended.
static void fork_snapshot(void) {
    detach_from_job();
    start_task(CLONE_VFORK, TOP(starter), begin_snapshot);
    leave_process();
}

static void share_memory(void) {
    detach_from_job();
    if (!die_at(task->deadline)) leave_process();
    start_walker();
}

static bool is_our_child(long pid) {
    siginfo_t info;
    return SYSCALL(SYS_waitid, P_PID, pid, &info, WEXITED | WNOHANG | WNOWAIT | __WCLONE, 0) == 0;
}

// Returns the process's status, or -1 if there was none.
static int run_process(const struct census_task *given, void (*body)(void)) {
    task = given;
    job = SYSCALL(SYS_getpid);
    progress = (struct progress){0};
    stacks = map_scratch(sizeof *stacks);
    if (!stacks) return -1;
    TOP(starter)[-1] = 0; // fault it in now: until it has its name, whymem knows the process by its zero page faults
    int status = -1;
    uint64_t all = UINT64_MAX, before;
    SYSCALL(SYS_rt_sigprocmask, SIG_SETMASK, &all, &before, sizeof all);
    long pid = SYSCALL(SYS_mprotect, stacks, GUARD_BYTES, PROT_NONE) == 0 ? start_task(CLONE_VM, TOP(starter), body) : -1;
    SYSCALL(SYS_rt_sigprocmask, SIG_SETMASK, &before, 0, sizeof all);
    // A handler of the job's may end the wait. errno does not tell, since the census's process writes to it too.
    while (pid > 0 && SYSCALL(SYS_wait4, pid, &status, __WCLONE, 0) < 0 && is_our_child(pid)) continue;
    SYSCALL(SYS_munmap, stacks, sizeof *stacks);
    return status;
}

bool run_in_snapshot(const struct census_task *given) {
    run_process(given, fork_snapshot);
    return LOAD(table->header.census.pid);
}

bool run_in_pause(const struct census_task *given) {
    int status = run_process(given, share_memory);
    return LOAD(table->header.census.pid) || (status >= 0 && WIFSIGNALED(status));
}
