// Devices, contexts, and the look-up through which cuda-bindings finds every other function.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "books.h"

enum { CAPABILITY_MAJOR = 75, CAPABILITY_MINOR = 76 };

struct context {
    int device;
};

static struct context primary[DEVICES] = {{0}, {1}};
// The first entry stays null, for a thread that has no context.
static __thread CUcontext stack[8];
static __thread int top;

int current_device(void) { return stack[top] ? stack[top]->device : 0; }

CUresult cuInit(unsigned flags) { return CUDA_SUCCESS; }

CUresult cuDriverGetVersion(int *version) {
    *version = 12090;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count) {
    *count = DEVICES;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    *device = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, int attribute, CUdevice device) {
    *value = attribute == CAPABILITY_MAJOR ? 8 : attribute == CAPABILITY_MINOR ? 0 : 1024;
    return CUDA_SUCCESS;
}

CUresult cuDeviceComputeCapability(int *major, int *minor, CUdevice device) {
    *major = 8;
    *minor = 0;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int length, CUdevice device) {
    snprintf(name, length, "Stand-in");
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    *context = &primary[device];
    return CUDA_SUCCESS;
}

CUresult cuCtxCreate_v2(CUcontext *context, unsigned flags, CUdevice device) {
    *context = stack[++top] = malloc(sizeof **context);
    stack[top]->device = device;
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
    if (top > 0) top--;
    if (context) stack[++top] = context;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context) {
    *context = stack[top];
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device) {
    *device = current_device();
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent_v2(CUcontext context) {
    stack[++top] = context;
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent_v2(CUcontext *context) {
    if (top == 0) return CUDA_ERROR_INVALID_VALUE;
    if (context) *context = stack[top];
    top--;
    return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void) { return observed(); }

// The real runtime needs these private tables, which is why it cannot run over this driver.
CUresult cuGetExportTable(const void **table, const void *id) { return CUDA_ERROR_NOT_SUPPORTED; }

static CUresult succeed(void) { return CUDA_SUCCESS; }

// Like the real driver, this hands out the exported addresses themselves.
CUresult cuGetProcAddress_v2(const char *name, void **function, int version, uint64_t flags,
                             int *status) {
    char newer[128];
    snprintf(newer, sizeof newer, "%s_v2", name);
    *function = dlsym(RTLD_DEFAULT, newer) ?: dlsym(RTLD_DEFAULT, name) ?: (void *)succeed;
    if (status) *status = 0;
    return CUDA_SUCCESS;
}
