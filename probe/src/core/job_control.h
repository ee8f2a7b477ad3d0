// The control segment: shared memory through which whymem sends remedies to all processes of a job.
// internal/capture/probeipc/board.go mirrors this file, and a test compares the two.
#pragma once

#include <stdint.h>

#define WM_SLOTS 2040

// One process's resident bytes of mapped data files. A slot that is not renewed is free again.
struct wm_slot {
    uint64_t renewed; // on the monotonic clock
    uint64_t bytes;
};

struct wm_job_control {
    uint64_t token;        // as in WHYMEM_BOARD; in another IPC namespace the same id is someone else's
    uint64_t mapped_bound; // 0 for none
    uint32_t reliefs;      // a change asks for one collection and one trim
    uint32_t futex;        // changes when either of those two does
    uint32_t slots_used;
    uint32_t unused;
    struct wm_slot slots[WM_SLOTS];
};
