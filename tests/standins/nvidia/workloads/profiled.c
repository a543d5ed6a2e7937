// profiled [ticks] [no-api] [v2] [burst]: a job with a CUPTI client of its own, like Kineto.
//
// Calls go to the stand-in driver. CUPTI is the stand-in or the real library, which without a GPU
// refuses to start and yet walks a buffer.
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "records.h"

enum { BURST = 100000, PAUSE_US = 10000 };
enum { MALLOC = 20, COPY = 41, MEMSET = 51, SYNCHRONIZE = 131, PEER_COPY = 161, LAUNCH = 211 };
enum { DRIVER_LAUNCH = 307, GRAPH_LAUNCH = 311 };
enum { RANGE_START = 2, RANGE_END = 4 };

STUB(scale, "_Z5scalePfi")

static bool ticks, api_records, version_2;
static CUpti_SubscriberHandle subscriber;
static size_t walked, dropped;
static uint32_t id = 1000;
static struct span in_call;

static uint64_t read_clock(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000000ull + time.tv_nsec;
}

static uint64_t now(void) {
    if (!ticks) return read_clock(CLOCK_REALTIME);
#ifdef __x86_64__
    return __builtin_ia32_rdtsc();
#else
    uint64_t counter;
    __asm__ volatile("isb; mrs %0, cntvct_el0" : "=r"(counter));
    return counter;
#endif
}

// Reads the profiler's clock, and says between which monotonic times that was.
static uint64_t instant(void) {
    uint64_t after = read_clock(CLOCK_MONOTONIC);
    uint64_t time = now();
    uint64_t before = read_clock(CLOCK_MONOTONIC);
    EXPECT("instant", "'raw':%llu,'after_ns':%llu,'before_ns':%llu", hex(time), hex(after),
           hex(before));
    return time;
}

static struct span on_device(void) {
    uint64_t start = instant();
    usleep(PAUSE_US);
    return (struct span){start, instant()};
}

// The pauses keep the record inside the call, whatever small error the tracer's clock fit has.
static void note_call(void) {
    usleep(PAUSE_US);
    in_call.start = now();
    in_call.end = now();
    usleep(PAUSE_US);
}

static void add_last_call(CUpti_ActivityKind kind, uint32_t callback) {
    if (api_records) add_api(kind, callback, id, in_call);
}

static void expect_joined(const char *type, const char *call, const char *fields) {
    say("{'type':'%s',%s,'profiler_correlation_id':%u,'join':'%s','caused_by':'%s'}\n", type,
        fields, id, api_records ? "exact" : "inferred", call);
}

static void move_data(cudaStream_t stream) {
    static char host[4096];
    void *block;
    // A value shows where the field is read from, but work in a graph is never inferred.
    uint32_t graph = api_records ? 62 : 0;
    cudaMalloc(&block, 1 << 16);
    add_allocation(++id, instant(), block, 1 << 16);
    add_last_call(CUPTI_ACTIVITY_KIND_RUNTIME, MALLOC);

    cudaMemcpyAsync(block, host, sizeof host, cudaMemcpyHostToDevice, stream);
    add_copy(++id, on_device(), sizeof host, graph);
    add_last_call(CUPTI_ACTIVITY_KIND_RUNTIME, COPY);
    expect_joined("copy", "cudaMemcpyAsync", "'bytes':4096");

    cudaMemcpyPeerAsync(block, 0, block, 1, 512, stream);
    add_peer_copy(++id, on_device(), 512);
    add_last_call(CUPTI_ACTIVITY_KIND_RUNTIME, PEER_COPY);
    expect_joined("copy", "cudaMemcpyPeerAsync", "'bytes':512");

    cudaMemsetAsync(block, 90, 640, stream);
    add_memset(++id, on_device(), 90, 640, graph);
    add_last_call(CUPTI_ACTIVITY_KIND_RUNTIME, MEMSET);
    expect_joined("memset", "cudaMemsetAsync", "'bytes':640");
}

static void launch(cudaStream_t stream, CUfunction unnamed) {
    dim3 grid = {7, 8, 9}, block = {32, 4, 2};
    // An API record can come before its kernel's record or after it.
    for (int api_first = 0; api_first < 2; api_first++) {
        cudaLaunchKernel(scale, grid, block, NULL, 2048, stream);
        add_external_correlation(++id);
        if (api_first) add_last_call(CUPTI_ACTIVITY_KIND_RUNTIME, LAUNCH);
        add_kernel(id, on_device(), "_Z5scalePfi", grid, block, 0);
        if (!api_first) add_last_call(CUPTI_ACTIVITY_KIND_RUNTIME, LAUNCH);
        expect_joined("kernel", "cudaLaunchKernel", "'name':'scale(float*, int)','grid':[7,8,9]");
    }
    cuLaunchKernel(unnamed, 5, 1, 1, 64, 1, 1, 2048, stream, NULL, NULL);
    add_kernel(++id, on_device(), "_Z4gemmv", (dim3){5, 1, 1}, (dim3){64, 1, 1}, 0);
    add_last_call(CUPTI_ACTIVITY_KIND_DRIVER, DRIVER_LAUNCH);
    expect_joined("kernel", "cuLaunchKernel", "'name':'gemm()'");
}

// A replay is one call, and only the profiler sees its kernels.
static void replay(cudaStream_t stream) {
    cudaGraphLaunch((cudaGraphExec_t)0x600, stream);
    add_graph(++id, on_device(), 21);
    add_last_call(CUPTI_ACTIVITY_KIND_RUNTIME, GRAPH_LAUNCH);
    for (unsigned node = 1; node <= 2; node++) {
        add_kernel(id, on_device(), "in_graph", (dim3){node, 2, 2}, (dim3){3, 3, 3}, 21);
        if (api_records) expect_joined("kernel", "cudaGraphLaunch", "'name':'in_graph'");
        if (!api_records) EXPECT("kernel", "'name':'in_graph','join':null");
    }
}

static void work(CUfunction unnamed) {
    cudaStream_t stream;
    cudaSetDevice(DEVICE);
    cudaStreamCreate(&stream);
    standin_during_call = note_call;
    // Launched before anyone traced, this kernel has no call to join.
    add_kernel(id, on_device(), "orphan", (dim3){99, 1, 1}, (dim3){1, 1, 1}, 0);
    EXPECT("kernel", "'name':'orphan','join':null,'start_ns':null,'correlation_id':null");
    add_api(CUPTI_ACTIVITY_KIND_RUNTIME, 0, ++id, on_device());

    add_marker(RANGE_START, instant(), "step");
    move_data(stream);
    launch(stream, unnamed);
    replay(stream);
    cudaStreamSynchronize(stream);
    add_synchronization(++id, in_call);
    add_last_call(CUPTI_ACTIVITY_KIND_RUNTIME, SYNCHRONIZE);
    add_marker(RANGE_END, instant(), NULL);
}

// A _v2 client can choose its own fields, and then only the kind is in its usual place.
static void add_user_defined_kernel(void) {
    uint64_t fields[] = {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, now(), now(), ++id};
    memcpy(buffer + used, fields, sizeof fields);
    used += sizeof(KernelRecord);
}

static void fill_with_kernels(void) {
    static const char *names[] = {"even", "odd"};
    KernelRecord *records = (KernelRecord *)buffer;
    for (int index = 0; index < BURST; index++) {
        uint64_t end = now();
        records[index] = (KernelRecord){.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
                                        .start = end - 1000, .end = end,
                                        .gridX = 1, .gridY = 1, .gridZ = 1,
                                        .blockX = 1, .blockY = 1, .blockZ = 1,
                                        .correlationId = ++id, .name = names[index % 2]};
    }
    used = BURST * sizeof *records;
}

// The real _v2 needs a subscriber, which takes a GPU.
static CUptiResult next_record(CUpti_Activity **record) {
#ifndef CUPTI_API_VERSION
    if (version_2) return cuptiActivityGetNextRecord_v2(subscriber, buffer, used, record);
#endif
    return cuptiActivityGetNextRecord(buffer, used, record);
}

static void on_request(uint8_t **given, size_t *bytes, size_t *max_records) {
    *given = buffer;
    *bytes = used;
}

static void on_complete(CUcontext context, uint32_t stream, uint8_t *full, size_t bytes,
                        size_t valid_bytes) {
    CUpti_Activity *record = NULL;
    while (next_record(&record) == CUPTI_SUCCESS) walked++;
}

static void start_profiler(void) {
    uint64_t time;
    CALL(cuptiGetTimestamp, (&time), "");
    CALL(cuptiSubscribe, (&subscriber, NULL, NULL), "");
    CALL(cuptiEnableDomain, (1, subscriber, 2), "'enable':1,'callback_domain':2");
    CALL(cuptiEnableCallback, (0, subscriber, 1, DRIVER_LAUNCH), "'callback_id':%d", DRIVER_LAUNCH);
    CALL(cuptiActivityRegisterCallbacks, (on_request, on_complete), "'on_complete':" HEX,
         hex(on_complete));
    CALL(cuptiActivityEnable, (CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL),
         "'kind':'concurrent_kernel'");
    CALL(cuptiActivityEnable, (CUPTI_ACTIVITY_KIND_MEMCPY), "'kind':'memcpy'");
}

static void stop_profiler(void) {
    CALL(cuptiActivityDisable, (CUPTI_ACTIVITY_KIND_MEMCPY), "'kind':'memcpy'");
    CALL(cuptiActivityFlushAll, (1), "'flags':1");
    if (walked == 0) on_complete(NULL, 0, buffer, used, used);
// Without a GPU, the real 13.5 crashes in this call.
#if CUPTI_API_VERSION < 130000
    if (CALL(cuptiActivityGetNumDroppedRecords, (NULL, 0, &dropped), "") != 0) dropped = 0;
#endif
    CALL(cuptiUnsubscribe, (subscriber), "");
}

static bool has(char **words, const char *word) {
    while (*words && strcmp(*words, word) != 0) words++;
    return *words;
}

int main(int argc, char **argv) {
    ticks = has(argv, "ticks");
    api_records = !has(argv, "no-api");
    version_2 = has(argv, "v2");
    buffer = calloc(BURST, sizeof(KernelRecord));
    CUmodule module;
    CUfunction unnamed;
    register_kernel(NULL, scale, "_Z5scalePfi");
    cuModuleLoadData(&module, "");
    cuModuleGetFunction(&unnamed, module, "_Z4gemmv");
    gate();

    start_profiler();
    has(argv, "burst") ? fill_with_kernels() : work(unnamed);
    if (version_2) add_user_defined_kernel();
    stop_profiler();
    EXPECT("end", "'walked':%zu,'dropped':%zu", walked, dropped);
    gate();
}
