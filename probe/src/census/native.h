#pragma once

#include "graph.h"

size_t block_size(uintptr_t pointer); // of the block of malloc or pymalloc that starts exactly here, or 0
void follow_pointer(uintptr_t pointer, uint32_t owner, unsigned hops);
void scan_chunk(uint32_t id);
void scan_interpreter_memory(uintptr_t address, size_t size, uint32_t owner);
