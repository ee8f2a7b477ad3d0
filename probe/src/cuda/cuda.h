#pragma once

#include "python/python.h"

// cuda.c
void vote_for_context(uint32_t stack); // needs the lock
bool cuda_query_is_due(void), cuda_is_used(void);
void cuda_after_fork(void);
void query_cuda(void), finish_with_cuda(void); // need the GIL

// tensors.c. The first three are for the thread that holds the lock of the device's allocator.
struct report {
    uintptr_t address;
    int64_t size, allocated, reserved;
    int ordinal;
};
void note_allocated(struct report report), note_freed(struct report report), note_refused(struct report report);
void note_backward(void), tensors_after_fork(void);
int64_t take_lowest_allocated(int ordinal, int64_t present); // since the last call
