// The CUDA runtime, the driver and NVIDIA's libraries are one library here. Kernels do nothing. scripts/cudasim adds a
// function that returns success for every other name that torch imports.
#pragma once

#include "devices.h"

#include <cuda.h>
#include <driver_types.h>

#pragma GCC visibility push(hidden)
extern __thread int current_ordinal;
int device_of(int ordinal);       // by CUDA_VISIBLE_DEVICES; -1 if there is none
int ensure_context(int ordinal);  // returns an error code
int fail(int error);              // as cudaGetLastError will tell
int new_handle(void **handle);    // needs a context
#pragma GCC visibility pop
