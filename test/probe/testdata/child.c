// Allocates enough to get a table, and prints what it finds there.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(void) {
    long sum = 0;
    for (int i = 0; i < 4; i++) {
        char *block = memset(malloc(1000000), 1, 1000000);
        for (int at = 0; at < 1000000; at++) sum += block[at];
        free(block);
    }
    printf("sum %ld\n", sum);
}
