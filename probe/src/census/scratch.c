#include "scratch.h"

#include <sys/mman.h>

#define GRANULE (64 * 1024)

static struct array *arrays;
static uint64_t max_bytes;

void limit_scratch(uint64_t bytes) {
    release_scratch(); // a fork of the job may have come in the middle of a census
    max_bytes = bytes;
}

// The census can be killed at any instruction, and the job must then never unmap an address that is no longer ours.
void grow(struct array *array, size_t bytes) {
    size_t grown = (bytes + bytes / 16 + GRANULE) / GRANULE * GRANULE; // small steps, since mremap copies nothing
    uint64_t total = table->header.census.scratch_bytes + grown - array->bytes;
    if (total > max_bytes) end_census(WM_OUT_OF_MEMORY);
    if (!array->bytes) {
        array->next = arrays;
        PUBLISH(arrays, array);
    }
    void *before = __atomic_exchange_n(&array->items, NULL, __ATOMIC_SEQ_CST);
    void *items = before ? (void *)SYSCALL(SYS_mremap, before, array->bytes, grown, MREMAP_MAYMOVE) : map_scratch(grown);
    if (!items || items == MAP_FAILED) {
        array->items = before;
        end_census(WM_OUT_OF_MEMORY);
    }
    array->bytes = grown;
    PUBLISH(array->items, items);
    table->header.census.scratch_bytes = total;
}

void release_scratch(void) {
    while (arrays) {
        struct array released = *arrays;
        *arrays = (struct array){0};
        arrays = released.next;
        if (released.items) SYSCALL(SYS_munmap, released.items, released.bytes);
    }
}
