// Calls into the real libcuda and libcudart, built against the real headers. With no device each
// one fails, and the probes must still see what was passed and what came back.
#include <cuda.h>
#include <cuda_runtime_api.h>

#include "../standins/nvidia/workloads/expect.h"

static const char *driver_error(CUresult result) {
    const char *name;
    cuGetErrorName(result, &name);
    return name;
}

static void expect_error(const char *name) { EXPECT("error", "'name':'%s'", name); }

#define DRIVER(...) expect_error(driver_error(CALL(__VA_ARGS__)))
#define RUNTIME(...) expect_error(cudaGetErrorName(CALL(__VA_ARGS__)))

// The driver follows a stream's pointer before it looks for a device, so the stream is a real one.
static void *const stream = CU_STREAM_PER_THREAD, *const function = (void *)0xf000;

static void call_the_driver(void) {
    CUdeviceptr address;
    CUmemGenericAllocationHandle handle;
    DRIVER(cuInit, (0), "'flags':0");
    DRIVER(cuMemAlloc_v2, (&address, 6ull << 32), "'address':null,'bytes':%llu", 6ull << 32);
    CUmemAllocationProp properties = {.location = {CU_MEM_LOCATION_TYPE_DEVICE, 3}};
    DRIVER(cuMemCreate, (&handle, 4096, &properties, 0), "'location':'device','device':3");
    DRIVER(cuMemcpyHtoDAsync_v2, (0xd000, (void *)0xa000, 33, stream),
           "'dst':'0xd000','src':'0xa000','bytes':33,'stream':'0x2'");
    CUDA_MEMCPY3D box = {.srcMemoryType = CU_MEMORYTYPE_ARRAY, .dstMemoryType = CU_MEMORYTYPE_HOST,
                         .WidthInBytes = 5, .Height = 6, .Depth = 7};
    DRIVER(cuMemcpy3D_v2, (&box), "'src_type':'array','dst_type':'host','width':5,'depth':7");
    DRIVER(cuMemsetD16Async, (0xd000, 0x8001, 9, stream), "'value':32769,'width':9");
    DRIVER(cuLaunchKernel, (function, 1, 2, 3, 4, 5, 6, 700, stream, NULL, (void **)0xe0),
           "'function':'0xf000','grid_x':1,'grid_y':2,'grid_z':3,'block_x':4,'block_y':5,"
           "'block_z':6,'shared_bytes':700,'stream':'0x2','arguments':'0x0','extra':'0xe0'");
    CUlaunchConfig config = {.gridDimX = 8, 9, 10, .blockDimX = 11, 12, 13, .sharedMemBytes = 14,
                             .hStream = stream};
    DRIVER(cuLaunchKernelEx, (&config, function, NULL, NULL),
           "'grid':[8,9,10],'block':[11,12,13],'shared_bytes':14,'stream':'0x2'");
    DRIVER(cuLaunchHostFunc, (stream, function, NULL), "'callback':'0xf000'");
    DRIVER(cuStreamSynchronize, (stream), "'stream':'0x2'");
}

static void call_the_runtime(void) {
    void *address;
    RUNTIME(cudaSetDevice, (-2), "'device':-2");
    RUNTIME(cudaMalloc, (&address, 12345), "'address':null,'bytes':12345");
    RUNTIME(cudaMemcpy2DAsync, (NULL, 1, NULL, 2, 3, 4, cudaMemcpyDeviceToHost, stream),
            "'dst_pitch':1,'src_pitch':2,'width':3,'height':4,'direction':'device_to_host',"
            "'stream':'0x2'");
    RUNTIME(cudaMemsetAsync, ((void *)0xd000, -1, 80, stream), "'value':-1,'bytes':80");
    RUNTIME(cudaLaunchKernel, (function, (dim3){70000, 2, 3}, (dim3){4, 5, 6}, NULL, 700, stream),
            "'function':'0xf000','grid':[70000,2,3],'block':[4,5,6],'arguments':'0x0',"
            "'shared_bytes':700,'stream':'0x2'");
    cudaLaunchConfig_t config = {.gridDim = {8, 9, 10}, .blockDim = {11, 12, 13},
                                 .dynamicSmemBytes = 14, .stream = stream};
    RUNTIME(cudaLaunchKernelExC, (&config, function, NULL),
            "'grid':[8,9,10],'block':[11,12,13],'shared_bytes':14,'stream':'0x2'");
    RUNTIME(cudaDeviceSynchronize, (), "");
}

int main(void) {
    gate();
    call_the_driver();
    call_the_runtime();
    // The runtime's exit handlers would make calls of their own.
    fflush(stdout);
    _exit(0);
}
