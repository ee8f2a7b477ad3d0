#include <cstring>
#include <unistd.h>

extern "C" void load_tile() {
    char *tile = new char[1000000]; // leaks
    std::memset(tile, 1, 1000000);
}

int main() {
    for (int i = 0; i < 100; i++) {
        load_tile();
        usleep(35000);
    }
}
