// What whymem gives the stub that it starts in a running process.
// internal/capture/inject/request.go mirrors this file, and a test compares the two.
#pragma once

#include <stdint.h>

enum wm_stub_state { WM_NEW, WM_QUEUED, WM_CANCELLED, WM_ENTERED, WM_FAILED };

struct wm_request {
    uint64_t state;
    uint64_t uses_thread; // or else a pending call
    uint64_t signal_frame; // holds the registers of the interrupted thread
    // Addresses in the process. `enter` is 0 unless the probe is loaded already.
    uint64_t stub, enter;
    uint64_t errno_location, dlopen, dlsym, dlerror, pthread_create, pthread_detach;
    uint64_t is_initialized, add_pending_call, take_gil, release_gil;
    char enter_name[16];
    char probe[112], socket[112];
    char failure[256];
};
