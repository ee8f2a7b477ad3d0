// The census's own memory, which comes from mmap so that the job's heap stays as it was.
#pragma once

#include "task.h"

// `items` moves as the array grows.
struct array {
    void *items;
    size_t count, bytes;
    struct array *next;
};
#define ITEMS(type, array) ((type *)(array).items)
#define APPEND(type, array) (reserve(&(array), ((array).count + 1) * sizeof(type)), &ITEMS(type, array)[(array).count++])

void limit_scratch(uint64_t bytes);
void grow(struct array *array, size_t bytes); // ends the census if that would pass the limit
void release_scratch(void);                   // for the job's thread, after a census that shared its memory

static inline void reserve(struct array *array, size_t bytes) {
    if (unlikely(bytes > array->bytes)) grow(array, bytes);
}
