// grow MIB MIB_PER_SECOND SECONDS [FILE]: takes memory from the heap, or by writing FILE, then holds it for SECONDS.
#include <fcntl.h>
#include <string.h>

#include "job.h"

int main(int count, char **arguments) {
    if (count < 4) return 2;
    signal(SIGTERM, checkpoint);
    setlinebuf(stdout);
    int file = count > 4 ? open(arguments[4], O_WRONLY | O_CREAT, 0644) : -1;
    if (count > 4 && file < 0) fail(arguments[4]);

    char *volatile block = NULL;
    for (long left = atol(arguments[1]); left > 0; left--) {
        if (file < 0 || !block) block = malloc(MIB);
        if (!block) fail("malloc");
        memset(block, 1, MIB);
        if (file >= 0 && write(file, block, MIB) != MIB) fail(arguments[4]);
        pace(atol(arguments[2]));
    }
    puts("grown");
    sleep(atol(arguments[3]));
    return 0;
}
