// What the jobs share: they work a MiB at a time, no faster than they are told.
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define MIB (1L << 20)

// A job that was kept waiting does not catch up, so a busy machine only ever makes it slower.
static void pace(long mib_per_second) { usleep(1000000 / mib_per_second); }

static void fail(const char *what) {
    perror(what);
    exit(2);
}
