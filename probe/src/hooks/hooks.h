// The hooks are where the job enters the probe: from libc, from pymalloc, and from Python's pending calls.
#pragma once

#include "cuda/cuda.h"
#include "remedies/remedies.h"

uint64_t sample_weight(uint64_t *countdown, uint64_t cost); // malloc.c
#define TOKEN_WEIGHT 1 // of a block that is recorded for another reason than its bytes

// pymalloc.c. These need the GIL.
void watch_pymalloc(void), pymalloc_after_fork(void);
bool hook_pymalloc(void); // false if another tool has hooked it

// references.c. All but the first need the GIL.
bool object_watch_is_due(void);
extern uint64_t watched_size; // of the watched type's objects; 0 without a watch
void begin_object_watch(void), object_watch_after_fork(void);
bool is_watching_objects(void), wants_object(void);
void watch_object(const struct wm_block *block); // needs the lock too

// tasks.c. Keeps fork waiting while we hold a lock of libc's or Python's that its child would need.
bool block_fork(void); // false, and nothing is held, if a fork has begun
void unblock_fork(void);

// rebind.c
void rebind_libraries(void); // needs the GIL
void expect_library(void);
bool rebinding_is_due(void);

// python_agent.c
int start_agent_now(void); // needs the GIL, and returns as a pending call does
bool python_present(void), python_starting(void), python_warns_of_threads(void);
bool python_is_traced(void); // by tracemalloc; needs the GIL
void python_poll(bool may_start_thread);
bool python_call_soon(int (*function)(void *));
