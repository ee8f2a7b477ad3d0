#include "mappings.h"

#include <fcntl.h>

struct mapping {
    uintptr_t start, end;
    uint64_t inode;
    bool is_heap, is_shared, is_code;
};

static struct array mappings, heaps;

// "START-END rw-p OFFSET MAJOR:MINOR INODE PATH"
static void add_mapping(const char *line) {
    struct mapping *mapping = APPEND(struct mapping, mappings);
    mapping->start = parse_number(&line, 16);
    mapping->end = parse_number(&line, 16);
    const char *access = line;
    line += sizeof "rw-p";
    for (int field = 0; field < 3; field++) parse_number(&line, 16);
    mapping->inode = parse_number(&line, 10);
    mapping->is_code = access[2] == 'x';
    mapping->is_shared = access[3] == 's';
    mapping->is_heap = !strncmp(access, "rw-p", 4) && !mapping->inode && !strstr(line, "[stack");
    if (mapping->is_heap) *APPEND(struct mapping, heaps) = *mapping;
}

// /proc/self/maps is empty once the first thread has ended.
void read_mappings(void) {
    char path[64] = "/proc/self/task/", text[4096], line[128];
    memcpy(append_number(path, (uint64_t)SYSCALL(SYS_gettid)), "/maps", sizeof "/maps");
    long file = SYSCALL(SYS_openat, AT_FDCWD, path, O_RDONLY);
    size_t used = 0;
    for (long got; (got = SYSCALL(SYS_read, file, text, sizeof text)) > 0; progress.steps++)
        for (long i = 0; i < got; i++) {
            if (text[i] == '\n') {
                line[used] = 0;
                add_mapping(line);
                used = 0;
            } else if (used < sizeof line - 1) {
                line[used++] = text[i];
            }
        }
    SYSCALL(SYS_close, file);
}

bool has_mappings(void) { return mappings.count; }

// A library's mappings lie together, with at most its zeroed data or a gap between them.
static bool is_library(size_t at) {
    enum { MAX_SEGMENTS = 8 };
    const struct mapping *all = mappings.items;
    for (size_t i = at < MAX_SEGMENTS ? 0 : at - MAX_SEGMENTS; i < mappings.count && i <= at + MAX_SEGMENTS; i++)
        if (all[i].is_code && all[i].inode == all[at].inode) return true;
    return false;
}

// A mapping keeps its file open, with any flock on it, and a shared mapping is the job's own memory, not a copy.
void unmap_files_and_shared_memory(void) {
    for (size_t i = 0; i < mappings.count; i++) {
        const struct mapping *mapping = &ITEMS(struct mapping, mappings)[i];
        bool is_table = mapping->start <= (uintptr_t)table && (uintptr_t)table < mapping->end;
        if (!is_table && (mapping->is_shared || (mapping->inode && !is_library(i))))
            SYSCALL(SYS_munmap, mapping->start, mapping->end - mapping->start);
    }
}

static const struct mapping *find(const struct array *among, uintptr_t address) {
    const struct mapping *all = among->items;
    size_t low = 0, high = among->count;
    if (!high || address < all[0].start || address >= all[high - 1].end) return NULL;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (address < all[middle].start) high = middle;
        else if (address >= all[middle].end) low = middle + 1;
        else return &all[middle];
    }
    return NULL;
}

bool in_heap(uintptr_t address) { return find(&heaps, address); }

uintptr_t heap_word(uintptr_t address) {
    uintptr_t word;
    return address % WORD == 0 && in_heap(address) && read_word(address, &word) ? word : 0;
}

uintptr_t library_word(uintptr_t address) {
    const struct mapping *mapping = find(&mappings, address);
    bool is_in_library = mapping && mapping->inode && !mapping->is_shared && is_library((size_t)(mapping - ITEMS(struct mapping, mappings)));
    uintptr_t word;
    return address % WORD == 0 && is_in_library && read_word(address, &word) ? word : 0;
}

uintptr_t end_of_mapping(uintptr_t address) {
    const struct mapping *mapping = find(&mappings, address);
    return mapping ? mapping->end : 0;
}
