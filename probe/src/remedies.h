// The remedies that act from inside a process. Unless WHYMEM_REMEDIES is set, none of this runs.
#pragma once

#include "probe.h"

#include "board.h"

#define MIB (1LL << 20)
// Growth that is worth a collection or a trim: small beside any job that has a memory problem.
#define NOTABLE_GROWTH (16 * MIB)
// A collection or a trim that returns less found nothing.
#define NOTABLE_GAIN MIB

// remedies.c
extern struct remedies {
    bool any, gc, trim, freeze, relief;
    uint64_t mapped_bound;
} remedies;
extern struct wm_board *board; // set if `any` is
bool read_remedies(void);

// keeper.c: the thread that trims and sheds
void prepare_keeper(void);
void start_keeper(void);
void wake_keeper(void);
bool pause_keeper(void); // returns once the process is without it; if true, resume_keeper must follow
void resume_keeper(void);
void keeper_after_fork(void);
void restart_keeper_in_child(void);
void request_trim(void);
struct usage {
    int64_t anonymous, file;
};
struct usage read_usage(void);

// shed.c
void note_mapping(void *address, size_t size, int protection, int flags, int file);
void add_sheddable(void *address, size_t size);
bool drop_sheddable(void *address, size_t size); // call before the range is unmapped or replaced
uint64_t keep_mapped_bound(void);                // returns how long the keeper may sleep
void shed_after_fork(void);

// python_agent.c
bool python_warns_of_threads(void);
bool python_call_soon(int (*function)(void *));

// python_collect.c
bool collection_is_due(void);
void request_collection(void); // needs the GIL
void collector_after_fork(void);
