// read_mapped FILE READERS MIB_PER_SECOND: each forked reader adds up the first word of the file's every page.
#include <fcntl.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "job.h"

#define PAGE 4096
// Slurm looks once a second, and has to see the job at its largest.
#define LINGER_SECONDS 3

static void add_up(const char *data, long size, long rate) {
    uint64_t sum = 0;
    for (long at = 0; at < size; at += PAGE) {
        sum += *(const uint64_t *)(data + at);
        if (at % MIB == 0) pace(rate);
    }
    sleep(LINGER_SECONDS);
    printf("sum %lu\n", sum);
}

int main(int count, char **arguments) {
    if (count != 4) return 2;
    signal(SIGTERM, checkpoint);
    int file = open(arguments[1], O_RDONLY);
    if (file < 0) fail(arguments[1]);
    long size = lseek(file, 0, SEEK_END);
    const char *data = mmap(NULL, size, PROT_READ, MAP_SHARED, file, 0);
    if (data == MAP_FAILED) fail("mmap");

    long readers = atol(arguments[2]), rate = atol(arguments[3]);
    if (readers == 1) {
        add_up(data, size, rate);
        return 0;
    }
    while (readers--) {
        if (fork() == 0) {
            add_up(data, size, rate);
            return 0;
        }
    }
    int failed = 0;
    for (int status; wait(&status) > 0;) failed |= status != 0;
    return failed;
}
