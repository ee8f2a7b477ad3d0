// The census follows the job's pointers, so it runs in a process of its own, where a crash or an endless loop ends
// only the census. That process either has a snapshot of the job's memory, or shares it while the job waits.
#pragma once

#include "python/python.h"

struct census_task {
    void (*prepare)(void); // runs in a snapshot before the job goes on
    void (*walk)(void);
    uint64_t deadline; // of the job's pause
    uint64_t max_work; // nanoseconds of CPU
};

// For the job's thread. Both return once the job may go on, and false if the system refused the process.
bool run_in_snapshot(const struct census_task *task);
bool run_in_pause(const struct census_task *task);

// For the census's process.
extern struct progress {
    uint64_t steps;
    const py_type *traversing; // whose own code runs now
} progress;
[[noreturn]] void end_census(enum wm_census_status status);
bool read_word(uintptr_t address, uintptr_t *word); // a bad address is no crash
