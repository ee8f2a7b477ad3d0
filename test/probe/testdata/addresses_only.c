// An allocator whose large blocks are only addresses, so that a test can hold gigabytes of them.
#include <stddef.h>

void *__libc_malloc(size_t size);

void *malloc(size_t size) {
    static size_t next = (size_t)1 << 44;
    return size < 100000 ? __libc_malloc(size) : (void *)(next += size);
}
