// Takes and frees 4 GB, and then keeps 2 GB in blocks of two sizes, which it never touches.
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(void) {
    char *volatile block = malloc(5000000);
    while (access("go", F_OK)) usleep(1000);
    for (int i = 0; i < 80000; i++) free(block = malloc(50000));
    for (int i = 0; i < 1000; i++) {
        block = malloc(1000000);
        for (int j = 0; j < 10; j++) block = malloc(100000);
    }
    printf("ready\n");
    fflush(stdout);
    while (access("done", F_OK)) usleep(1000);
}
