// Slots for a type. Each works for the job's own collector, and goes wrong in any other process.
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

static pid_t job;
__attribute__((constructor)) static void start(void) { job = getpid(); }

int faults(void) { return getpid() == job ? 0 : *(volatile int *)8; }

int aborts(void) {
    if (getpid() != job) abort();
    return 0;
}

int recurses(void) {
    volatile char frame[512] = {0};
    return getpid() == job ? 0 : recurses() + frame[0];
}

int loops(void) {
    while (getpid() != job) continue;
    return 0;
}

int sleeps(void) {
    while (getpid() != job) pause();
    return 0;
}

int ignores_signals(void) {
    sigset_t all;
    sigfillset(&all);
    if (getpid() != job) sigprocmask(SIG_SETMASK, &all, NULL);
    return loops();
}

int visits_for_ever(void *object, int (*visit)(void *, void *), void *argument) {
    while (getpid() != job) visit(object, argument);
    return 0;
}
