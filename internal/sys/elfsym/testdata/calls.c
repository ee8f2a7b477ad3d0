// Print the offset in this file that each call returns to, as the probe and /proc/PID/maps would give it.
#include <stdint.h>
#include <stdio.h>

__attribute__((noinline)) static void report(void) {
    unsigned long address = (uintptr_t)__builtin_return_address(0), start, end, offset;
    FILE *maps = fopen("/proc/self/maps", "r");
    while (fscanf(maps, "%lx-%lx %*s %lx%*[^\n]", &start, &end, &offset) == 3) {
        if (address >= start && address < end) printf("%lu\n", address - start + offset);
    }
    fclose(maps);
}

static void grow(void) {
    report(); // from grow
}

// The name that C++ gives to cache::Pool<int>::reserve(unsigned long), so that the test needs no C++ compiler.
void reserve(void) __asm__("_ZN5cache4PoolIiE7reserveEm");
void reserve(void) {
    report(); // from reserve
}

int main(void) {
    grow();
    reserve();
    return 0;
}
