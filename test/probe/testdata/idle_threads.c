// Counts glibc's arenas after some threads that never allocate.
#include <malloc.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

static void *idle(void *argument) { return argument; }

int main(void) {
    pthread_t threads[8];
    for (int i = 0; i < 8; i++) pthread_create(&threads[i], NULL, idle, NULL);
    for (int i = 0; i < 8; i++) pthread_join(threads[i], NULL);
    static char report[1 << 16];
    FILE *stream = fmemopen(report, sizeof report, "w");
    malloc_info(0, stream);
    fclose(stream);
    int arenas = 0;
    for (char *at = report; (at = strstr(at, "<heap nr=")); at++) arenas++;
    printf("arenas %d\n", arenas);
}
