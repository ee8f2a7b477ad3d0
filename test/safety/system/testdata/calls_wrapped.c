// Makes its first calls of two functions that the probe hooks while the loader holds an error for it.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <sched.h>
#include <stdio.h>
#include <unistd.h>

int main(void) {
    if (dlerror() || dlopen("absent.so", RTLD_NOW)) return 1;
    int truncated = ftruncate(-1, 0), unshared = unshare(0);
    printf("ftruncate %d, unshare %d, a pending error %d\n", truncated, unshared, dlerror() != NULL);
}
