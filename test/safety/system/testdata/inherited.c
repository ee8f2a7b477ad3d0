// Prints what a process inherits, after it has allocated enough for the probe to make a table.
#define _GNU_SOURCE
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

int main(void) {
    void *volatile block = malloc(8 << 20);
    free(block);
    sigset_t blocked;
    sigprocmask(SIG_BLOCK, NULL, &blocked);
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action;
        if (sigaction(number, NULL, &action) != 0) continue;
        if (action.sa_handler != SIG_DFL) printf("%s %d\n", action.sa_handler == SIG_IGN ? "ignores" : "handles", number);
        if (sigismember(&blocked, number)) printf("blocks %d\n", number);
    }
    struct rlimit limit;
    for (int kind = 0; kind < RLIM_NLIMITS && getrlimit(kind, &limit) == 0; kind++)
        printf("limit %d: %ld of %ld\n", kind, (long)limit.rlim_cur, (long)limit.rlim_max);
    for (int file = 0; file < 1024; file++)
        if (fcntl(file, F_GETFD) >= 0)
            printf("descriptor %d: %x %x\n", file, fcntl(file, F_GETFD), fcntl(file, F_GETFL));
    int is_reaper, at_parents_death;
    prctl(PR_GET_CHILD_SUBREAPER, &is_reaper);
    prctl(PR_GET_PDEATHSIG, &at_parents_death);
    printf("timer slack %d\n", prctl(PR_GET_TIMERSLACK));
    printf("umask %03o, nice %d, personality %x\n", umask(0), nice(0), personality(0xffffffff));
    printf("reaper %d, signal at the parent's death %d, dumpable %d, no new privileges %d\n", is_reaper, at_parents_death,
           prctl(PR_GET_DUMPABLE), prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0));
}
