// Allocates enough for a table, and only then loads a library that starts threads, and runs its main.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

int main(int count, char **arguments) {
    void *volatile block = malloc(8 << 20);
    free(block);
    puts(dlopen("libpthread.so.0", RTLD_NOW | RTLD_NOLOAD) ? "libpthread is loaded" : "libpthread is absent");
    int (*run)(void) = (int (*)(void))dlsym(dlopen(arguments[1], RTLD_NOW), "main");
    return run();
}
