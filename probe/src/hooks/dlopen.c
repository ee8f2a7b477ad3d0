// Which stack loaded each library, so that its pages are charged to the import that brought it in.
#include "hooks.h"

#include <dlfcn.h>
#include <link.h>

HOOKS(dlopen)

static int note_library(struct dl_phdr_info *library, size_t, void *) {
    uintptr_t address = (uintptr_t)library->dlpi_phdr;
    if (!enter(IF_OPEN)) return 1;
    if (!find_block(address, KIND(WM_LIBRARY))) add_block(WM_LIBRARY, address, 0, 0, table->header.last_dlopen);
    leave();
    return 0;
}

// dlopen searches the run path of its caller, so the hook must leave no frame behind, and cannot see the result.
// So each call records what the previous one loaded; whymem gives the rest to `last_dlopen`.
static NOINLINE void before_dlopen(void) {
    if (!python_present() || !enter(IF_OPEN)) return;
    leave();
    // glibc does not release this walk's lock in a forked child, whose next dlopen would then hang.
    if (!block_fork()) return;
    dl_iterate_phdr(note_library, NULL);
    unblock_fork();
    if (!enter(IF_OPEN)) return;
    table->header.last_dlopen = current_stack(0);
    leave();
}

// The library must stay, since we keep its addresses. Any extension module that it loads would pin it too.
static NOINLINE void *open_python(const char *path, int flags) {
    void *library = NEXT(dlopen)(path, flags | RTLD_NODELETE);
    if (library) bind_python(library);
    return library;
}

EXPORT void *dlopen(const char *path, int flags) {
    if (path && !python_present() && started() && !switched_off() && is_python_library(path)) return open_python(path, flags);
    if (path && !(flags & RTLD_NOLOAD) && !forked()) before_dlopen();
    if (path) expect_library();
    __attribute__((musttail)) return NEXT(dlopen)(path, flags);
}
