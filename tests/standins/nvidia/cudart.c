// A stand-in CUDA runtime: as in the real one, each call goes on to the driver.
#include <cuda.h>
#include <cuda_runtime_api.h>

#include "standin.h"

// A kernel's handle is the address of its entry here.
static struct kernel {
    const void *stub;
    CUfunction function;
} kernels[16];
static int kernel_count;

static struct kernel *find(const void *stub_or_handle) {
    struct kernel *kernel = kernels;
    while (kernel->stub && kernel->stub != stub_or_handle && kernel != stub_or_handle) kernel++;
    return kernel;
}

void __cudaRegisterFunction(void **module, const char *stub, char *device_function,
                            const char *name, int thread_limit, void *thread_index,
                            void *block_index, void *block_size, void *grid_size, int *warp_size) {
    static CUmodule loaded;
    if (!loaded) cuModuleLoadData(&loaded, module);
    kernels[kernel_count].stub = stub;
    cuModuleGetFunction(&kernels[kernel_count++].function, loaded, name);
}

cudaError_t __cudaGetKernel(void **kernel, const void *stub) {
    *kernel = find(stub);
    return CUDA_SUCCESS;
}

cudaError_t cudaLaunchKernel(const void *function, dim3 grid, dim3 block, void **arguments,
                             size_t shared_bytes, cudaStream_t stream) {
    return cuLaunchKernel(find(function)->function, grid.x, grid.y, grid.z, block.x, block.y,
                          block.z, shared_bytes, stream, arguments, NULL);
}

cudaError_t cudaLaunchKernel_ptsz(const void *function, dim3 grid, dim3 block, void **arguments,
                                  size_t shared_bytes, cudaStream_t stream) {
    return cuLaunchKernel_ptsz(find(function)->function, grid.x, grid.y, grid.z, block.x, block.y,
                               block.z, shared_bytes, stream, arguments, NULL);
}

// What nvcc 13 emits for <<<>>>. The real one also goes on to cudaLaunchKernel.
cudaError_t __cudaLaunchKernel(const void *kernel, dim3 grid, dim3 block, void **arguments,
                               size_t shared_bytes, cudaStream_t stream) {
    return cudaLaunchKernel(kernel, grid, block, arguments, shared_bytes, stream);
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t *config, const void *function,
                                void **arguments) {
    dim3 grid = config->gridDim, block = config->blockDim;
    CUlaunchConfig for_driver = {.grid = {grid.x, grid.y, grid.z},
                                 .block = {block.x, block.y, block.z},
                                 .shared_bytes = config->dynamicSmemBytes,
                                 .stream = config->stream};
    return cuLaunchKernelEx(&for_driver, find(function)->function, arguments, NULL);
}

cudaError_t cudaSetDevice(int device) {
    CUcontext context;
    return cuDevicePrimaryCtxRetain(&context, device) ?: cuCtxSetCurrent(context);
}

cudaError_t cudaGetDevice(int *device) { return cuCtxGetDevice(device); }
cudaError_t cudaGetLastError(void) { return CUDA_SUCCESS; }

cudaError_t cudaMalloc(void **address, size_t bytes) {
    return cuMemAlloc_v2((CUdeviceptr *)address, bytes);
}

cudaError_t cudaMallocPitch(void **address, size_t *pitch, size_t width, size_t height) {
    return cuMemAllocPitch_v2((CUdeviceptr *)address, pitch, width, height, 4);
}

cudaError_t cudaMallocAsync(void **address, size_t bytes, cudaStream_t stream) {
    return cuMemAllocAsync((CUdeviceptr *)address, bytes, stream);
}

cudaError_t cudaMallocManaged(void **address, size_t bytes, unsigned flags) {
    return cuMemAllocManaged((CUdeviceptr *)address, bytes, flags);
}

cudaError_t cudaMallocHost(void **address, size_t bytes) {
    return cuMemHostAlloc(address, bytes, 0);
}

cudaError_t cudaFree(void *address) { return address ? cuMemFree_v2((CUdeviceptr)address) : 0; }
cudaError_t cudaFreeHost(void *address) { return cuMemFreeHost(address); }

cudaError_t cudaFreeAsync(void *address, cudaStream_t stream) {
    return cuMemFreeAsync((CUdeviceptr)address, stream);
}

cudaError_t cudaMemcpy(void *dst, const void *src, size_t bytes, enum cudaMemcpyKind kind) {
    if (kind == cudaMemcpyHostToDevice) return cuMemcpyHtoD_v2((CUdeviceptr)dst, src, bytes);
    if (kind == cudaMemcpyDeviceToHost) return cuMemcpyDtoH_v2(dst, (CUdeviceptr)src, bytes);
    return cuMemcpy((CUdeviceptr)dst, (CUdeviceptr)src, bytes);
}

cudaError_t cudaMemcpyAsync(void *dst, const void *src, size_t bytes, enum cudaMemcpyKind kind,
                            cudaStream_t stream) {
    if (kind == cudaMemcpyHostToDevice) {
        return cuMemcpyHtoDAsync_v2((CUdeviceptr)dst, src, bytes, stream);
    }
    return cuMemcpyAsync((CUdeviceptr)dst, (CUdeviceptr)src, bytes, stream);
}

cudaError_t cudaMemcpyPeerAsync(void *dst, int dst_device, const void *src, int src_device,
                                size_t bytes, cudaStream_t stream) {
    return cuMemcpyDtoDAsync_v2((CUdeviceptr)dst, (CUdeviceptr)src, bytes, stream);
}

cudaError_t cudaMemcpyBatchAsync(void **dsts, void **srcs, size_t *sizes, size_t count,
                                 void *attributes, size_t *starts, size_t attribute_count,
                                 cudaStream_t stream) {
    return cuMemcpyBatchAsync_v2((CUdeviceptr *)dsts, (CUdeviceptr *)srcs, sizes, count, attributes,
                                 starts, attribute_count, stream);
}

cudaError_t cudaMemsetAsync(void *address, int value, size_t bytes, cudaStream_t stream) {
    return cuMemsetD8Async((CUdeviceptr)address, value, bytes, stream);
}

cudaError_t cudaStreamCreate(cudaStream_t *stream) { return cuStreamCreate(stream, 0); }
cudaError_t cudaStreamDestroy(cudaStream_t stream) { return cuStreamDestroy_v2(stream); }
cudaError_t cudaStreamQuery(cudaStream_t stream) { return cuStreamQuery(stream); }
cudaError_t cudaStreamSynchronize(cudaStream_t stream) { return cuStreamSynchronize(stream); }
cudaError_t cudaDeviceSynchronize(void) { return cuCtxSynchronize(); }
cudaError_t cudaEventCreate(cudaEvent_t *event) { return cuEventCreate(event, 0); }
cudaError_t cudaGraphDestroy(cudaGraph_t graph) { return cuGraphDestroy(graph); }

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
    return cuStreamWaitEvent(stream, event, flags);
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
    return cuEventRecord(event, stream);
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, int mode) {
    return cuStreamBeginCapture_v2(stream, mode);
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *graph) {
    return cuStreamEndCapture(stream, graph);
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t *ready, cudaGraph_t graph,
                                          unsigned long long flags) {
    return cuGraphInstantiateWithFlags(ready, graph, flags);
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t ready, cudaStream_t stream) {
    return cuGraphLaunch(ready, stream);
}
