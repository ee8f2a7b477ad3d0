// Bounds the job's resident pages of mapped data files, by MADV_DONTNEED.
//
// On a shared mapping that loses nothing, whatever its protection: the pages, dirty or not, stay in the page cache.
// The kernel refuses it for locked pages. On a private mapping it would destroy data, so we drop a range only if
// the mmap hook saw it made, nothing has unmapped it since, and the kernel lists it as shared at that moment.
// Whatever unmaps or replaces memory first takes the lock that drop_pages() holds.
#include "remedies.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>

// Smaller mappings are libc's caches and databases' lock files.
#define MIN_DATA_BYTES (256 * 1024)
// About the fastest that page faults map cached pages in. It sets how long the thread may sleep between checks.
#define BYTES_PER_NANOSECOND 32
#define MIN_SLEEP (MILLISECOND / 2)
#define MAX_SLEEP (100 * MILLISECOND)
#define SLOT_LEASE (5 * MAX_SLEEP)
#define FUSE_MAGIC 0x65735546

// Sorted, with no overlap. A data set can have thousands of shards.
static struct range {
    uintptr_t start, end;
} ranges[16384];
static size_t range_count;
static int64_t mapped_bytes;
static uint32_t lock;
static __thread bool holds_lock __attribute__((tls_model("initial-exec")));
static long owner;

static struct wm_slot *own_slot;
static uint64_t slot_renewed;
static int64_t baseline; // the file pages that drop_pages() leaves: libraries, mostly

// A signal handler may unmap while its thread has the lock, and nobody unlocks the copy in a raw clone's child.
static bool take_lock(void) {
    if (holds_lock || SYSCALL(SYS_getpid) != owner) return false;
    holds_lock = true;
    lock_mutex(&lock);
    return true;
}

static void release_lock(void) {
    unlock_mutex(&lock);
    holds_lock = false;
}

static struct range *first_ending_after(uintptr_t address) {
    size_t low = 0;
    for (size_t high = range_count; low < high;) {
        size_t middle = (low + high) / 2;
        if (ranges[middle].end > address) high = middle;
        else low = middle + 1;
    }
    return ranges + low;
}

static void add_range(uintptr_t start, uintptr_t end) {
    if (start >= end || range_count == COUNT(ranges)) return;
    struct range *place = first_ending_after(start);
    memmove(place + 1, place, (size_t)(ranges + range_count - place) * sizeof *place);
    *place = (struct range){start, end};
    PUBLISH(range_count, range_count + 1);
    mapped_bytes += (int64_t)(end - start);
}

static uintptr_t end_of(void *address, size_t size) {
    uintptr_t page = (uintptr_t)getpagesize();
    return ((uintptr_t)address + size + page - 1) & ~(page - 1);
}

bool remove_reclaimable(void *address, size_t size) {
    if (likely(!LOAD(range_count)) || !take_lock()) return false;
    uintptr_t start = (uintptr_t)address, end = end_of(address, size);
    struct range *first = first_ending_after(start), *beyond = first;
    for (; beyond < ranges + range_count && beyond->start < end; beyond++)
        mapped_bytes -= (int64_t)(beyond->end - beyond->start);
    bool found = beyond > first;
    if (found) {
        struct range whole = {first->start, beyond[-1].end};
        memmove(first, beyond, (size_t)(ranges + range_count - beyond) * sizeof *first);
        PUBLISH(range_count, range_count - (size_t)(beyond - first));
        add_range(whole.start, start);
        add_range(end, whole.end);
    }
    release_lock();
    return found;
}

static uint64_t current_bound(void) {
    uint64_t asked = LOAD(job_control->mapped_bound);
    return asked && (!remedies.mapped_bound || asked < remedies.mapped_bound) ? asked : remedies.mapped_bound;
}

void add_reclaimable(void *address, size_t size) {
    int saved = errno;
    remove_reclaimable(address, size);
    if (!owner) owner = SYSCALL(SYS_getpid);
    if (!take_lock()) return;
    bool is_first = !range_count;
    add_range((uintptr_t)address, end_of(address, size));
    release_lock();
    // With a huge page at each fault, a reader would pass the bound before the reclaim thread's next check.
    if (current_bound() && size > current_bound()) SYSCALL(SYS_madvise, address, size, MADV_NOHUGEPAGE);
    start_reclaim_thread();
    if (is_first) wake_reclaim_thread();
    errno = saved;
}

// Pages of tmpfs and hugetlbfs are memory whether mapped or not. File systems without blocks are drivers' and the
// kernel's own, or FUSE.
static bool is_data_file(int file) {
    struct stat status;
    struct statfs system;
    return SYSCALL(SYS_fstat, file, &status) == 0 && S_ISREG(status.st_mode) &&
           SYSCALL(SYS_fstatfs, file, &system) == 0 && system.f_type != TMPFS_MAGIC &&
           system.f_type != HUGETLBFS_MAGIC && (system.f_blocks || system.f_type == FUSE_MAGIC);
}

void note_mapping(void *address, size_t size, int protection, int flags, int file) {
    if (likely(!remedies.mapped_bound && !remedies.relief) || address == MAP_FAILED) return;
    int saved = errno;
    if ((flags & MAP_SHARED) && !(flags & (MAP_ANONYMOUS | MAP_LOCKED | MAP_HUGETLB)) && !(protection & PROT_EXEC) &&
        size >= MIN_DATA_BYTES && is_data_file(file))
        add_reclaimable(address, size);
    else if (!(flags & MAP_ANONYMOUS)) remove_reclaimable(address, size); // in case we missed a munmap here
    errno = saved;
}

// A line of /proc/self/maps begins "start-end rwxs".
static void drop_pages_of_line(const char *line) {
    uintptr_t start = parse_number(&line, 16), end = parse_number(&line, 16);
    if (line[3] != 's' || strstr(line, " /dev/")) return;
    for (struct range *range = first_ending_after(start); range < ranges + range_count && range->start < end; range++) {
        uintptr_t from = range->start > start ? range->start : start, to = range->end < end ? range->end : end;
        if (from < to) SYSCALL(SYS_madvise, from, to - from, MADV_DONTNEED);
    }
}

static void drop_pages(void) {
    if (!take_lock()) return;
    long maps = SYSCALL(SYS_openat, AT_FDCWD, "/proc/self/maps", O_RDONLY | O_CLOEXEC);
    char text[4096], line[128];
    size_t used = 0;
    for (long length; maps >= 0 && (length = SYSCALL(SYS_read, maps, text, sizeof text)) > 0;) {
        for (const char *at = text; at < text + length; at++) {
            if (used < sizeof line - 1) line[used++] = *at;
            if (*at != '\n') continue;
            line[used] = 0;
            drop_pages_of_line(line);
            used = 0;
        }
    }
    if (maps >= 0) SYSCALL(SYS_close, maps);
    release_lock();
}

static bool renew(struct wm_slot *wanted, uint64_t last, uint64_t now) {
    if (!__atomic_compare_exchange_n(&wanted->renewed, &last, now, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST))
        return false;
    own_slot = wanted;
    slot_renewed = now;
    return true;
}

static void take_slot(uint64_t now) {
    if (own_slot && renew(own_slot, slot_renewed, now)) return;
    own_slot = NULL;
    for (uint32_t i = 0; i < WM_SLOTS && !own_slot; i++) {
        uint64_t last = LOAD(job_control->slots[i].renewed);
        if (last + SLOT_LEASE < now) renew(&job_control->slots[i], last, now);
        if (i >= LOAD(job_control->slots_used)) __atomic_add_fetch(&job_control->slots_used, 1, __ATOMIC_SEQ_CST);
    }
}

// Counting each range's pages would cost as much as dropping them, so use the rise in RssFile since the last drop.
// If a library caused that rise, one needless drop corrects the estimate.
static int64_t held_bytes(void) {
    int64_t file = read_usage().file, max = LOAD(mapped_bytes);
    if (file < baseline) baseline = file;
    return file - baseline < max ? file - baseline : max;
}

uint64_t enforce_mapped_bound(void) {
    int64_t bound = (int64_t)current_bound();
    if (!bound || !LOAD(range_count)) return UINT64_MAX;
    uint64_t now = now_nanoseconds();
    take_slot(now);
    int64_t own = held_bytes(), total = own, processes = 1;
    for (struct wm_slot *other = job_control->slots; other < job_control->slots + WM_SLOTS; other++) {
        if (other - job_control->slots >= LOAD(job_control->slots_used)) break;
        if (other == own_slot || LOAD(other->renewed) + SLOT_LEASE < now) continue;
        total += (int64_t)LOAD(other->bytes);
        processes++;
    }
    // Start at two thirds of the bound, since the job keeps reading. Only processes at or above the mean drop pages.
    if (total > bound / 3 * 2 && own >= total / processes && own >= MIN_DATA_BYTES) {
        drop_pages();
        // What is left may be pages that the job read meanwhile, so raise the baseline only in small steps.
        baseline += bound / 16;
        total -= own;
        own = held_bytes();
        total += own;
    }
    if (own_slot) PUBLISH(own_slot->bytes, (uint64_t)own);
    uint64_t sleep = total < bound ? (uint64_t)(bound - total) / BYTES_PER_NANOSECOND : 0;
    return sleep < MIN_SLEEP ? MIN_SLEEP : sleep > MAX_SLEEP ? MAX_SLEEP : sleep;
}

// Ranges that another thread was just moving are at worst listed twice, lost or stale, which drop_pages() tolerates.
void mapped_files_after_fork(void) {
    lock = 0;
    owner = SYSCALL(SYS_getpid);
    own_slot = NULL;
    baseline = 0;
}
