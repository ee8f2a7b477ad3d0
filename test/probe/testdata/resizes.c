// Grows blocks in small steps, and fails to grow one. Prints the address and size of the large ones.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static char *grow(size_t size, size_t step) {
    char *block = NULL;
    for (size_t now = step; now <= size; now += step) block = realloc(block, now);
    return block;
}

int main(void) {
    char *volatile kept = malloc(5000000);
    if (realloc(kept, PTRDIFF_MAX / 2)) return 1;
    printf("refused %ju\n", (uintmax_t)(uintptr_t)kept);
    printf("grown %ju\n", (uintmax_t)(uintptr_t)grow(20000000, 20));
    for (int i = 0; i < 2000; i++) kept = grow(50000, 50);
    printf("ready\n");
    fflush(stdout);
    while (access("done", F_OK)) usleep(1000);
}
