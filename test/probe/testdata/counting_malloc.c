// A preload of the job's own, which counts the calls for one size.
#include <stddef.h>

void *__libc_malloc(size_t size);

static int calls;

int marked_calls(void) { return calls; }

void *malloc(size_t size) {
    calls += size == 7654321;
    return __libc_malloc(size);
}
