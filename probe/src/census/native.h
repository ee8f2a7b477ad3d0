#pragma once

#include "graph.h"

void follow_pointer(uintptr_t pointer, uint32_t owner, unsigned hops);
void follow_field(uintptr_t field, uint32_t owner, unsigned hops); // the same, given where the pointer lies
// A buffer holds no pointers, and may lie in a pool. A foreign one may also be a small part of a block of malloc.
void claim_buffer(uintptr_t address, size_t size, uint32_t owner, bool is_foreign);
void scan_chunk(uint32_t id);
void scan_interpreter_memory(uintptr_t address, size_t size, uint32_t owner);
