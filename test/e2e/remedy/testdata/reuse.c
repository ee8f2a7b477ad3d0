// reuse FILE: keeps a large mapping hot, so that shedding never rests, and meanwhile puts private data where shared
// mappings have just been, in every way there is. Any lost byte ends it with an error.
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define SIZE (1L << 20)
#define WRITABLE (PROT_READ | PROT_WRITE)
#define PRIVATE (MAP_PRIVATE | MAP_ANONYMOUS)

static int file;

static void *keep_hot(void *unused) {
    long size = lseek(file, 0, SEEK_END);
    volatile char *data = mmap(NULL, size, PROT_READ, MAP_SHARED, file, 0);
    for (long at = 0;; at = (at + 4096) % size) data[at];
    return unused;
}

static char *replace(char *place, int way) {
    void *other = way >= 4 ? mmap(NULL, SIZE, WRITABLE, PRIVATE, -1, 0) : NULL;
    switch (way) {
    case 0: return munmap(place, SIZE), mmap(place, SIZE, WRITABLE, PRIVATE, -1, 0);
    case 1: return syscall(SYS_munmap, place, SIZE), mmap(place, SIZE, WRITABLE, MAP_PRIVATE, file, 0);
    case 2: return mmap(place, SIZE, WRITABLE, PRIVATE | MAP_FIXED, -1, 0);
    case 3: return (char *)syscall(SYS_mmap, place, SIZE, (long)WRITABLE, (long)(PRIVATE | MAP_FIXED), -1L, 0L);
    case 4: return mremap(other, SIZE, SIZE, MREMAP_MAYMOVE | MREMAP_FIXED, place);
    default: return (char *)syscall(SYS_mremap, other, SIZE, SIZE, (long)(MREMAP_MAYMOVE | MREMAP_FIXED), place);
    }
}

static void check(const char *data, char letter, const char *what) {
    for (long at = 0; at < SIZE; at += 4096)
        if (data[at] != letter) exit(printf("lost data in %s\n", what));
}

int main(int count, char **arguments) {
    file = open(arguments[count - 1], O_RDWR);
    char *copy = memset(mmap(NULL, SIZE, WRITABLE, MAP_PRIVATE, file, 0), 'c', SIZE);
    mprotect(copy, SIZE, PROT_READ);
    char *written = memset(mmap(NULL, SIZE, WRITABLE, MAP_SHARED, file, SIZE), 'w', SIZE);
    pthread_t thread;
    pthread_create(&thread, NULL, keep_hot, NULL);
    for (int round = 0; round < 1200; round++) {
        char *data = memset(replace(mmap(NULL, SIZE, PROT_READ, MAP_SHARED, file, 0), round % 6), 'p', SIZE);
        usleep(200);
        check(data, 'p', "a reused range");
        munmap(data, SIZE);
    }
    check(copy, 'c', "a private mapping");
    check(written, 'w', "a written shared mapping");
    puts("intact");
    return 0;
}
