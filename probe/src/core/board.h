// The board: one piece of memory that whymem and all processes of a job under remedies share.
// internal/capture/probeipc/board.go mirrors this file, and a test compares the two.
#pragma once

#include <stdint.h>

#define WM_SEATS 2040

// What one process holds of mapped data files. A seat that is not renewed is free again.
struct wm_seat {
    uint64_t renewed; // on the monotonic clock
    uint64_t bytes;
};

struct wm_board {
    uint64_t token;        // as in WHYMEM_BOARD; in another IPC namespace the same id is someone else's
    uint64_t mapped_bound; // 0 for none
    uint32_t reliefs;      // a change asks for one collection and one trim
    uint32_t bell;         // a futex; changes with either
    uint32_t seats_used;
    uint32_t unused;
    struct wm_seat seats[WM_SEATS];
};
