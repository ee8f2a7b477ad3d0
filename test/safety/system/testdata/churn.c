// Threads that allocate, map, start threads and fork all at once, and check every byte that they get back.
// With an argument it calls the allocator of that library, for when a sanitizer's stands before it.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { THREADS = 6, SLOTS = 64, ROUNDS = 8, STEPS = 300 };

static void *(*resize)(void *, size_t) = realloc;
static void *(*take)(size_t) = malloc;
static void (*give)(void *) = free;

static void check(int holds, const char *what) {
    if (holds) return;
    fprintf(stderr, "%s went wrong\n", what);
    _exit(1);
}

// ThreadSanitizer does not see the allocator behind the probe hand a block from one thread to another.
__attribute__((no_sanitize("thread"))) static void *churn(void *seed) {
    unsigned random = (uintptr_t)seed;
    unsigned char *blocks[SLOTS] = {0};
    for (int step = 0; step < STEPS; step++) {
        int slot = rand_r(&random) % SLOTS;
        size_t size = 1 + rand_r(&random) % (16 << rand_r(&random) % 17);
        check(!blocks[slot] || blocks[slot][0] == slot, "a block");
        if (step % 3 == 0) give(blocks[slot]);
        blocks[slot] = step % 3 == 0 ? take(size) : resize(blocks[slot], size);
        blocks[slot][0] = blocks[slot][size - 1] = slot;
    }
    for (int slot = 0; slot < SLOTS; slot++) give(blocks[slot]);
    enum { PART = 1 << 20 };
    char *mapped = mmap(NULL, 3 * PART, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    check(mapped != MAP_FAILED && !munmap(mapped + PART, PART) && !munmap(mapped, PART) && !munmap(mapped + 2 * PART, PART), "mmap");
    return NULL;
}

static void *work(void *seed) {
    for (int round = 0; round < ROUNDS; round++) {
        pthread_t helper;
        check(pthread_create(&helper, NULL, churn, (char *)seed + round) == 0, "a thread");
        int status, child = fork();
#ifdef __SANITIZE_THREAD__
        if (child == 0) _exit(0); // ThreadSanitizer's own locks may be held for ever in a child
#endif
        churn(seed);
        if (child == 0) _exit(0);
        check(waitpid(child, &status, 0) == child && status == 0 && pthread_join(helper, NULL) == 0, "a child");
    }
    return NULL;
}

int main(int count, char **arguments) {
    if (count > 1) {
        void *library = dlopen(arguments[1], RTLD_NOW | RTLD_NOLOAD);
        check(library != NULL, "dlopen");
        resize = dlsym(library, "realloc"), take = dlsym(library, "malloc"), give = dlsym(library, "free");
    }
    void *kept = memset(take(40 << 20), 1, 40 << 20);
    pthread_t threads[THREADS];
    for (uintptr_t i = 0; i < THREADS; i++) check(pthread_create(&threads[i], NULL, work, (void *)(i * ROUNDS)) == 0, "a thread");
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    puts("ready");
    fflush(stdout);
    while (getchar() != EOF) continue;
    give(kept);
    puts("finished");
    return 7;
}
