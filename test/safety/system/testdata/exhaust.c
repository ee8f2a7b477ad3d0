// Takes every page that the kernel will promise, then goes on allocating from the heap that it already has.
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { PAGE = 4096, HEAP = 32 << 20 };

int main(void) {
    mallopt(M_MMAP_MAX, 0);
    mallopt(M_TRIM_THRESHOLD, 2 * HEAP);
    void *volatile block = malloc(HEAP);
    free(block);
    // A memfd's pages are promised one by one, and so take what a mapping must leave in reserve.
    int rest = syscall(SYS_memfd_create, "rest", 0);
    long mapped[64][2], count = 0;
    for (long size = 1L << 30; size >= PAGE; size /= 2)
        while ((mapped[count][0] = syscall(SYS_mmap, 0, size, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) != -1 && count < 63)
            mapped[count++][1] = size;
    static char page[PAGE];
    while (write(rest, page, PAGE) == PAGE) continue;
    for (int i = 0; i < 100; i++) block = malloc(HEAP / 110);
    while (count--) munmap((void *)mapped[count][0], mapped[count][1]);
    puts("finished");
    return 7;
}
