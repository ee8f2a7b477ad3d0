// The process's mappings, as the census found them.
#pragma once

#include "scratch.h"

void read_mappings(void);
bool has_mappings(void); // false where /proc cannot be read
void unmap_files_and_shared_memory(void);
// Only anonymous private memory is searched: never a file, a device or a library's globals.
bool in_heap(uintptr_t address);
uintptr_t end_of_mapping(uintptr_t address); // or 0
uintptr_t heap_word(uintptr_t address); // 0 if it is unaligned, unreadable or in no heap
uintptr_t library_word(uintptr_t address); // the same for a library
