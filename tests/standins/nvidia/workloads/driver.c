// A program on the CUDA driver alone: contexts, pools, virtual memory, and arguments in structs.
#include <cuda.h>

#include "expect.h"

enum { MIB = 1 << 20 };

static CUstream stream;
static CUdeviceptr buffer;

static void allocate_on(int device, size_t bytes) {
    CALL(cuMemAlloc_v2, (&buffer, bytes), "'address':" HEX, hex(buffer));
    EXPECT("memory", "'operation':'allocate','device':%d,'bytes':%zu", device, bytes);
}

static void switch_contexts(void) {
    CUcontext first, second, popped;
    CALL(cuDevicePrimaryCtxRetain, (&first, 0), "'context':" HEX ",'device':0", hex(first));
    CALL(cuCtxCreate_v2, (&second, 0, 1), "'device':1");
    allocate_on(1, 100);
    // Retaining a context does not make it current.
    CALL(cuDevicePrimaryCtxRetain, (&first, 0), "");
    allocate_on(1, 200);
    CALL(cuCtxPushCurrent_v2, (first), "'context':" HEX, hex(first));
    allocate_on(0, 400);
    CALL(cuCtxPopCurrent_v2, (&popped), "'context':" HEX, hex(first));
    allocate_on(1, 800);
    CALL(cuCtxSetCurrent, (first), "");
    allocate_on(0, MIB);
}

static void use_a_pool(void) {
    CUdeviceptr pooled;
    CALL(cuMemAllocFromPoolAsync_ptsz, (&pooled, 3000, (void *)0x900, NULL), "'pool':'0x900'");
    EXPECT("memory", "'operation':'allocate','kind':'device','bytes':3000");
    CALL(cuMemFreeAsync, (pooled, stream), "");
    EXPECT("memory", "'operation':'free','address':" HEX ",'bytes':3000", hex(pooled));
    CALL(cuMemFree_v2, (pooled), "'address':" HEX, hex(pooled));
}

// Released memory stays in the books while it is mapped, and one unmap covers several mappings.
static void use_virtual_memory(void) {
    CUmemAllocationProp on_device = {.location = CU_MEM_LOCATION_TYPE_DEVICE, .id = 1};
    CUmemAllocationProp on_host = {.location = CU_MEM_LOCATION_TYPE_HOST_NUMA, .id = 5};
    CUmemGenericAllocationHandle handle;
    CUdeviceptr range;
    CALL(cuMemAddressReserve, (&range, 64 * MIB, 0, 0, 0), "'address':" HEX, hex(range));
    EXPECT("memory", "'operation':'allocate','kind':'reserved','bytes':%d", 64 * MIB);
    for (int page = 0; page < 3; page++) {
        CALL(cuMemCreate, (&handle, 2 * MIB, &on_device, 0), "'handle':" HEX, hex(handle));
        EXPECT("memory", "'operation':'allocate','kind':'device','device':1,'bytes':%d", 2 * MIB);
        CALL(cuMemMap, (range + page * 2 * MIB, 2 * MIB, 0, handle, 0), "");
        CALL(cuMemRelease, (handle), "");
        EXPECT("memory", "'operation':'free','bytes':%d", 2 * MIB);
    }
    CALL(cuMemUnmap, (range, 4 * MIB), "");
    CALL(cuMemCreate, (&handle, MIB, &on_host, 0), "");
    EXPECT("memory", "'operation':'allocate','kind':'host','device':null,'bytes':%d", MIB);
}

static void copy_and_set(void) {
    char host[64];
    CALL(cuMemcpyDtoH_v2_ptds, (host, buffer, 64), "'dst':" HEX, hex(host));
    EXPECT("copy", "'direction':'device_to_host','bytes':64,'async':false");
    CALL(cuMemcpy, (buffer + 512, buffer, 512), "");
    EXPECT("copy", "'direction':'device_to_device','bytes':512");
    CUDA_MEMCPY2D plane = {.src.type = CU_MEMORYTYPE_HOST, .dst.type = CU_MEMORYTYPE_DEVICE,
                           .width = 30, .height = 7};
    CALL(cuMemcpy2D_v2, (&plane), "'width':30,'height':7");
    EXPECT("copy", "'direction':'host_to_device','bytes':210");
    CUDA_MEMCPY3D box = {.src.type = CU_MEMORYTYPE_DEVICE, .dst.type = CU_MEMORYTYPE_HOST,
                         .width = 5, .height = 6, .depth = 7};
    CALL(cuMemcpy3DAsync_v2, (&box, stream), "'width':5,'height':6,'depth':7");
    EXPECT("copy", "'direction':'device_to_host','bytes':210,'async':true");

    CALL(cuMemsetD8Async, (buffer, 0xfe, 9, stream), "'value':254");
    EXPECT("memset", "'value':254,'bytes':9");
    CALL(cuMemsetD32_v2, (buffer, 0xfffffff0, 10), "");
    EXPECT("memset", "'value':%u,'bytes':40,'async':false", 0xfffffff0);
    CALL(cuMemsetD2D16_v2, (buffer, 512, 0x8001, 11, 3), "");
    EXPECT("memset", "'value':%d,'bytes':66", 0x8001);
}

static void launch(void) {
    CUmodule module;
    CUfunction function;
    CALL(cuModuleLoadData, (&module, ""), "");
    CALL(cuModuleGetFunction, (&function, module, "triton_poi_0"), "'name':'triton_poi_0'");
    CALL(cuLaunchKernel, (function, 2, 3, 4, 5, 6, 7, 800, stream, NULL, NULL),
         "'grid_x':2,'block_z':7,'shared_bytes':800,'stream':" HEX, hex(stream));
    EXPECT("kernel", "'name':'triton_poi_0','grid':[2,3,4],'block':[5,6,7],'shared_bytes':800");
    CUlaunchConfig config = {{8, 9, 10}, {11, 12, 13}, 1400, stream, {0}};
    CALL(cuLaunchKernelEx, (&config, function, NULL, NULL), "'function':" HEX, hex(function));
    EXPECT("kernel", "'grid':[8,9,10],'block':[11,12,13],'shared_bytes':1400,'stream':" HEX,
           hex(stream));
}

int main(void) {
    gate();
    CALL(cuInit, (0), "'flags':0");
    CALL(cuStreamCreate, (&stream, 1), "");
    switch_contexts();
    use_a_pool();
    use_virtual_memory();
    copy_and_set();
    launch();
    CALL(cuCtxSynchronize, (), "");
    standin_print_books();
}
