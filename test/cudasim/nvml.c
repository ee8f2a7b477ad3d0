// libnvidia-ml.so.1, as a recent driver that works. test/harness has the double for those that do not.
#include "devices.h"

#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <nvml.h>
#include <stdio.h>

#define MAX_LISTED 64

static int index_of(nvmlDevice_t device) { return (intptr_t)device - 1; }

nvmlReturn_t nvmlInit(void) { return NVML_SUCCESS; }
nvmlReturn_t nvmlInit_v2(void) { return NVML_SUCCESS; }
nvmlReturn_t nvmlShutdown(void) { return NVML_SUCCESS; }
nvmlReturn_t nvmlSystemGetDriverVersion(char *text, unsigned room) { return snprintf(text, room, "595.45.04"), NVML_SUCCESS; }
nvmlReturn_t nvmlSystemGetCudaDriverVersion_v2(int *version) { return *version = 13020, NVML_SUCCESS; }
nvmlReturn_t nvmlDeviceGetCount_v2(unsigned *count) { return *count = DEVICES, NVML_SUCCESS; }
nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char *text, unsigned room) { return snprintf(text, room, DEVICE_NAME), NVML_SUCCESS; }

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t *device) {
    *device = (nvmlDevice_t)(intptr_t)(index + 1);
    return index < DEVICES ? NVML_SUCCESS : NVML_ERROR_INVALID_ARGUMENT;
}

nvmlReturn_t nvmlDeviceGetHandleByPciBusId_v2(const char *id, nvmlDevice_t *device) {
    unsigned bus;
    return sscanf(id, "%*x:%x", &bus) == 1 ? nvmlDeviceGetHandleByIndex_v2(bus - 1, device) : NVML_ERROR_INVALID_ARGUMENT;
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char *text, unsigned room) {
    snprintf(text, room, "GPU-%08x-0000-0000-0000-000000000000", index_of(device) + 1);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t *memory) {
    uint64_t used = device_used(index_of(device));
    *memory = (nvmlMemory_t){.total = device_total(), .free = device_total() - used, .used = used};
    return NVML_SUCCESS;
}

// The versions differ in the type of their entries.
#define LIST_PROCESSES(name, entry)                                                                                     \
    nvmlReturn_t name(nvmlDevice_t device, unsigned *count, entry *entries) {                                           \
        struct tenant tenants[MAX_LISTED];                                                                              \
        unsigned room = entries ? *count : 0;                                                                           \
        *count = list_tenants(index_of(device), tenants, MAX_LISTED);                                                   \
        for (unsigned i = 0; i < *count && i < room; i++) entries[i] = (entry){.pid = tenants[i].pid, .usedGpuMemory = tenants[i].bytes}; \
        return *count > room ? NVML_ERROR_INSUFFICIENT_SIZE : NVML_SUCCESS;                                             \
    }
LIST_PROCESSES(nvmlDeviceGetComputeRunningProcesses, nvmlProcessInfo_v1_t)
LIST_PROCESSES(nvmlDeviceGetComputeRunningProcesses_v3, nvmlProcessInfo_t)

// torch insists that these exist.
nvmlReturn_t nvmlDeviceGetGpuFabricInfoV(nvmlDevice_t device, nvmlGpuFabricInfoV_t *info) { return NVML_ERROR_NOT_SUPPORTED; }
nvmlReturn_t nvmlDeviceGetNvLinkRemotePciInfo_v2(nvmlDevice_t device, unsigned link, nvmlPciInfo_t *pci) { return NVML_ERROR_NOT_SUPPORTED; }
nvmlReturn_t nvmlDeviceGetNvLinkRemoteDeviceType(nvmlDevice_t device, unsigned link, nvmlIntNvLinkDeviceType_t *type) {
    return NVML_ERROR_NOT_SUPPORTED;
}
