// Holds far more blocks than the table has samples. Some sizes come before the first thinning, and some after.
#include <stdlib.h>

static void hold(int count, size_t size) {
    static void *volatile block;
    while (count--) block = malloc(size);
}

int main(void) {
    hold(100, 10000000);
    hold(40000, 200000);
    hold(60000, 100000);
    hold(40000, 300000);
}
