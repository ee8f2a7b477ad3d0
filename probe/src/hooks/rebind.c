// A probe that came late overrides nothing by itself. This points each library's references at its hooks.
//
// A reference is changed only if it leads to the function that the hook calls, so a library with an allocator of its
// own keeps it. All of this needs the GIL.
#include "hooks.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <sys/mman.h>

#define MAX_HOOKS 64
// The hook of dlopen runs before the library is there, so libraries are looked for a few times after it.
#define LOOK_EVERY (100 * MILLISECOND)
#define LOOK_FOR SECOND

static struct hook {
    const char *name;
    uintptr_t ours, real;
} hooks[MAX_HOOKS];
static size_t hook_count;
static uint64_t looked_at, loading_at;
static size_t libraries_done;
static unsigned long long unloads_seen;

struct library {
    size_t skip;
    unsigned long long unloads;
    char path[PATH_MAX];
    uintptr_t base;
    const Elf64_Phdr *segments;
    size_t segment_count;
};

// Under the loader's lock, since the search may pass libraries that another thread could unload.
static int list_hooks(struct dl_phdr_info *, size_t, void *) {
    const char *name;
    uintptr_t ours;
    hook_count = 0;
    for (uint32_t index = 0; (name = next_export(&index, &ours)) && hook_count < MAX_HOOKS;)
        if (next_symbol(name)) hooks[hook_count++] = (struct hook){name, ours, (uintptr_t)next_symbol(name)};
    return 1;
}

static int find_library(struct dl_phdr_info *found, size_t, void *data) {
    struct library *library = data;
    library->unloads = found->dlpi_subs;
    if (library->skip--) return 0;
    strncpy(library->path, found->dlpi_name, sizeof library->path - 1);
    library->base = found->dlpi_addr, library->segments = found->dlpi_phdr, library->segment_count = found->dlpi_phnum;
    return 1;
}

static const Elf64_Phdr *segment_with(const struct library *library, uintptr_t address, uint32_t type) {
    for (const Elf64_Phdr *segment = library->segments; segment < library->segments + library->segment_count; segment++)
        if (segment->p_type == type && address - library->base - segment->p_vaddr < segment->p_memsz) return segment;
    return NULL;
}

// The loader has made the whole pages of RELRO read-only.
static void write_slot(const struct library *library, uintptr_t slot, uintptr_t value) {
    const Elf64_Phdr *loaded = segment_with(library, slot, PT_LOAD), *relro = segment_with(library, slot, PT_GNU_RELRO);
    uintptr_t size = (uintptr_t)getpagesize(), page = slot & -size;
    bool is_protected = relro && page + size <= library->base + relro->p_vaddr + relro->p_memsz;
    if (!loaded || !(loaded->p_flags & PF_W) || slot % WORD) return;
    if (is_protected && SYSCALL(SYS_mprotect, page, size, PROT_READ | PROT_WRITE) != 0) return;
    PUBLISH(*(uintptr_t *)slot, value);
    if (is_protected) SYSCALL(SYS_mprotect, page, size, PROT_READ);
}

static void rebind_table(const struct library *library, const struct link_map *object, int64_t table_tag, int64_t size_tag, bool binds_lazy) {
    const Elf64_Sym *symbols = dynamic_address(object, DT_SYMTAB);
    const char *names = dynamic_address(object, DT_STRTAB);
    const Elf64_Rela *relocation = dynamic_address(object, table_tag);
    for (size_t left = dynamic_value(object, size_tag) / sizeof *relocation; left; left--, relocation++) {
        if (!ELF64_R_SYM(relocation->r_info)) continue;
        const Elf64_Sym *symbol = &symbols[ELF64_R_SYM(relocation->r_info)];
        uintptr_t slot = object->l_addr + relocation->r_offset, value;
        if (slot % WORD || !segment_with(library, slot + WORD - 1, PT_LOAD)) continue;
        value = LOAD(*(uintptr_t *)slot);
        // A call that has not been made yet leads back into the library, and from there to the loader.
        bool is_unbound = binds_lazy && symbol->st_shndx == SHN_UNDEF && segment_with(library, value, PT_LOAD);
        for (const struct hook *hook = hooks; hook < hooks + hook_count; hook++)
            if ((is_unbound || value == hook->real) && !strcmp(names + symbol->st_name, hook->name)) write_slot(library, slot, hook->ours);
    }
}

// Opening it again waits until it is fully loaded, and keeps it from being unloaded.
static void rebind_library(const struct library *library, bool binds_lazy) {
    void *(*open_library)(const char *, int) = next_symbol("dlopen");
    int (*close_library)(void *) = next_symbol("dlclose");
    struct link_map *object = open_library(*library->path ? library->path : NULL, RTLD_LAZY | RTLD_NOLOAD);
    if (!object) return (void)dlerror();
    if (object->l_addr == library->base && object->l_ld != _DYNAMIC && !is_loader(object)) {
        rebind_table(library, object, DT_RELA, DT_RELASZ, false);
        rebind_table(library, object, DT_JMPREL, DT_PLTRELSZ, binds_lazy);
    }
    close_library(object);
}

void rebind_libraries(void) {
    static struct library library;
    if (!block_fork()) return;
    bool was_busy = self.busy;
    self.busy = true;
    dl_iterate_phdr(list_hooks, NULL);
    // With RTLD_DEEPBIND a library would get libc's malloc, and not another that is preloaded. Python binds its own at once.
    bool binds_lazy = defined_together("malloc", "gnu_get_libc_version");
    for (library.skip = libraries_done; dl_iterate_phdr(find_library, &library); library.skip = ++libraries_done)
        rebind_library(&library, binds_lazy || !libraries_done || strstr(library.path, "/libpython3") || strstr(library.path, "/libc.so"));
    // An unload moves the later libraries up the list, so some may have been passed over.
    if (library.unloads != unloads_seen) libraries_done = 0, loading_at = now_nanoseconds();
    unloads_seen = library.unloads;
    looked_at = now_nanoseconds();
    self.busy = was_busy;
    unblock_fork();
}

// The new library may be the only one that allocates from here on, so the pending call cannot wait for a sample.
void expect_library(void) {
    if (!is_late()) return;
    loading_at = now_nanoseconds();
    python_poll(false);
}

bool rebinding_is_due(void) {
    uint64_t looked = LOAD_RELAXED(looked_at), loading = LOAD_RELAXED(loading_at);
    return loading && looked < loading + LOOK_FOR && (looked < loading || now_nanoseconds() > looked + LOOK_EVERY);
}
