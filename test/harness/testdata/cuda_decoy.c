// Stands in for libcuda and libcudart, which whymem must never load, and tells on whoever does.
#define _GNU_SOURCE
#include <errno.h>
#include <stdio.h>

static int tell(const char *what) {
    FILE *file = fopen(STATE "/cuda", "a");
    if (file) {
        fprintf(file, "%s %s\n", program_invocation_name, what);
        fclose(file);
    }
    return 100; // CUDA_ERROR_NO_DEVICE
}

__attribute__((constructor)) static void loaded(void) { tell("loaded CUDA"); }

#define DECOY(name) \
    int name(void) { return tell("called " #name); }

DECOY(cuInit)
DECOY(cuGetProcAddress)
DECOY(cuGetProcAddress_v2)
DECOY(cuCtxCreate_v2)
DECOY(cuDevicePrimaryCtxRetain)
DECOY(cudaGetDeviceCount)
DECOY(cudaMemGetInfo)
DECOY(cudaSetDevice)
