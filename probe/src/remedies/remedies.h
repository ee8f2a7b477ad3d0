// The remedies that act from inside a process. Unless WHYMEM_REMEDIES is set, none of this runs.
#pragma once

#include "python/python.h"

#define MIB (1LL << 20)
// Growth that is worth a collection or a trim: small beside any job that has a memory problem.
#define NOTABLE_GROWTH (16 * MIB)
// A collection or a trim that returns less found nothing.
#define NOTABLE_GAIN MIB

// reclaim_thread.c: the thread that trims and sheds
void start_keeper(void);
void wake_keeper(void);
bool pause_keeper(void); // returns once the process is without it; if true, resume_keeper must follow
void resume_keeper(void);
void restart_keeper_in_child(void);
void request_trim(void);
struct usage {
    int64_t anonymous, file;
};
struct usage read_usage(void);

// mapped_files.c
void note_mapping(void *address, size_t size, int protection, int flags, int file);
void add_sheddable(void *address, size_t size);
bool drop_sheddable(void *address, size_t size); // call before the range is unmapped or replaced
uint64_t keep_mapped_bound(void);                // returns how long the keeper may sleep
void shed_after_fork(void);

// gc.c; all but the first need the GIL
bool collection_is_due(void);
void request_collection(void);
void collect_with(py_object *gc_module);
void mark_inherited(void);
