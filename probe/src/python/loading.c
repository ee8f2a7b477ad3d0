// A Python that the program loads with dlopen, as PyInstaller's does. Our weak references to it were left null when the
// process started, so they are filled in now, as the loader would have.
#include "python.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>

static void bind_relocations(void *library, int64_t table_tag, int64_t size_tag, bool (*is_wanted)(const char *)) {
    struct link_map own = own_library();
    const Elf64_Sym *symbols = dynamic_address(&own, DT_SYMTAB);
    const Elf64_Rela *relocations = dynamic_address(&own, table_tag);
    uintptr_t page = (uintptr_t)getpagesize();
    for (size_t i = 0; i < dynamic_value(&own, size_tag) / sizeof *relocations; i++) {
        const char *name = (const char *)dynamic_address(&own, DT_STRTAB) + symbols[ELF64_R_SYM(relocations[i].r_info)].st_name;
        void **slot = (void **)(own.l_addr + relocations[i].r_offset);
        if (is_wanted(name) && SYSCALL(SYS_mprotect, (uintptr_t)slot & -page, page, PROT_READ | PROT_WRITE) == 0)
            PUBLISH(*slot, dlsym(library, name));
    }
}

// Other threads take Python to be present once this one is set, so it comes last.
static bool is_last(const char *name) { return !strcmp(name, "Py_IsInitialized"); }
static bool is_other(const char *name) { return !strncmp(name + (*name == '_'), "Py", 2) && !is_last(name); }

// Only a whole path, since the search for any other depends on who calls dlopen.
bool is_python_library(const char *path) { return *path == '/' && !strncmp(strrchr(path, '/'), "/libpython3", 11); }

void bind_python(void *library) {
    int saved = errno;
    bind_relocations(library, DT_JMPREL, DT_PLTRELSZ, is_other);
    bind_relocations(library, DT_RELA, DT_RELASZ, is_other);
    bind_relocations(library, DT_JMPREL, DT_PLTRELSZ, is_last);
    bind_relocations(library, DT_RELA, DT_RELASZ, is_last);
    dlerror();
    self.countdown = 0; // the next allocation checks whether Python has started
    errno = saved;
}
