// What the jobs share: they work a MiB at a time, no faster than they are told, and take SIGTERM for a checkpoint.
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define MIB (1L << 20)

// A job that was kept waiting does not catch up, so a busy machine only ever makes it slower.
static void pace(long mib_per_second) { usleep(1000000 / mib_per_second); }

static void checkpoint(int signal) {
    (void)signal;
    static const char said[] = "checkpoint\n";
    _exit(write(STDOUT_FILENO, said, sizeof said - 1) < 0);
}

static void fail(const char *what) {
    perror(what);
    exit(2);
}
