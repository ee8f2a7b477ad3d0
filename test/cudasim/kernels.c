// What torch asks before it runs a kernel: streams, events, NVRTC, cuBLAS and cuDNN.
#include "runtime.h"

#include <string.h>

int cudaStreamCreateWithPriority(void **stream) { return new_handle(stream); }
int cudaDeviceGetStreamPriorityRange(int *least, int *greatest) { return *greatest = -5, *least = 0; }
int cudaStreamIsCapturing(void *stream, int *status) { return *status = cudaStreamCaptureStatusNone; }
int cudaStreamGetCaptureInfo(void *stream, int *status) { return *status = cudaStreamCaptureStatusNone; }
int cudaEventCreateWithFlags(void **event) { return new_handle(event); }
int cudaEventElapsedTime(float *milliseconds) { return *milliseconds = 1, 0; }
int cudaOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks) { return *blocks = 2, 0; }
int cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int *blocks) { return *blocks = 2, 0; }

int cudaFuncGetAttributes(struct cudaFuncAttributes *attributes) {
    *attributes = (struct cudaFuncAttributes){
        .ptxVersion = 80, .binaryVersion = 80, .numRegs = 32, .maxThreadsPerBlock = 1024, .maxDynamicSharedSizeBytes = 49152};
    return 0;
}

void **__cudaRegisterFatBinary(void) {
    static void *module;
    return &module;
}

int nvrtcVersion(int *major, int *minor) { return *major = CUDA_VERSION / 1000, *minor = CUDA_VERSION / 10 % 100, 0; }
int nvrtcGetCUBINSize(void *program, size_t *size) { return *size = 1, 0; }
int nvrtcGetPTXSize(void *program, size_t *size) { return *size = 1, 0; }
CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) { return new_handle((void **)function); }

int cublasCreate_v2(void **handle) { return new_handle(handle); }
int cublasGetMathMode(void *handle, int *mode) { return *mode = 0; }
int cublasGetPointerMode_v2(void *handle, int *mode) { return *mode = 0; }

int cublasLtMatmulAlgoGetHeuristic(void *handle, void *operation, void *a, void *b, void *c, void *d, void *preference, int wanted,
                                   void *results, int *found) {
    enum { RESULT_BYTES = 96 };
    memset(results, 0, RESULT_BYTES);
    return *found = 1, 0;
}

size_t cudnnGetVersion(void) { return CUDNN_VERSION; }
int cudnnGetProperty(int part, int *value) { return *value = (int[]){CUDNN_VERSION / 10000, CUDNN_VERSION / 100 % 100, CUDNN_VERSION % 100}[part], 0; }
size_t cudnnGetCudartVersion(void) { return CUDA_VERSION; }
int cudnnCreate(void **handle) { return new_handle(handle); }
int cudnnBackendCreateDescriptor(int type, void **descriptor) { return new_handle(descriptor); }

// Every operation has one engine, which has no notes and no knobs, and takes a workspace.
int cudnnBackendGetAttribute(void *descriptor, int attribute, int type, int64_t room, int64_t *count, int64_t *values) {
    enum { HEURISTIC_RESULTS = 202, CONFIGURATION_ENGINE = 300, CONFIGURATION_WORKSPACE = 303, PLAN_WORKSPACE = 402, INT64 = 3 };
    if (count) *count = attribute == HEURISTIC_RESULTS || attribute == CONFIGURATION_ENGINE || type == INT64;
    if (type == INT64 && room > 0) *values = attribute == PLAN_WORKSPACE || attribute == CONFIGURATION_WORKSPACE ? 8 * MIB : 0;
    return 0;
}

int cudnnGetBatchNormalizationForwardTrainingExWorkspaceSize(void *handle, int mode, int operations, void *x, void *z, void *y, void *scale,
                                                             void *activation, size_t *size) {
    return *size = 0;
}

int cudnnGetBatchNormalizationTrainingExReserveSpaceSize(void *handle, int mode, int operations, void *activation, void *x, size_t *size) {
    return *size = 0;
}

int cudnnGetBatchNormalizationBackwardExWorkspaceSize(void *handle, int mode, int operations, void *x, void *y, void *dy, void *dz, void *dx,
                                                      void *scale, void *activation, size_t *size) {
    return *size = 0;
}
