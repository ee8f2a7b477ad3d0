// many_regions cut: maps regions and cuts them at random, and prints how many bytes it has left.
// many_regions overflow: holds far more regions than the table keeps, then cuts some and moves others.
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static size_t page;

static char *map(size_t pages) {
    char *start = mmap(NULL, pages * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED) abort();
    return start;
}

static void cut(void) {
    enum { REGIONS = 2000, PAGES = 8 };
    static char *pages[REGIONS * PAGES];
    map(1024); // large enough to open the table
    for (size_t i = 0; i < REGIONS * PAGES; i++) pages[i] = i % PAGES ? pages[i - 1] + page : map(PAGES);
    size_t left = 1024 + REGIONS * PAGES;
    // Neighbours touch, so a cut may take the end of one region, all of the next, and holes that are there already.
    for (int step = 0; step < 1000; step++) {
        char *start = pages[rand() % (REGIONS * PAGES)], *end = start;
        for (int length = rand() % (3 * PAGES); length > 0; length--, end += page) {
            size_t i = 0;
            while (i < REGIONS * PAGES && pages[i] != end) i++;
            if (i == REGIONS * PAGES) break;
            unsigned char resident;
            left -= mincore(end, page, &resident) == 0;
        }
        munmap(start, (size_t)(end - start));
    }
    printf("left %zu\n", left * page);
}

static void overflow(void) {
    enum { REGIONS = 60000 };
    static char *regions[REGIONS];
    map(1 << 16);
    for (size_t i = 0; i < REGIONS; i++) regions[i] = map(4);
    for (size_t i = 0; i < REGIONS / 3; i++) munmap(regions[i], page);
    for (size_t i = REGIONS / 3; i < REGIONS / 2; i++) mremap(regions[i], 4 * page, 2 * page, 0);
    printf("left %zu\n", (REGIONS * 4 - REGIONS / 3 - (REGIONS / 2 - REGIONS / 3) * 2 + (1 << 16)) * page);
}

int main(int count, char **words) {
    if (count != 2) return 2;
    page = (size_t)getpagesize();
    if (strcmp(words[1], "cut")) overflow();
    else cut();
}
