// Follows pointers from a Python object into native memory, which is how a tensor leads to its storage and its
// autograd graph without any code that knows torch.
//
// Threads that do not need the GIL go on freeing meanwhile, so every read goes through /proc/self/mem, where a bad
// address is an error and not a crash. Only anonymous private memory is read: never a file, a device or a library's
// globals.
#include "census.h"

#include <fcntl.h>

#define PAGE 4096
// With torch loaded, 512 pages are read 145,000 times, which is half of the pause. More are kept where memory allows.
#define FEWEST_CACHED_PAGES 512
#define MOST_CACHED_PAGES 4000
#define ROOMY_SCRATCH (256 << 20)
#define WORD sizeof(uintptr_t)
// A structure is at most this large. Anything larger is data, or an array that is mostly pointers.
#define LARGEST_STRUCTURE 2048
// An object's own buffer is at most this many structures away.
#define BINDING_HOPS 3
#define LARGEST_CHUNK (1u << 30)
// A library that aligns a buffer by itself points at most this far into the block.
#define ALIGNMENT_SLACK 64

struct range {
    uintptr_t start, end;
};

struct page {
    uintptr_t address;
    uintptr_t words[PAGE / WORD];
};

static const char *parse_hex(const char *at, uintptr_t *value) {
    for (*value = 0; (*at >= '0' && *at <= '9') || (*at >= 'a' && *at <= 'f'); at++)
        *value = *value * 16 + (uintptr_t)(*at <= '9' ? *at - '0' : *at - 'a' + 10);
    return at + 1;
}

static void add_range(const char *line) {
    struct range range;
    const char *rest = parse_hex(parse_hex(line, &range.start), &range.end);
    if (strncmp(rest, "rw-p", 4) || !strstr(rest, " 00:00 0") || strstr(rest, "[stack")) return;
    if (reserve(&census.ranges, (census.ranges.count + 1) * sizeof range))
        ITEMS(struct range, census.ranges)[census.ranges.count++] = range;
}

void open_native_memory(void) {
    int maps = (int)SYSCALL(SYS_openat, AT_FDCWD, "/proc/self/maps", O_RDONLY | O_CLOEXEC);
    census.memory = (int)SYSCALL(SYS_openat, AT_FDCWD, "/proc/self/mem", O_RDONLY | O_CLOEXEC);
    census.pages.count = census.max_scratch < ROOMY_SCRATCH ? FEWEST_CACHED_PAGES : MOST_CACHED_PAGES;
    if (maps < 0 || census.memory < 0) {
        census.status = WM_PYTHON_ONLY;
    } else if (reserve(&census.pages, census.pages.count * sizeof(struct page))) {
        static char text[PAGE];
        char line[128];
        size_t used = 0;
        for (long got; (got = SYSCALL(SYS_read, maps, text, sizeof text)) > 0;)
            for (long i = 0; i < got; i++) {
                if (text[i] != '\n') {
                    if (used < sizeof line - 1) line[used++] = text[i];
                    continue;
                }
                line[used] = 0;
                add_range(line);
                used = 0;
            }
    }
    if (maps >= 0) SYSCALL(SYS_close, maps);
}

static bool in_heap(uintptr_t address) {
    const struct range *ranges = census.ranges.items;
    size_t low = 0, high = census.ranges.count;
    if (!high || address < ranges[0].start || address >= ranges[high - 1].end) return false;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (address < ranges[middle].start) high = middle;
        else if (address >= ranges[middle].end) low = middle + 1;
        else return true;
    }
    return false;
}

bool read_word(uintptr_t address, uintptr_t *word) {
    if (!census.pages.items) return false;
    uintptr_t start = address & ~(uintptr_t)(PAGE - 1);
    struct page *page = &ITEMS(struct page, census.pages)[mix(start, 0) % census.pages.count];
    if (page->address != start) {
        page->address = 0;
        if (census_failed() || SYSCALL(SYS_pread64, census.memory, page->words, PAGE, start) != PAGE) return false;
        page->address = start;
    }
    *word = page->words[address % PAGE / WORD];
    return true;
}

// The size of the glibc chunk in use that starts exactly here, or 0. The chunk after it says whether it is in use.
static size_t chunk_size(uintptr_t pointer) {
    enum { PREVIOUS_IN_USE = 1, IS_MMAPPED = 2, FLAGS = 7, SMALLEST = 32 };
    uintptr_t header, next;
    if (pointer % 16 || !in_heap(pointer - WORD) || !read_word(pointer - WORD, &header)) return 0;
    size_t size = header & ~(uintptr_t)FLAGS;
    if (size < SMALLEST || size > LARGEST_CHUNK || size % 16) return 0;
    if (header & IS_MMAPPED) return (pointer - 2 * WORD + size) % PAGE ? 0 : size - 2 * WORD;
    if (!in_heap(pointer + size - WORD) || !read_word(pointer + size - WORD, &next)) return 0;
    return next & PREVIOUS_IN_USE && next >= 2 * WORD && next >> 40 == 0 && !(next & 8) ? size - WORD : 0;
}

// The size of the pymalloc block that starts exactly here, or 0. Its pool's header gives that size in two ways.
static size_t small_size(uintptr_t pointer) {
    enum { HEADER = 48, SIZE_CLASS = 32, LAST_OFFSET = 40, CLASSES = 32 };
    uintptr_t pool_size = python_minor >= 10 ? 16384 : 4096, pool = pointer & ~(pool_size - 1), class, last;
    if (pointer % 16 || !in_heap(pool) || !read_word(pool + SIZE_CLASS, &class) || class >> 32 >= CLASSES) return 0;
    size_t size = ((class >> 32) + 1) * 16;
    if (!read_word(pool + LAST_OFFSET, &last) || last >> 32 != pool_size - size) return 0;
    return pointer >= pool + HEADER && (pointer - pool - HEADER) % size == 0 ? size : 0;
}

size_t block_size(uintptr_t pointer) {
    size_t size = small_size(pointer);
    return size ? size : chunk_size(pointer);
}

// An object of the collector's begins this far into its block.
static bool starts_tracked_object(uintptr_t pointer) {
    uint32_t near = find_vertex(pointer + 16), far = find_vertex(pointer + 32);
    return (near && VERTEX(near).role != CHUNK) || (far && VERTEX(far).role != CHUNK);
}

void follow_pointer(uintptr_t pointer, uint32_t owner, unsigned hops) {
    if (!in_heap(pointer)) return;
    uint32_t id = pointer % WORD ? NO_VERTEX : find_vertex(pointer);
    if (id) {
        // A reference that the collector cannot account for is held by native memory, so this may be it. Any other
        // pointer to an object is stale, or borrowed.
        if (VERTEX(id).role == TRACKED && VERTEX(id).external > 0 && !VERTEX(id).reach) enqueue(id, owner);
        return;
    }
    struct target *target = claim(pointer, NO_VERTEX, 0);
    bool in_arena = target && target->kind == WM_ARENA;
    // The first arenas are older than the agent, and so are not known as arenas.
    size_t size = in_arena || !target || target->kind == WM_MAPPED ? small_size(pointer) : 0;
    if (!size && !in_arena && !(target && target->kind == WM_FILE)) size = chunk_size(pointer);
    if (size && starts_tracked_object(pointer)) return;
    // Stale pointers into the middle of a block are common; a true one comes straight from its owner, as a view's.
    if (target && (hops <= 1 || target->kind == WM_MAPPED || pointer - target->start <= ALIGNMENT_SLACK))
        claim(pointer, owner, hops);
    if (!size || !(id = add_vertex(pointer, CHUNK))) return;
    VERTEX(id).external = (int32_t)size;
    VERTEX(id).hops = (uint8_t)(hops < UINT8_MAX ? hops : UINT8_MAX);
    enqueue(id, owner);
}

static bool is_mostly_pointers(uintptr_t start, uintptr_t end) {
    size_t pointers = 0, others = 0;
    for (uintptr_t at = start, word; at < end && read_word(at, &word); at += WORD) {
        if (in_heap(word)) pointers++;
        else if (word) others++;
    }
    return pointers && 7 * pointers >= others;
}

// Text and numbers fill only part of their block, and the rest holds whatever was there before.
static bool is_plain_value(uintptr_t address) {
    uintptr_t type;
    return read_word(address + WORD, &type) && (type == (uintptr_t)&PyUnicode_Type || type == (uintptr_t)&PyBytes_Type);
}

void scan_chunk(uint32_t id) {
    struct vertex chunk = VERTEX(id);
    uintptr_t end = chunk.address + (uintptr_t)chunk.external;
    // Below a library's bound objects lie its operator tables, which are most of a census's time and hold no data.
    bool is_binding = !census.in_user_code && VERTEX(chunk.parent).role == UNTRACKED;
    if ((is_binding && chunk.hops >= BINDING_HOPS) || is_plain_value(chunk.address)) return;
    for (uintptr_t part = chunk.address; part < end && !census_failed(); part += LARGEST_STRUCTURE) {
        uintptr_t part_end = part + LARGEST_STRUCTURE < end ? part + LARGEST_STRUCTURE : end;
        if (chunk.external > LARGEST_STRUCTURE && !is_mostly_pointers(part, part_end)) return;
        for (uintptr_t at = part, word; at < part_end && read_word(at, &word); at += WORD)
            follow_pointer(word, chunk.parent, chunk.hops + 1u);
    }
}

static bool is_dead_tuple(uintptr_t address) {
    uintptr_t references, type;
    return address % WORD == 0 && in_heap(address) && read_word(address, &references) && references == 0 &&
           read_word(address + WORD, &type) && type == (uintptr_t)&PyTuple_Type;
}

// The interpreter's own structures hold exit handlers, context variables and the like. Behind those lie its free
// lists, that of tuples first, whose unused entries still point at objects that have since been handed out.
void scan_interpreter_memory(uintptr_t address, size_t size, uint32_t owner) {
    size_t allocated = chunk_size(address);
    uintptr_t end = address + (allocated ? allocated : size);
    for (uintptr_t at = address, word; at < end && read_word(at, &word) && !is_dead_tuple(word); at += WORD)
        follow_pointer(word, owner, 2);
}
