// Leaks 200 MiB in four seconds.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void *remember(size_t size) { return memset(malloc(size), 1, size); }

int main(void) {
    for (int i = 0; i < 200; i++) {
        remember(1 << 20);
        usleep(20000);
    }
    puts("grown");
}
