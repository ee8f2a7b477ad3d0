// Keeps 40 MiB from a thread, and waits for the end of its input. For each line of that it takes 40 MiB more, slowly.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void *volatile kept;

static void *take(void *is_slow) {
    for (int i = 0; i < 40; i++) {
        kept = memset(malloc(1 << 20), 1, 1 << 20);
        if (is_slow) usleep(20000);
    }
    return NULL;
}

int main(void) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, take, NULL) != 0 || pthread_join(thread, NULL) != 0) return 1;
    printf("ready %d\n", getpid());
    fflush(stdout);
    while (getchar() == '\n') take(&thread);
    puts("finished");
    return 7;
}
