// reader FILE PROCESSES [STRIDE]: reads a mapped file at full speed, without malloc. Each process prints its sum and its peak.
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int count, char **arguments) {
    int file = open(arguments[1], O_RDONLY);
    long size = lseek(file, 0, SEEK_END), sum = 0;
    const long *data = mmap(NULL, size, PROT_READ, MAP_SHARED, file, 0);
    if (count < 3 || data == MAP_FAILED) return 1;
    for (int rest = atoi(arguments[2]); rest > 1 && fork(); rest--) continue;
    int stride = count > 3 ? atoi(arguments[3]) : 4096;
    for (long at = 0; at < size; at += stride) sum += data[at / sizeof *data];
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    printf("%ld %ld\n", sum, usage.ru_maxrss * 1024);
    while (wait(NULL) > 0) continue;
    return 0;
}
