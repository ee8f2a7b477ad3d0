// Device memory is address space that nothing may touch, and whatever is copied from it is zero.
#include "runtime.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define GRANULE (2 * MIB)
#define RESERVED (MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE)
#define PINNED_SPACE (65536 * MIB)
#define ON_HOST (-1)

struct range {
    char *start;
    size_t size;
    int ordinal;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct range ranges[65536];
static size_t range_count;
static uint64_t in_async_pool[DEVICES];

static size_t whole_granules(size_t size) { return (size + GRANULE - 1) & -GRANULE; }

static char *reserve(size_t size) {
    char *mapped = mmap(NULL, size + GRANULE, PROT_NONE, RESERVED, -1, 0), *start = (char *)whole_granules((size_t)mapped);
    if (mapped == MAP_FAILED) abort();
    if (start > mapped) munmap(mapped, start - mapped);
    munmap(start + size, mapped + GRANULE - start);
    return start;
}

static void *add_range(char *start, size_t size, int ordinal) {
    pthread_mutex_lock(&lock);
    if (range_count == sizeof ranges / sizeof *ranges) abort();
    ranges[range_count++] = (struct range){start, size, ordinal};
    pthread_mutex_unlock(&lock);
    return start;
}

// Its start is null if there is none.
static struct range range_at(const char *address, bool removes) {
    struct range found = {0};
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < range_count && !found.start; i++) {
        if (address < ranges[i].start || address >= ranges[i].start + ranges[i].size) continue;
        found = ranges[i];
        if (removes) ranges[i] = ranges[--range_count];
    }
    pthread_mutex_unlock(&lock);
    return found;
}

int cudaMemGetInfo(size_t *free, size_t *total) {
    int error = ensure_context(current_ordinal);
    *total = device_total();
    *free = *total - device_used(device_of(current_ordinal));
    return error;
}

int cudaMalloc(void **address, size_t size) {
    size = whole_granules(size);
    if (ensure_context(current_ordinal) || !charge(device_of(current_ordinal), size)) return fail(cudaErrorMemoryAllocation);
    *address = add_range(reserve(size), size, current_ordinal);
    return 0;
}

int cudaFree(void *address) {
    if (!address) return ensure_context(current_ordinal);
    struct range range = range_at(address, true);
    if (!range.start) return fail(cudaErrorInvalidValue);
    charge(device_of(range.ordinal), -range.size);
    return munmap(range.start, range.size);
}

// The driver maps pinned memory, shared and nameless, over a reservation that it made once.
int cudaHostAlloc(void **address, size_t size) {
    static char *next;
    int error = ensure_context(current_ordinal);
    if (error) return error;
    pthread_mutex_lock(&lock);
    char *start = next ?: reserve(PINNED_SPACE);
    next = start + whole_granules(size);
    pthread_mutex_unlock(&lock);
    if (mmap(start, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED | MAP_ANONYMOUS | MAP_POPULATE, -1, 0) == MAP_FAILED)
        return fail(cudaErrorMemoryAllocation);
    *address = add_range(start, size, ON_HOST);
    return 0;
}

int cudaFreeHost(void *address) {
    struct range range = range_at(address, true);
    return range.start && mmap(range.start, range.size, PROT_NONE, RESERVED | MAP_FIXED, -1, 0) != MAP_FAILED ? 0 : fail(cudaErrorInvalidValue);
}

int cudaPointerGetAttributes(struct cudaPointerAttributes *attributes, void *address) {
    struct range range = range_at(address, false);
    if (range.start && range.ordinal != ON_HOST)
        *attributes = (struct cudaPointerAttributes){.type = cudaMemoryTypeDevice, .device = range.ordinal, .devicePointer = address};
    else
        *attributes = (struct cudaPointerAttributes){.type = range.start ? cudaMemoryTypeHost : cudaMemoryTypeUnregistered, .hostPointer = address};
    return 0;
}

int cudaMemcpy(void *to, const void *from, size_t size, int kind) {
    if (kind == cudaMemcpyDeviceToHost) memset(to, 0, size);
    return 0;
}
int cudaMemcpyAsync(void *to, const void *from, size_t size, int kind) { return cudaMemcpy(to, from, size, kind); }

// The pool of cudaMallocAsync keeps nothing. Its handle is the address of its count.
int cudaDeviceGetDefaultMemPool(uint64_t **pool, int ordinal) { return *pool = &in_async_pool[ordinal], 0; }
int cudaMemPoolGetAttribute(const uint64_t *pool, int attribute, uint64_t *value) { return *value = *pool, 0; }

int cudaMallocAsync(void **address, size_t size) {
    int error = cudaMalloc(address, size);
    if (!error) __atomic_add_fetch(&in_async_pool[current_ordinal], whole_granules(size), __ATOMIC_RELAXED);
    return error;
}

int cudaFreeAsync(void *address) {
    struct range range = range_at(address, false);
    __atomic_sub_fetch(&in_async_pool[range.ordinal], range.size, __ATOMIC_RELAXED);
    return cudaFree(address);
}

// Expandable segments. The handle of physical memory is its size plus its ordinal.
CUresult cuMemGetAllocationGranularity(size_t *size, const CUmemAllocationProp *where, CUmemAllocationGranularity_flags flags) {
    return *size = GRANULE, 0;
}

CUresult cuMemAddressReserve(CUdeviceptr *address, size_t size, size_t alignment, CUdeviceptr hint, unsigned long long flags) {
    return *address = (CUdeviceptr)add_range(reserve(size), size, current_ordinal), 0;
}

CUresult cuMemAddressFree(CUdeviceptr address, size_t size) { return munmap(range_at((char *)address, true).start, size); }

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t size, const CUmemAllocationProp *where, unsigned long long flags) {
    *handle = size + where->location.id;
    return charge(device_of(where->location.id), size) ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
    charge(device_of(handle % GRANULE), -(handle & -GRANULE));
    return 0;
}
