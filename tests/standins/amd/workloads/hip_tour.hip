// hip_tour MODULE: memory, copies, every form of launch and a graph, on the real HIP runtime.
// It stops at a gate once it is set up, and again when it is done.
#include <hip/hip_runtime_api.h>

#include "../../say.h"
#include "../../workload.h"
#include "../ok.h"
#include "../standin.h"

// HIP's own headers declare these only along with a device library that is not installed.
#undef __global__
#define __global__ __attribute__((global))
hipError_t hipExtModuleLaunchKernel(hipFunction_t, uint32_t, uint32_t, uint32_t, uint32_t, uint32_t,
                                    uint32_t, size_t, hipStream_t, void **, void **, hipEvent_t,
                                    hipEvent_t, uint32_t);
extern "C" hipError_t hipLaunchKernel_spt(const void *, dim3, dim3, void **, size_t, hipStream_t);

__global__ void scale(float *values) { *values *= 2; }

namespace model {
template <int N> __global__ void attend(float *values) { *values += N; }
}  // namespace model

#define SCALE "scale(float*)"
#define ATTEND "void model::attend<8>(float*)"

static float *device;
static void *arguments[] = {&device};
static hipStream_t stream;
static hipFunction_t from_module;

static void expect_kernel(const char *call, const char *name, dim3 grid, dim3 block,
                          int shared = 0) {
    EXPECT("kernel",
           "'call':'%s','name':'%s','grid':[%u,%u,%u],'block':[%u,%u,%u],'global_size':[%u,%u,%u],"
           "'shared_bytes':%d",
           call, name, grid.x, grid.y, grid.z, block.x, block.y, block.z, grid.x * block.x,
           grid.y * block.y, grid.z * block.z, shared);
}

static void expect_memory(const char *operation, const char *kind, void *address, size_t bytes) {
    EXPECT("memory", "'operation':'%s','kind':'%s','address':" HEX ",'bytes':%zu", operation, kind,
           hex(address), bytes);
}

static void expect_copy(const char *direction, size_t bytes, bool async) {
    EXPECT("copy", "'direction':'%s','bytes':%zu,'async':%s", direction, bytes,
           async ? "true" : "false");
}

static void use_memory() {
    static char pageable[1 << 16];
    void *large, *kept, *pinned, *refused;
    OK(hipMalloc(&large, 3 << 20));
    expect_memory("allocate", "device", large, 3 << 20);
    OK(hipMalloc(&kept, 5000));
    expect_memory("allocate", "device", kept, 5000);
    OK(hipHostMalloc(&pinned, 1 << 20, 0));
    expect_memory("allocate", "host", pinned, 1 << 20);
    OK(!hipMalloc(&refused, 1ull << 50));

    OK(hipMemcpy(large, pageable, 40000, hipMemcpyHostToDevice));
    expect_copy("host_to_device", 40000, false);
    OK(hipMemcpyAsync(large, pinned, 1 << 20, hipMemcpyHostToDevice, stream));
    expect_copy("host_to_device", 1 << 20, true);
    OK(hipMemcpyAsync(kept, large, 4000, hipMemcpyDeviceToDevice, stream));
    expect_copy("device_to_device", 4000, true);
    OK(hipMemcpyDtoH(pageable, large, 300));
    expect_copy("device_to_host", 300, false);
    OK(hipMemcpy(pinned, large, 70000, hipMemcpyDefault));
    expect_copy("device_to_host", 70000, false);
    OK(hipMemsetAsync(large, 7, 4096, stream));
    EXPECT("memset", "'bytes':4096,'value':7");
    OK(hipHostRegister(pageable, sizeof pageable, 0));
    OK(hipHostUnregister(pageable));

    OK(hipStreamSynchronize(stream));
    OK(hipFree(large));
    expect_memory("free", "device", large, 3 << 20);
    OK(hipHostFree(pinned));
    expect_memory("free", "host", pinned, 1 << 20);
}

static void launch_directly() {
    for (int step = 1; step <= 20; step++) {
        scale<<<step, 256, 0, stream>>>(device);
        expect_kernel("hipLaunchKernel", SCALE, step, 256);
    }
    model::attend<8><<<dim3(3, 5, 7), dim3(16, 4, 2), 1024>>>(device);
    expect_kernel("hipLaunchKernel", ATTEND, {3, 5, 7}, {16, 4, 2}, 1024);
    // 2^35 work-items.
    scale<<<dim3(1 << 20, 128), 256, 0, stream>>>(device);
    expect_kernel("hipLaunchKernel", SCALE, {1 << 20, 128}, 256);
    OK(hipLaunchKernel_spt((void *)scale, 21, 64, arguments, 0, nullptr));
    expect_kernel("hipLaunchKernel_spt", SCALE, 21, 64);
    OK(hipExtLaunchKernel((void *)scale, 22, 64, arguments, 0, stream, nullptr, nullptr, 0));
    expect_kernel("hipExtLaunchKernel", SCALE, 22, 64);
    OK(hipModuleLaunchKernel(from_module, 23, 2, 1, 32, 2, 1, 512, stream, arguments, nullptr));
    expect_kernel("hipModuleLaunchKernel", "wide", {23, 2}, {32, 2}, 512);
    OK(hipExtModuleLaunchKernel(from_module, 24 * 64, 1, 1, 64, 1, 1, 0, stream, arguments, nullptr,
                                nullptr, nullptr, 0));
    expect_kernel("hipExtModuleLaunchKernel", "wide", 24, 64);
    OK(hipLaunchCooperativeKernel((void *)scale, 26, 64, arguments, 0, stream));
    expect_kernel("hipLaunchCooperativeKernel", SCALE, 26, 64);
    OK(!hipLaunchKernel((void *)scale, 1, 4096, arguments, 0, stream));
}

static hipGraphExec_t capture(int blocks) {
    hipGraph_t graph;
    hipGraphExec_t executable;
    OK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    scale<<<blocks, 128, 0, stream>>>(device);
    model::attend<8><<<blocks + 1, 128, 0, stream>>>(device);
    OK(hipStreamEndCapture(stream, &graph));
    OK(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
    return executable;
}

static void replay(hipGraphExec_t executable, int blocks, int times) {
    while (times--) {
        OK(hipGraphLaunch(executable, stream));
        expect_kernel("hipGraphLaunch", SCALE, blocks, 128);
        expect_kernel("hipGraphLaunch", ATTEND, blocks + 1, 128);
    }
}

static void wait_across_streams() {
    hipStream_t other;
    hipEvent_t event;
    OK(hipStreamCreate(&other));
    OK(hipEventCreate(&event));
    OK(hipEventRecord(event, stream));
    OK(hipStreamWaitEvent(other, event, 0));
    scale<<<25, 64, 0, other>>>(device);
    expect_kernel("hipLaunchKernel", SCALE, 25, 64);
    OK(hipEventSynchronize(event));
    OK(hipStreamSynchronize(other));
    OK(hipEventDestroy(event));
    OK(hipStreamDestroy(other));
}

int main(int argc, char **argv) {
    hipModule_t module;
    // By default HIP spins while it waits.
    OK(hipSetDeviceFlags(hipDeviceScheduleBlockingSync));
    OK(hipMalloc((void **)&device, 4096));
    OK(hipStreamCreate(&stream));
    OK(hipModuleLoad(&module, argv[1]));
    OK(hipModuleGetFunction(&from_module, module, "wide"));
    scale<<<1, 1, 0, stream>>>(device);
    hipGraphExec_t early = capture(30);
    OK(hipDeviceSynchronize());
    standin_forget_executed();
    gate();

    OK(hipSetDevice(0));
    use_memory();
    launch_directly();
    replay(early, 30, 2);
    replay(capture(40), 40, 3);
    wait_across_streams();
    OK(hipDeviceSynchronize());
    standin_print_executed();
    gate();
}
