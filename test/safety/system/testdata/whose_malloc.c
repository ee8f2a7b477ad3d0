// Asks a preloaded allocator whether it made the blocks of each function that the probe hooks.
#define _GNU_SOURCE
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>

int mallctl(const char *name, void *old, size_t *old_size, void *new, size_t new_size) __attribute__((weak));
int MallocExtension_GetOwnership(const void *block) __attribute__((weak));

static int is_its_own(void *block) {
    unsigned arena;
    size_t size = sizeof arena;
    return mallctl ? mallctl("arenas.lookup", &arena, &size, &block, sizeof block) == 0 : MallocExtension_GetOwnership(block) == 1;
}

int main(void) {
    enum { SIZE = 1 << 20 };
    void *blocks[7] = {malloc(SIZE), calloc(1, SIZE), realloc(malloc(1), SIZE), memalign(64, SIZE), aligned_alloc(64, SIZE), valloc(SIZE)};
    if (posix_memalign(&blocks[6], 64, SIZE) != 0) return 1;
    int owned = 0;
    for (int i = 0; i < 7; i++) {
        owned += is_its_own(blocks[i]);
        free(blocks[i]);
    }
    printf("%d of 7 blocks are %s's\n", owned, mallctl ? "jemalloc" : "tcmalloc");
}
