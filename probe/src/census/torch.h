// What the census knows of torch's C++ structures. Any address may be given: none is trusted.
#pragma once

#include "scratch.h"

// A TensorImpl's pointers lie in this many bytes. The room for its shape follows, and most of that is never written.
#define TENSOR_POINTER_BYTES (9 * WORD)

struct words {
    uintptr_t start, end;
};

void begin_torch(bool is_imported); // without torch, nothing is one of its structures
bool is_tensor(uintptr_t object);   // of Python's
bool is_tensor_impl(uintptr_t block);
uintptr_t node_in(uintptr_t block);      // the autograd node that a block holds, or 0
uintptr_t grad_fn_of(uintptr_t tensor);  // a node, or 0
struct words edges_of(uintptr_t node);   // they include the addresses of the nodes that it leads to
uintptr_t block_of_node(uintptr_t node); // 0 if it is no node, or in no block of glibc's
