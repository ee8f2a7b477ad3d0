#pragma once

#include "graph.h"

// An object's own buffers, such as an Arrow table's or a parameter's gradient, are found within this many structures.
#define BUFFER_HOPS 5
// What a tensor's graph has saved is at most this far. Only a stale pointer leads further, into torch's own tables.
#define TENSOR_HOPS 11

size_t block_size(uintptr_t pointer); // of the block of malloc or pymalloc that starts exactly here, or 0
size_t small_size(uintptr_t pointer); // the same for pymalloc alone
void follow_pointer(uintptr_t pointer, uint32_t owner, unsigned hops);
void follow_field(uintptr_t field, uint32_t owner, unsigned hops); // the same, given where the pointer lies
void add_structure(uintptr_t block, uint32_t owner, unsigned hops); // a block that is known to be one, and has no vertex
// A buffer holds no pointers, and may lie in a pool. A foreign one may also be a small part of a block of malloc.
void claim_buffer(uintptr_t address, size_t size, uint32_t owner, bool is_foreign);
void scan_chunk(uint32_t id);
void scan_interpreter_memory(uintptr_t address, size_t size, uint32_t owner);
