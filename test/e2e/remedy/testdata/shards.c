// shards FILE: maps it thousands of times, reads some of those, and waits until they are shed. Prints the CPU time, in
// microseconds, that one listing of its mappings takes, and that the rest of the process took.
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { SHARDS = 16000, READ_EVERY = 160, SIZE = 256 << 10, PAGE = 4096, SHED_PAGES = (12 << 20) / PAGE };

static long microseconds(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static long resident_pages(void) {
    long pages = 0;
    FILE *statm = fopen("/proc/self/statm", "r");
    if (fscanf(statm, "%*d %ld", &pages) != 1) _exit(1);
    fclose(statm);
    return pages;
}

int main(int count, char **arguments) {
    static volatile char *shards[SHARDS];
    int file = count > 1 ? open(arguments[1], O_RDONLY) : -1;
    for (int i = 0; i < SHARDS; i++)
        if ((shards[i] = mmap(NULL, SIZE, PROT_READ, MAP_SHARED, file, 0)) == MAP_FAILED) return 1;
    long before = resident_pages();
    for (int i = 0; i < SHARDS; i += READ_EVERY)
        for (int at = 0; at < SIZE; at += PAGE) (void)shards[i][at];
    while (resident_pages() > before + SHED_PAGES) usleep(1000);
    long own = microseconds(CLOCK_THREAD_CPUTIME_ID), rest = microseconds(CLOCK_PROCESS_CPUTIME_ID) - own;
    char text[PAGE];
    for (int maps = open("/proc/self/maps", O_RDONLY); read(maps, text, sizeof text) > 0;) continue;
    printf("%ld %ld\n", microseconds(CLOCK_THREAD_CPUTIME_ID) - own, rest);
}
