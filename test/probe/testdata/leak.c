#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void load_tile(void) {
    char *tile = malloc(1000000); // leaks
    memset(tile, 1, 1000000);
}

int main(void) {
    for (int i = 0; i < 100; i++) {
        load_tile();
        usleep(35000);
    }
}
