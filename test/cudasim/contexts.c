// Devices, contexts and errors.
#include "runtime.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define CONTEXT_BYTES (300 * MIB)
#define CONTEXT_MAPPINGS 24
#define SHARED_MEMORY 49152
#define MAX_SHARED_MEMORY 166912

__thread int current_ordinal;
static __thread int last_error;
static int visible[DEVICES], visible_count = -1, has_context[DEVICES];

// The variable is read once, and an entry that is no device's index ends it.
static int initialise(void) {
    if (visible_count >= 0) return visible_count;
    char *list = getenv("CUDA_VISIBLE_DEVICES") ?: "0,1", *end;
    int count = 0;
    for (long index; count < DEVICES && (index = strtol(list, &end, 10)) >= 0 && index < DEVICES && end != list; list = end + !!*end)
        visible[count++] = index;
    return visible_count = count;
}

int device_of(int ordinal) { return ordinal >= 0 && ordinal < initialise() ? visible[ordinal] : -1; }
int fail(int error) { return last_error = error; }

int ensure_context(int ordinal) {
    if (device_of(ordinal) < 0) return fail(initialise() ? cudaErrorInvalidDevice : cudaErrorNoDevice);
    if (__atomic_exchange_n(&has_context[ordinal], 1, __ATOMIC_SEQ_CST)) return 0;
    if (!charge(device_of(ordinal), CONTEXT_BYTES)) {
        has_context[ordinal] = 0;
        return fail(cudaErrorMemoryAllocation);
    }
    // A driver maps its character device many times for each context.
    int file = open("/dev/zero", O_RDWR | O_CLOEXEC);
    for (int i = 0; i < CONTEXT_MAPPINGS; i++) munmap(mmap(NULL, 4096, PROT_READ, MAP_SHARED, file, 0), 4096);
    close(file);
    return 0;
}

int new_handle(void **handle) {
    static uintptr_t last = 4096;
    *handle = (void *)__atomic_add_fetch(&last, 16, __ATOMIC_RELAXED);
    return ensure_context(current_ordinal);
}

int cudaGetDeviceCount(int *count) { return (*count = initialise()) ? 0 : fail(cudaErrorNoDevice); }
int cudaGetDevice(int *ordinal) { return *ordinal = current_ordinal, 0; }
int cudaSetDevice(int ordinal) { return ensure_context(ordinal) ?: (current_ordinal = ordinal, 0); }
int cudaDeviceSynchronize(void) { return ensure_context(current_ordinal); }
int cudaDriverGetVersion(int *version) { return *version = CUDA_VERSION, 0; }
int cudaRuntimeGetVersion(int *version) { return *version = CUDA_VERSION, 0; }
int cudaDeviceCanAccessPeer(int *can) { return *can = 0; }

int cudaGetDeviceProperties(struct cudaDeviceProp *properties, int ordinal) {
    *properties = (struct cudaDeviceProp){
        .name = DEVICE_NAME, .totalGlobalMem = device_total(), .pciBusID = device_of(ordinal) + 1, .uuid.bytes[3] = device_of(ordinal) + 1,
        .major = 8, .multiProcessorCount = 108, .warpSize = 32, .unifiedAddressing = 1, .l2CacheSize = 40 * MIB,
        .maxThreadsPerBlock = 1024, .maxThreadsDim = {1024, 1024, 64}, .maxGridSize = {INT32_MAX, UINT16_MAX, UINT16_MAX},
        .maxThreadsPerMultiProcessor = 2048, .maxBlocksPerMultiProcessor = 32, .regsPerBlock = 65536, .regsPerMultiprocessor = 65536,
        .sharedMemPerBlock = SHARED_MEMORY, .sharedMemPerBlockOptin = MAX_SHARED_MEMORY, .sharedMemPerMultiprocessor = MAX_SHARED_MEMORY};
    return 0;
}

int cudaDeviceGetAttribute(int *value, unsigned attribute) {
    static const int values[cudaDevAttrMax] = {
        [cudaDevAttrComputeCapabilityMajor] = 8, [cudaDevAttrMultiProcessorCount] = 108, [cudaDevAttrWarpSize] = 32,
        [cudaDevAttrMaxThreadsPerBlock] = 1024, [cudaDevAttrMaxGridDimX] = INT32_MAX, [cudaDevAttrMaxSharedMemoryPerBlock] = SHARED_MEMORY,
        [cudaDevAttrMaxSharedMemoryPerBlockOptin] = MAX_SHARED_MEMORY, [cudaDevAttrMaxSharedMemoryPerMultiprocessor] = MAX_SHARED_MEMORY};
    *value = attribute < cudaDevAttrMax ? values[attribute] : 0;
    return 0;
}

int cudaPeekAtLastError(void) { return last_error; }
int cudaGetLastError(void) { return __atomic_exchange_n(&last_error, 0, __ATOMIC_RELAXED); }
const char *cudaGetErrorName(int error) { return error == cudaErrorMemoryAllocation ? "cudaErrorMemoryAllocation" : "cudaErrorUnknown"; }
const char *cudaGetErrorString(int error) { return error == cudaErrorMemoryAllocation ? "out of memory" : "invalid device ordinal"; }

int cudaGetDriverEntryPointByVersion(const char *name, void **function, unsigned version, uint64_t flags, int *status) {
    *function = dlsym(dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD), name);
    if (status) *status = *function ? cudaDriverEntryPointSuccess : cudaDriverEntryPointSymbolNotFound;
    return 0;
}

CUresult cuInit(unsigned flags) { return initialise() ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE; }
CUresult cuGetErrorString(CUresult error, const char **text) { return *text = cudaGetErrorString(error), 0; }
CUresult cuDeviceGet(CUdevice *device, int ordinal) { return *device = ordinal, 0; }
CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) { return cudaDeviceGetAttribute(value, attribute); }
CUresult cuCtxGetCurrent(CUcontext *context) { return *context = has_context[current_ordinal] ? (void *)&has_context[current_ordinal] : NULL, 0; }
CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice ordinal) { return *context = (void *)&has_context[ordinal], ensure_context(ordinal); }

CUresult cuDevicePrimaryCtxGetState(CUdevice ordinal, unsigned *flags, int *is_active) {
    if (visible_count < 0) return CUDA_ERROR_NOT_INITIALIZED;
    if (device_of(ordinal) < 0) return CUDA_ERROR_INVALID_DEVICE;
    *flags = 0;
    *is_active = has_context[ordinal];
    return 0;
}
