// Jobs of fixed work that are large in one way each: load resident GIB | threads COUNT | mappings COUNT.
// Each prints the longest time that one step of its work took.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define KIB 1024UL
#define MIB (1024 * KIB)

static double longest;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void end_step(double began) {
    double took = now() - began;
    if (took > longest) longest = took;
}

static uint64_t next_random(uint64_t *state) {
    *state = *state * 6364136223846793005ULL + 1442695040888963407ULL;
    return *state >> 33;
}

static char *touched(char *memory, size_t size) {
    if (!memory || memory == MAP_FAILED) abort();
    for (size_t at = 0; at < size; at += 4 * KIB) ((volatile char *)memory)[at] = 1;
    return memory;
}

static char *map(size_t size, int sharing) {
    return touched(mmap(NULL, size, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS, -1, 0), size);
}

// Some arithmetic on a block, as a job does between two calls to its allocator.
static void work_on(char *block, size_t size) {
    uint64_t state = size;
    for (size_t at = 0; at < size; at += 8) ((volatile char *)block)[at] = (char)next_random(&state);
}

// A data set in blocks of 16 to 112 KiB, a fork that shares it, and a parent that goes on replacing blocks and mapping.
static void resident(size_t gibibytes) {
    size_t count = gibibytes * 1024 * MIB / (64 * KIB);
    char **blocks = calloc(count, sizeof *blocks);
    uint64_t state = 1;
    for (size_t i = 0; i < count; i++) {
        size_t size = 16 * KIB + next_random(&state) % (96 * KIB);
        blocks[i] = touched(malloc(size), size);
    }
    int ends[2];
    if (pipe(ends) != 0) abort();
    if (fork() == 0) {
        close(ends[1]);
        _exit((int)read(ends[0], &state, 1));
    }
    for (int step = 0; step < 40000; step++) {
        double began = now();
        size_t i = next_random(&state) % 1024;
        free(blocks[i]);
        blocks[i] = touched(malloc(16 * KIB), 16 * KIB);
        char *batch = map(256 * KIB, MAP_PRIVATE);
        for (int pass = 0; pass < 4; pass++) work_on(batch, 256 * KIB);
        munmap(batch, 256 * KIB);
        end_step(began);
    }
    close(ends[1]);
    wait(NULL);
}

static void *allocate(void *steps) {
    char *ring[256] = {0};
    uint64_t state = (uintptr_t)&ring;
    for (size_t step = 0; step < (size_t)steps; step++) {
        size_t i = step % 256, size = 16 + next_random(&state) % (2 * KIB);
        free(ring[i]);
        work_on(ring[i] = malloc(size), size);
    }
    return NULL;
}

// The threads wait for a core far longer than for anything else, so no step is timed.
static void threads(size_t count) {
    pthread_t *all = calloc(count, sizeof *all);
    for (size_t i = 0; i < count; i++) pthread_create(&all[i], NULL, allocate, (void *)(40000000 / count));
    for (size_t i = 0; i < count; i++) pthread_join(all[i], NULL);
}

// Shared mappings do not merge. Each is unmapped in two parts, as an allocator that aligns its memory does.
static void mappings(size_t count) {
    char **all = calloc(count, sizeof *all);
    uint64_t state = 1;
    for (size_t i = 0; i < count; i++) all[i] = map(8 * KIB, i % 2 ? MAP_SHARED : MAP_PRIVATE);
    for (int step = 0; step < 60000; step++) {
        double began = now();
        size_t i = next_random(&state) % count;
        munmap(all[i] + 4 * KIB, 4 * KIB);
        munmap(all[i], 4 * KIB);
        all[i] = map(8 * KIB, i % 2 ? MAP_SHARED : MAP_PRIVATE);
        for (int pass = 0; pass < 100; pass++) work_on(all[i], 8 * KIB);
        end_step(began);
    }
}

int main(int count, char **words) {
    if (count != 3) return 2;
    size_t size = strtoul(words[2], NULL, 10);
    if (!strcmp(words[1], "resident")) resident(size);
    else if (!strcmp(words[1], "threads")) threads(size);
    else mappings(size);
    printf("longest %f\n", longest);
    return 0;
}
