// The remedies that act from inside a process. Unless WHYMEM_REMEDIES is set, none of this runs.
#pragma once

#include "python/python.h"

#define MIB (1LL << 20)
// Growth that is worth a collection or a trim: small beside any job that has a memory problem.
#define MIN_GROWTH (16 * MIB)
// A collection or a trim that frees less counts as a failure.
#define MIN_GAIN MIB

// reclaim_thread.c: the thread that calls malloc_trim and drops pages of mapped files
void start_reclaim_thread(void);
void wake_reclaim_thread(void);
bool pause_reclaim_thread(void); // waits until the thread has exited; if true, the caller must resume it
void resume_reclaim_thread(void);
void restart_reclaim_thread_in_child(void);
void request_trim(void);
struct usage {
    int64_t anonymous, file;
};
struct usage read_usage(void);

// mapped_files.c
void note_mapping(void *address, size_t size, int protection, int flags, int file);
void add_reclaimable(void *address, size_t size);
bool remove_reclaimable(void *address, size_t size); // call before the range is unmapped or replaced
uint64_t enforce_mapped_bound(void);                // returns how long the reclaim thread may sleep
void mapped_files_after_fork(void);

// gc.c; all but the first need the GIL
bool collection_is_due(void);
void request_collection(void);
void collect_with(py_object *gc_module);
void mark_inherited(void);
