// The hooks are where the job enters the probe: from libc, from pymalloc, and from Python's pending calls.
#pragma once

#include "cuda/cuda.h"
#include "remedies/remedies.h"

uint64_t sample_weight(uint64_t *countdown, uint64_t cost); // malloc.c
void watch_pymalloc(void), pymalloc_after_fork(void);       // pymalloc.c; needs the GIL

// tasks.c. Keeps fork waiting while we hold a lock of libc's or Python's that its child would need.
bool block_fork(void); // false, and nothing is held, if a fork has begun
void unblock_fork(void);

// python_agent.c
bool python_present(void), python_starting(void), python_warns_of_threads(void);
bool python_is_traced(void); // by tracemalloc; needs the GIL
void python_poll(bool may_start_thread);
bool python_call_soon(int (*function)(void *));
