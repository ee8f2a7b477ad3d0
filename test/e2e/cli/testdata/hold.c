// Take 40 MiB, hold it until stdin closes, and exit with 7.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(void) {
    const size_t size = 40 << 20;
    char *model = malloc(size);
    memset(model, 7, size);
    puts("ready");
    fflush(stdout);
    while (getchar() != EOF) {
    }
    return model[size - 1];
}
