// Allocates enough to be given the reclaim thread, and prints what a program might notice of it.
#define _GNU_SOURCE
#include <dirent.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static int threads(void) {
    int count = -2;
    for (DIR *tasks = opendir("/proc/self/task"); readdir(tasks);) count++;
    return count;
}

int main(void) {
    void *volatile block = malloc(8 << 20);
    printf("threads %d\n", threads());
    // Unsharing the address space does nothing, and is allowed only to a process with one thread.
    printf("unshare %d %ld\n", unshare(CLONE_VM), syscall(SYS_unshare, (long)CLONE_VM));
    sigset_t wanted;
    sigemptyset(&wanted);
    sigaddset(&wanted, SIGUSR1);
    sigprocmask(SIG_BLOCK, &wanted, NULL);
    kill(getpid(), SIGUSR1);
    printf("signal %d, threads %d\n", sigwaitinfo(&wanted, NULL) == SIGUSR1, threads());
    pthread_exit(block);
}
