// A double of libnvidia-ml.so.1, written to the API that NVIDIA's nvml.h documents. Every call reads its state anew
// from the folder STATE, so that a test or a job can change it; test/harness/nvml.go writes those files.
// RELEASE is the branch of the driver, which decides the symbols that exist.
#define _GNU_SOURCE
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <dirent.h>
#include <nvml.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { MOST_DEVICES = 64, MOST_TENANTS = 4096, MOST_INSTANCES = 7, NO_PARENT = -1 };

struct nvmlDevice_st {
    int parent, instance;
    nvmlReturn_t handle_error, memory_error, list_error;
    unsigned long long total, reserved;
    char uuid[NVML_DEVICE_UUID_V2_BUFFER_SIZE], name[NVML_DEVICE_NAME_V2_BUFFER_SIZE];
};

struct tenant {
    unsigned pid;
    unsigned long long bytes, busy_until;
    char list[16];
};

static struct nvmlDevice_st devices[MOST_DEVICES];
static struct tenant tenants[MOST_TENANTS];
static int device_count;
static bool initialised;

static struct {
    nvmlReturn_t init_error;
    int hides_bytes, hides_utilisation;
    char pids[16], hangs_in[64], crashes_in[64];
} driver;

static FILE *open_state(const char *path) {
    FILE *file = fopen(path, "r");
    if (!file) _exit(1); // the test has ended
    return file;
}

static void load(void) {
    FILE *file = open_state(STATE "/driver");
    if (fscanf(file, "%u %d %d %15s %63s %63s", &driver.init_error, &driver.hides_bytes, &driver.hides_utilisation,
               driver.pids, driver.hangs_in, driver.crashes_in) != 6)
        abort();
    struct nvmlDevice_st *d = devices;
    while (d < devices + MOST_DEVICES &&
           fscanf(file, "%d %d %u %u %u %llu %llu %95s %95[^\n]", &d->parent, &d->instance, &d->handle_error,
                  &d->memory_error, &d->list_error, &d->total, &d->reserved, d->uuid, d->name) == 9)
        d++;
    device_count = d - devices;
    fclose(file);
}

static void note(const char *word, long number) {
    FILE *file = fopen(STATE "/calls", "a");
    if (!file) _exit(1);
    fprintf(file, "%s %ld\n", word, number);
    fclose(file);
}

static void enter(const char *function) {
    load();
    note(function, getpid());
    if (strstr(function, driver.crashes_in)) raise(SIGSEGV);
    while (strstr(function, driver.hangs_in)) pause();
}

#define ENTER() \
    enter(__func__); \
    if (!initialised) return NVML_ERROR_UNINITIALIZED
#define REQUIRE(condition) \
    if (!(condition)) return NVML_ERROR_INVALID_ARGUMENT
#define ENTER_DEVICE(device) \
    ENTER(); \
    REQUIRE(device >= devices && device < devices + device_count); \
    if (device->handle_error) return device->handle_error

static bool is_running(int pid) {
    char path[32], stat[512] = "";
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    FILE *file = fopen(path, "r");
    if (!file) return false;
    const char *end = fgets(stat, sizeof stat, file) ? strrchr(stat, ')') : NULL;
    fclose(file);
    return end && end[2] != 'Z';
}

// A tenant's file has: the PID whose end frees it (0 for never), its own PID, thread ID and host PID, and the rest.
static unsigned load_tenants(nvmlDevice_t device) {
    unsigned count = 0;
    DIR *folder = opendir(STATE "/tenants");
    for (struct dirent *entry; folder && count < MOST_TENANTS && (entry = readdir(folder));) {
        char path[sizeof STATE + 300];
        if (entry->d_name[0] == '.' || atoi(entry->d_name) != device - devices) continue;
        snprintf(path, sizeof path, STATE "/tenants/%s", entry->d_name);
        FILE *file = fopen(path, "r");
        if (!file) continue;
        struct tenant *t = &tenants[count];
        unsigned owner, own, thread, host;
        if (fscanf(file, "%u %u %u %u %llu %llu %15s", &owner, &own, &thread, &host, &t->bytes, &t->busy_until, t->list) != 7)
            abort();
        fclose(file);
        t->pid = !strcmp(driver.pids, "host") ? host : !strcmp(driver.pids, "thread") ? thread : own;
        count += !owner || is_running(owner);
    }
    if (folder) closedir(folder);
    return count;
}

static nvmlDevice_t find(int parent, unsigned number) {
    unsigned gpus = 0;
    for (nvmlDevice_t d = devices; d < devices + device_count; d++)
        if (d->parent == parent && (parent == NO_PARENT ? gpus++ : (unsigned)d->instance) == number) return d;
    return NULL;
}

static bool is_split(nvmlDevice_t device) {
    for (nvmlDevice_t d = devices; d < devices + device_count; d++)
        if (d->parent == device - devices) return true;
    return false;
}

static nvmlReturn_t copy(char *to, unsigned length, const char *text) {
    REQUIRE(to);
    if (strlen(text) >= length) return NVML_ERROR_INSUFFICIENT_SIZE;
    strcpy(to, text);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlInit_v2(void) {
    enter(__func__);
    initialised = !driver.init_error;
    return driver.init_error;
}

nvmlReturn_t nvmlSystemGetDriverVersion(char *version, unsigned length) {
    ENTER();
    char text[NVML_SYSTEM_DRIVER_VERSION_BUFFER_SIZE];
    snprintf(text, sizeof text, "%d.54.03", RELEASE);
    return copy(version, length, text);
}

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned *count) {
    ENTER();
    REQUIRE(count);
    for (*count = 0; find(NO_PARENT, *count);) ++*count;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t *device) {
    ENTER();
    nvmlDevice_t found = find(NO_PARENT, index);
    REQUIRE(device && found);
    if (!found->handle_error) *device = found;
    return found->handle_error;
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char *uuid, unsigned length) {
    ENTER_DEVICE(device);
    return copy(uuid, length, device->uuid);
}

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char *name, unsigned length) {
    ENTER_DEVICE(device);
    return copy(name, length, device->name);
}

static nvmlReturn_t measure(nvmlDevice_t device, unsigned long long *used) {
    if (is_split(device)) return NVML_ERROR_NO_PERMISSION;
    *used = 0;
    for (unsigned i = load_tenants(device); i--;) *used += tenants[i].bytes;
    if (*used > device->total - device->reserved) *used = device->total - device->reserved;
    return device->memory_error;
}

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t *memory) {
    ENTER_DEVICE(device);
    REQUIRE(memory);
    unsigned long long used;
    nvmlReturn_t error = measure(device, &used);
    if (!error)
        *memory = (nvmlMemory_t){device->total, .free = device->total - device->reserved - used, .used = device->reserved + used};
    return error;
}

static nvmlReturn_t list(nvmlDevice_t device, const char *kind, unsigned *count, void *infos, size_t stride) {
    REQUIRE(count && (infos || !*count));
    if (is_split(device)) return NVML_ERROR_NO_PERMISSION;
    if (device->list_error) return device->list_error;
    unsigned room = *count, all = load_tenants(device);
    *count = 0;
    for (unsigned i = 0; i < all; i++) *count += !strcmp(tenants[i].list, kind);
    if (*count > room) return NVML_ERROR_INSUFFICIENT_SIZE;
    unsigned instance = device->parent == NO_PARENT ? 0xFFFFFFFF : (unsigned)device->instance;
    for (struct tenant *t = tenants; t < tenants + all; t++) {
        if (strcmp(t->list, kind)) continue;
        nvmlProcessInfo_v2_t info;
        memset(&info, 0xAA, sizeof info); // padding holds anything
        info.pid = t->pid;
        info.usedGpuMemory = driver.hides_bytes ? (unsigned long long)NVML_VALUE_NOT_AVAILABLE
                             : !strcmp(driver.pids, "thread") ? 0 : t->bytes;
        info.gpuInstanceId = info.computeInstanceId = instance;
        memset(infos, 0, stride);
        memcpy(infos, &info, stride < sizeof info ? stride : sizeof info);
        infos = (char *)infos + stride;
    }
    if (!strcmp(kind, "compute")) note("listed", device - devices);
    return NVML_SUCCESS;
}

#define LIST(name, kind, type, stride) \
    nvmlReturn_t name(nvmlDevice_t device, unsigned *count, type *infos) { \
        ENTER_DEVICE(device); \
        return list(device, kind, count, infos, stride); \
    }
#define LISTS(suffix, type, stride) \
    LIST(nvmlDeviceGetComputeRunningProcesses##suffix, "compute", type, stride) \
    LIST(nvmlDeviceGetGraphicsRunningProcesses##suffix, "graphics", type, stride)
#define MPS_LIST(suffix, type, stride) LIST(nvmlDeviceGetMPSComputeRunningProcesses##suffix, "mps", type, stride)

LISTS(, nvmlProcessInfo_v1_t, sizeof *infos)

nvmlReturn_t nvmlDeviceGetProcessUtilization(nvmlDevice_t device, nvmlProcessUtilizationSample_t *samples, unsigned *count,
                                             unsigned long long last_seen) {
    ENTER_DEVICE(device);
    REQUIRE(count);
    if (driver.hides_utilisation || device->parent != NO_PARENT || is_split(device)) return NVML_ERROR_NOT_SUPPORTED;
    struct timespec clock;
    clock_gettime(CLOCK_REALTIME, &clock);
    unsigned long long now = clock.tv_sec * 1000000ULL + clock.tv_nsec / 1000;
    unsigned room = samples ? *count : 0, all = load_tenants(device);
    *count = 0;
    for (struct tenant *t = tenants; t < tenants + all; t++) {
        if (t->busy_until <= last_seen) continue;
        if (*count < room)
            samples[*count] = (nvmlProcessUtilizationSample_t){t->pid, t->busy_until < now ? t->busy_until : now, .smUtil = 80};
        ++*count;
    }
    return !*count ? NVML_ERROR_NOT_FOUND : *count > room ? NVML_ERROR_INSUFFICIENT_SIZE : NVML_SUCCESS;
}

#if RELEASE >= 470
LISTS(_v2, nvmlProcessInfo_v2_t, sizeof *infos)
MPS_LIST(, nvmlProcessInfo_v1_t, sizeof *infos)
MPS_LIST(_v2, nvmlProcessInfo_v2_t, sizeof *infos)

nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t device, unsigned *current, unsigned *pending) {
    ENTER_DEVICE(device);
    REQUIRE(current && pending);
    if (!is_split(device)) return NVML_ERROR_NOT_SUPPORTED;
    *current = *pending = NVML_DEVICE_MIG_ENABLE;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMaxMigDeviceCount(nvmlDevice_t device, unsigned *count) {
    ENTER_DEVICE(device);
    REQUIRE(count);
    *count = is_split(device) ? MOST_INSTANCES : 0;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMigDeviceHandleByIndex(nvmlDevice_t device, unsigned index, nvmlDevice_t *instance) {
    ENTER_DEVICE(device);
    REQUIRE(instance && index < MOST_INSTANCES);
    nvmlDevice_t found = find(device - devices, index);
    if (!found) return NVML_ERROR_NOT_FOUND;
    *instance = found;
    return NVML_SUCCESS;
}
#endif

#if RELEASE >= 510
// Some drivers of the 535 branch added a field to each entry without a new version of the function.
#define V3_STRIDE (sizeof(nvmlProcessInfo_t) + (RELEASE == 535 ? sizeof(unsigned long long) : 0))
LISTS(_v3, nvmlProcessInfo_t, V3_STRIDE)
MPS_LIST(_v3, nvmlProcessInfo_t, V3_STRIDE)

nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t *memory) {
    ENTER_DEVICE(device);
    REQUIRE(memory);
    if (memory->version != nvmlMemory_v2) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
    unsigned long long used;
    nvmlReturn_t error = measure(device, &used);
    if (!error)
        *memory = (nvmlMemory_v2_t){nvmlMemory_v2, device->total, device->reserved, device->total - device->reserved - used, used};
    return error;
}
#endif

// These two matter only by existing: they tell the stride.
#if RELEASE >= 535
nvmlReturn_t nvmlDeviceGetConfComputeMemSizeInfo(nvmlDevice_t device, nvmlConfComputeMemSizeInfo_t *info) {
    ENTER_DEVICE(device);
    REQUIRE(info);
    return NVML_ERROR_NOT_SUPPORTED;
}
#endif

#if RELEASE > 535
nvmlReturn_t nvmlDeviceGetRunningProcessDetailList(nvmlDevice_t device, nvmlProcessDetailList_t *details) {
    ENTER_DEVICE(device);
    REQUIRE(details);
    return NVML_ERROR_NOT_SUPPORTED;
}
#endif
