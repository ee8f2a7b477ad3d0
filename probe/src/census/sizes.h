// The size of the block that starts exactly at a pointer, by its allocator's own records; or 0.
#pragma once

#include "scratch.h"

size_t chunk_size(uintptr_t pointer); // of glibc, and in use
size_t small_size(uintptr_t pointer); // of pymalloc
size_t block_size(uintptr_t pointer); // of either
