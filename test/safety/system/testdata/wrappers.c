// Stands before libc, as a job's own preload does: with a plain function, and with one that is chosen at run time.
int ftruncate(int file, long size) { return 11; }

static int chosen(int flags) { return 12; }
static void *choose(void) { return chosen; }
int unshare(int flags) __attribute__((ifunc("choose")));
