// Finds the definitions that our hooks override, in the loader's own tables. Unlike dlsym this needs no libdl, takes no
// lock, allocates nothing and sets no error, so it can wait for a hook's first call, wherever that comes.
// It calls nothing in libc, since a sanitizer's versions may not be ready.
#include "probe.h"

#include <link.h>
#include <sys/auxv.h>

#define HIDDEN_VERSION 0x8000

#pragma weak _r_debug // glibc's
extern struct r_debug *_dl_debug_addr __attribute__((weak)); // musl's

struct exports {
    const Elf64_Sym *symbols;
    const char *names;
    const uint16_t *versions;
    const uint32_t *gnu_hash, *old_hash;
};

uintptr_t dynamic_value(const struct link_map *object, int64_t tag) {
    for (const Elf64_Dyn *entry = object->l_ld; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag) return entry->d_un.d_val;
    return 0;
}

// glibc relocates these in place, and musl does not.
const void *dynamic_address(const struct link_map *object, int64_t tag) {
    uintptr_t value = dynamic_value(object, tag);
    return (void *)(value && value < object->l_addr ? object->l_addr + value : value);
}

static struct exports exports_of(const struct link_map *object) {
    return (struct exports){dynamic_address(object, DT_SYMTAB), dynamic_address(object, DT_STRTAB), dynamic_address(object, DT_VERSYM),
                            dynamic_address(object, DT_GNU_HASH), dynamic_address(object, DT_HASH)};
}

static const struct r_debug *loader(void) { return &_r_debug ? &_r_debug : &_dl_debug_addr ? _dl_debug_addr : NULL; }

bool is_loader(const struct link_map *object) { return object->l_addr && object->l_addr == loader()->r_ldbase; }

extern const char __ehdr_start[] __attribute__((visibility("hidden")));

struct link_map own_library(void) { return (struct link_map){.l_addr = (uintptr_t)__ehdr_start, .l_ld = _DYNAMIC}; }

// A preloaded library is listed ahead of the loader.
bool is_late(void) {
    const struct link_map *object = loader() ? loader()->r_map : NULL;
    while (object && object->l_ld != _DYNAMIC && !is_loader(object)) object = object->l_next;
    return object && object->l_ld != _DYNAMIC;
}

// The GNU hash table lists the exports together, up to the end of its last bucket.
const char *next_export(uint32_t *index, uintptr_t *address) {
    struct link_map own = own_library();
    struct exports exports = exports_of(&own);
    uint32_t bucket_count = exports.gnu_hash[0], first = exports.gnu_hash[1], last_bucket = 0;
    const uint32_t *buckets = exports.gnu_hash + 4 + 2 * exports.gnu_hash[2], *hashes = buckets + bucket_count;
    for (uint32_t i = 0; i < bucket_count; i++) last_bucket = buckets[i] ? buckets[i] : last_bucket;
    if (*index >= last_bucket && hashes[*index - first] & 1) return NULL;
    *index = *index ? *index + 1 : first;
    *address = own.l_addr + exports.symbols[*index].st_value;
    return exports.names + exports.symbols[*index].st_name;
}

// Of several versions, this is true for the one that a program built today would get.
static bool defines(const struct exports *exports, uint32_t index, const char *name) {
    const Elf64_Sym *symbol = &exports->symbols[index];
    if (symbol->st_shndx == SHN_UNDEF || ELF64_ST_BIND(symbol->st_info) == STB_LOCAL) return false;
    if (exports->versions && exports->versions[index] & HIDDEN_VERSION) return false;
    const char *own = exports->names + symbol->st_name;
    while (*name && *name == *own) name++, own++;
    return *name == *own;
}

// Returns the symbol's index, or 0.
static uint32_t search(const struct exports *exports, const char *name) {
    if (!exports->gnu_hash) {
        uint32_t count = exports->old_hash ? exports->old_hash[1] : 0;
        for (uint32_t index = 1; index < count; index++)
            if (defines(exports, index, name)) return index;
        return 0;
    }
    uint32_t hash = 5381;
    for (const char *letter = name; *letter; letter++) hash = hash * 33 + (unsigned char)*letter;
    // Four words, a Bloom filter, the buckets, and a hash for each symbol, in which bit 0 ends a bucket.
    uint32_t bucket_count = exports->gnu_hash[0], first = exports->gnu_hash[1];
    const uint32_t *buckets = exports->gnu_hash + 4 + 2 * exports->gnu_hash[2], *hashes = buckets + bucket_count;
    for (uint32_t index = bucket_count ? buckets[hash % bucket_count] : 0; index; index++) {
        if ((hashes[index - first] | 1) == (hash | 1) && defines(exports, index, name)) return index;
        if (hashes[index - first] & 1) break;
    }
    return 0;
}

// The search needs no lock since it ends at libc, or before glibc 2.34 at libdl or libpthread, and what is loaded at
// the start comes first and stays. A process that lacks either of those two has no other thread to unload anything.
static const struct link_map *next_definer(const char *name, const Elf64_Sym **symbol) {
    const struct link_map *object = loader() ? loader()->r_map : NULL;
    for (bool is_early = !is_late(); is_early && object && object->l_ld != _DYNAMIC;) object = object->l_next;
    for (; object; object = object->l_next) {
        struct exports exports = exports_of(object);
        uint32_t index = object->l_ld == _DYNAMIC ? 0 : search(&exports, name);
        if (!index) continue;
        *symbol = &exports.symbols[index];
        break;
    }
    return object;
}

void *next_symbol(const char *name) {
    const Elf64_Sym *symbol;
    const struct link_map *object = next_definer(name, &symbol);
    if (!object) return NULL;
    void *address = (void *)(object->l_addr + symbol->st_value);
    if (ELF64_ST_TYPE(symbol->st_info) != STT_GNU_IFUNC) return address;
    return ((void *(*)(uint64_t, void *))address)(getauxval(AT_HWCAP), NULL);
}

bool defined_together(const char *name, const char *other) {
    const Elf64_Sym *symbol;
    return next_definer(name, &symbol) == next_definer(other, &symbol);
}

void *bind_next(void **slot, const char *name) {
    void *symbol = next_symbol(name);
    PUBLISH(*slot, symbol);
    return symbol;
}
