#include "sizes.h"

#include "mappings.h"

#define MAX_CHUNK (1u << 30)

// A chunk with a mapping of its own ends where that does. From glibc 2.43 its size leaves out the last two words.
static size_t mmapped_size(uintptr_t pointer, size_t size) {
    if ((pointer - 2 * WORD + size) % MIN_PAGE_SIZE == 0) return size - 2 * WORD;
    return (pointer + size) % MIN_PAGE_SIZE == 0 ? size - WORD : 0;
}

// The chunk after it says whether it is in use.
size_t chunk_size(uintptr_t pointer) {
    enum { PREVIOUS_IN_USE = 1, IS_MMAPPED = 2, FLAGS = 7, MIN_CHUNK = 32 };
    uintptr_t header, next;
    if (pointer % 16 || !in_heap(pointer - WORD) || !read_word(pointer - WORD, &header)) return 0;
    size_t size = header & ~(uintptr_t)FLAGS;
    if (size < MIN_CHUNK || size > MAX_CHUNK || size % 16) return 0;
    if (header & IS_MMAPPED) return mmapped_size(pointer, size);
    if (!in_heap(pointer + size - WORD) || !read_word(pointer + size - WORD, &next)) return 0;
    return next & PREVIOUS_IN_USE && next >= 2 * WORD && next >> 40 == 0 && !(next & 8) ? size - WORD : 0;
}

// Its pool's header gives the size in two ways.
size_t small_size(uintptr_t pointer) {
    uintptr_t pool_size = (uintptr_t)python->pool, start = pointer & ~(pool_size - 1);
    py_pool pool;
    if (pointer % 16 || !in_heap(start) || !read_word(start + offsetof(py_pool, arena), (uintptr_t *)&pool.arena) ||
        !read_word(start + offsetof(py_pool, next_offset), (uintptr_t *)&pool.next_offset))
        return 0;
    size_t size = ((size_t)pool.size_class + 1) * SIZE_CLASS_STEP;
    if (size > LARGEST_SMALL || pool.last_offset != pool_size - size) return 0;
    return pointer >= start + sizeof pool && (pointer - start - sizeof pool) % size == 0 ? size : 0;
}

size_t block_size(uintptr_t pointer) {
    size_t size = small_size(pointer);
    return size ? size : chunk_size(pointer);
}
