// mmap, munmap and mremap. glibc's malloc and the loader call the kernel directly, so their mappings are not seen here.
#include "hooks.h"

#include <stdarg.h>
#include <sys/mman.h>
#include <sys/stat.h>

// A smaller mapping does not create a table by itself: every dynamic program maps its locale.
#define LARGE_MAPPING (1 << 20)

HOOKS(mmap) HOOKS(munmap) HOOKS(mremap)

static uint64_t whole_pages(uint64_t size) {
    uint64_t page = (uint64_t)getpagesize();
    return (size + page - 1) & ~(page - 1);
}

static void remember(struct wm_block model, void *address, size_t size, uintptr_t caller) {
    if (address == MAP_FAILED || !enter(size >= LARGE_MAPPING ? OPENING : IF_OPEN)) return;
    model.stack = current_stack(caller);
    add_region_like(&model, (uintptr_t)address, whole_pages(size));
    leave();
    python_poll(false);
}

static struct wm_block forget(void *address, size_t size) {
    if (!enter(IF_OPEN)) return (struct wm_block){.kind = WM_UNUSED};
    struct wm_block was = cut_regions((uintptr_t)address, whole_pages(size));
    leave();
    return was;
}

static bool replaces_file(void *address, size_t size) {
    if (!enter(IF_OPEN)) return false;
    bool does = overlaps_file((uintptr_t)address, size);
    leave();
    return does;
}

// A driver maps its device many times as it creates a context, on the thread that asked for one.
static void note_device(int file) {
    struct stat status;
    if (!python_present() || !enter(IF_OPEN)) return;
    bool is_device = SYSCALL(SYS_fstat, file, &status) == 0 && S_ISCHR(status.st_mode);
    if (is_device) vote_for_context(stack_with_origin(0));
    leave();
    if (is_device) python_poll(false);
}

static inline void *map(void *hint, size_t size, int protection, int flags, int file, off_t offset, uintptr_t caller) {
    if (flags & MAP_FIXED) remove_reclaimable(hint, size);
    void *address = NEXT(mmap)(hint, size, protection, flags, file, offset);
    note_mapping(address, size, protection, flags, file);
    if ((flags & MAP_SHARED) && !(flags & MAP_ANONYMOUS)) note_device(file);
    bool is_private_memory = (flags & MAP_ANONYMOUS) && !(flags & MAP_SHARED);
    enum wm_block_kind kind = !is_private_memory ? WM_FILE : self.in_arena ? WM_ARENA : WM_MAPPED;
    // Allocators commit and release parts of a reservation with MAP_FIXED; the reservation stands for them all.
    // But CUDA maps pinned memory over one, and that is shared memory for as long as it lasts.
    bool is_new = !(flags & MAP_FIXED) || !is_private_memory || replaces_file(address, size);
    if (is_new && !(flags & MAP_STACK)) remember((struct wm_block){.kind = kind}, address, size, caller);
    return address;
}

EXPORT void *mmap(void *hint, size_t size, int protection, int flags, int file, off_t offset) {
    return map(hint, size, protection, flags, file, offset, CALLER);
}

EXPORT void *mmap64(void *hint, size_t size, int protection, int flags, int file, off64_t offset) {
    return map(hint, size, protection, flags, file, offset, CALLER);
}

EXPORT int munmap(void *address, size_t size) {
    forget(address, size);
    remove_reclaimable(address, size);
    return NEXT(munmap)(address, size);
}

EXPORT void *mremap(void *address, size_t size, size_t new_size, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    void *target = va_arg(rest, void *);
    va_end(rest);
    struct wm_block was = forget(address, size);
    bool was_reclaimable = remove_reclaimable(address, size);
    if (flags & MREMAP_FIXED) remove_reclaimable(target, new_size);
    void *moved = NEXT(mremap)(address, size, new_size, flags, flags & ~MREMAP_MAYMOVE ? target : NULL);
    if (was_reclaimable && moved != MAP_FAILED) add_reclaimable(moved, new_size);
    if (was.kind == WM_UNUSED) return moved;
    if (moved == MAP_FAILED) remember(was, address, size, CALLER);
    else remember(was, moved, new_size, CALLER);
    return moved;
}
