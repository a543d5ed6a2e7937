// A program on the CUDA runtime, which touches each kind of call once or twice.
#include <cuda_runtime_api.h>

#include "expect.h"

STUB(scale, "_Z5scalePfi")
#define SCALE "'name':'scale(float*, int)'"

static cudaStream_t stream;
static void *weights, *pinned;

static void expect_memory(const char *operation, const char *kind, void *address, size_t bytes) {
    EXPECT("memory", "'operation':'%s','kind':'%s','address':" HEX ",'bytes':%zu", operation, kind,
           hex(address), bytes);
}

static void allocate(void) {
    void *other;
    size_t pitch;
    CALL(cudaFree, (NULL), "'address':'0x0'");
    CALL(cudaSetDevice, (0), "'device':0");
    CALL(cudaMalloc, (&other, 300), "'address':" HEX ",'bytes':300", hex(other));
    expect_memory("allocate", "device", other, 300);
    CALL(cudaSetDevice, (1), "'device':1");
    // This block stays in the books of the device that it came from.
    CALL(cudaFree, (other), "'address':" HEX, hex(other));
    expect_memory("free", "device", other, 300);
    CALL(cudaMalloc, (&weights, 1 << 20), "'address':" HEX, hex(weights));
    expect_memory("allocate", "device", weights, 1 << 20);
    CALL(cudaMalloc, (&other, 5ull << 32), "'address':null,'bytes':%llu", 5ull << 32);
    CALL(cudaMallocPitch, (&other, &pitch, 600, 3), "'pitch':%zu,'width':600,'height':3", pitch);
    expect_memory("allocate", "device", other, pitch * 3);
    CALL(cudaMallocAsync, (&other, 7000, stream), "'stream':" HEX, hex(stream));
    expect_memory("allocate", "device", other, 7000);
    CALL(cudaFreeAsync, (other, stream), "");
    expect_memory("free", "device", other, 7000);
    CALL(cudaMallocManaged, (&other, 900, 1), "'flags':1");
    expect_memory("allocate", "managed", other, 900);
    CALL(cudaFree, (other), "");
    expect_memory("free", "managed", other, 900);
    CALL(cudaMallocHost, (&pinned, 8192), "");
    expect_memory("allocate", "host", pinned, 8192);
}

static void copy(void) {
    CALL(cudaMemcpy, (weights, pinned, 100, cudaMemcpyHostToDevice),
         "'dst':" HEX ",'src':" HEX ",'direction':'host_to_device'", hex(weights), hex(pinned));
    EXPECT("copy", "'direction':'host_to_device','bytes':100,'async':false,'device':1");
    CALL(cudaMemcpy, (NULL, pinned, 200, cudaMemcpyHostToDevice), "'bytes':200");
    CALL(cudaMemcpyAsync, ((char *)pinned + 8, (char *)weights + 64, 4, cudaMemcpyDefault, stream),
         "'bytes':4");
    EXPECT("copy", "'direction':'device_to_host','bytes':4,'async':true,'stream':" HEX,
           hex(stream));
    CALL(cudaMemcpyPeerAsync, (weights, 1, weights, 0, 50, stream), "'dst_device':1");
    EXPECT("copy", "'direction':'device_to_device','bytes':50");
    void *dsts[] = {weights, weights}, *srcs[] = {pinned, pinned};
    CALL(cudaMemcpyBatchAsync, (dsts, srcs, (size_t[]){11, 22}, 2, NULL, NULL, 0, stream), "");
    EXPECT("copy", "'direction':'unknown','bytes':11");
    EXPECT("copy", "'direction':'unknown','bytes':22");
    CALL(cudaMemsetAsync, (weights, 90, 640, stream), "'value':90,'bytes':640");
    EXPECT("memset", "'value':90,'bytes':640,'async':true,'stream':" HEX, hex(stream));
}

static void launch(void) {
    dim3 grid = {70000, 3, 2}, block = {32, 4, 5};
    CALL(cudaLaunchKernel, (scale, grid, block, NULL, 4096, stream),
         "'function':" HEX ",'grid':[70000,3,2],'block':[32,4,5],'shared_bytes':4096,'stream':" HEX,
         hex(scale), hex(stream));
    EXPECT("kernel",
           SCALE ",'grid':[70000,3,2],'block':[32,4,5],'global_size':[2240000,12,10],"
                 "'shared_bytes':4096,'device':1,'device_start_ns':null,'stream':" HEX,
           hex(stream));
    CALL(cudaLaunchKernel, (scale, (dim3){0, 1, 1}, block, NULL, 0, stream), "'grid':[0,1,1]");

    cudaLaunchConfig_t config = {{6, 7, 8}, {9, 10, 11}, 12, stream, {0}};
    CALL(cudaLaunchKernelExC, (&config, scale, NULL), "'grid':[6,7,8],'block':[9,10,11]");
    EXPECT("kernel", SCALE ",'grid':[6,7,8],'shared_bytes':12,'stream':" HEX, hex(stream));

    void *kernel;
    CALL(__cudaGetKernel, (&kernel, scale), "'function':" HEX, hex(kernel));
    CALL(__cudaLaunchKernel, (kernel, (dim3){13, 1, 1}, block, NULL, 0, stream), "");
    EXPECT("kernel", SCALE ",'grid':[13,1,1]");
}

// Stream 0 is the thread's own stream in a _ptsz call, and the legacy stream in any other.
static void capture_and_replay(void) {
    cudaStream_t per_thread = (cudaStream_t)2;
    dim3 one = {1, 1, 1};
    cudaGraph_t graph;
    cudaGraphExec_t ready;
    CALL(cudaStreamBeginCapture, (per_thread, 0), "'stream':'0x2'");
    CALL(cudaLaunchKernel_ptsz, (scale, one, one, NULL, 0, NULL), "");
    CALL(cudaLaunchKernel, (scale, one, one, NULL, 0, per_thread), "");
    CALL(cudaMemcpyAsync, (weights, pinned, 77, cudaMemcpyHostToDevice, per_thread), "");
    CALL(cudaLaunchKernel, (scale, (dim3){14, 1, 1}, one, NULL, 0, NULL), "");
    EXPECT("kernel", SCALE ",'grid':[14,1,1]");
    CALL(cudaStreamEndCapture, (per_thread, &graph), "'graph':" HEX, hex(graph));
    CALL(cudaGraphInstantiateWithFlags, (&ready, graph, 0), "'source':" HEX, hex(graph));
    CALL(cudaGraphDestroy, (graph), "");
    for (int replay = 0; replay < 3; replay++) CALL(cudaGraphLaunch, (ready, stream), "");
    EXPECT("graph", "'graph':" HEX ",'captured_launches':2,'replays':3", hex(ready));
}

static void synchronize(void) {
    cudaEvent_t event;
    int device;
    CALL(cudaEventCreate, (&event), "'event':" HEX, hex(event));
    CALL(cudaEventRecord, (event, stream), "'event':" HEX ",'stream':" HEX, hex(event),
         hex(stream));
    CALL(cudaStreamWaitEvent, (NULL, event, 0), "'event':" HEX, hex(event));
    for (int poll = 0; poll < 5; poll++) {
        cudaStreamQuery(stream);
        cudaGetDevice(&device);
        cudaGetLastError();
    }
    CALL(cudaStreamSynchronize, (stream), "'stream':" HEX, hex(stream));
    CALL(cudaDeviceSynchronize, (), "");
}

int main(void) {
    gate();
    register_kernel(NULL, scale, "_Z5scalePfi");
    EXPECT("call", "'name':'__cudaRegisterFunction','result':null,'args':{'name':'_Z5scalePfi'}");
    CALL(cudaStreamCreate, (&stream), "'stream':" HEX, hex(stream));
    allocate();
    copy();
    launch();
    capture_and_replay();
    synchronize();
    CALL(cudaStreamDestroy, (stream), "");
    standin_print_books();
}
