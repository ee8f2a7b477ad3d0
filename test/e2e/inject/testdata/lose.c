#include <stdlib.h>
#include <string.h>

void *volatile last;

void lose(int bytes) { last = memset(malloc(bytes), 1, bytes); }
