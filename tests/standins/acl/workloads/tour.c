// Makes every call in the ACL catalog, and prints what it passed and what it got back.
#include <stdarg.h>
#include <string.h>

#include "check.h"

// The format is the inside of a JSON object, with ' for ". It is evaluated after the call.
#define CALL(call, ...) do { aclError result = call; describe(#call, result, __VA_ARGS__); } while (0)

__attribute__((format(printf, 3, 4)))
static void describe(const char *call, aclError result, const char *format, ...) {
    char text[512];
    va_list values;
    va_start(values, format);
    vsnprintf(text, sizeof text, format, values);
    va_end(values);
    for (char *quote = text; (quote = strchr(quote, '\''));) *quote = '"';
    printf("{\"name\":\"%.*s\",\"result\":%d,\"args\":{%s}}\n", (int)strcspn(call, "("), call, result, text);
}

static char host[4 * KIB];
static void *const config = (void *)0xc0f1;
static void *block, *stream, *event;

static void devices(void) {
    void *context;
    int32_t device;
    uint32_t count;
    CALL(aclrtGetDevice(&device), "'device':null");
    CALL(aclrtGetDeviceCount(&count), "'count':%u", count);
    CALL(aclrtSetDevice(-3), "'device':-3");
    // A caller may leave anything in the upper half of a register that holds 32 bits.
    aclError (*volatile set_device)(uint64_t) = (void *)aclrtSetDevice;
    describe("aclrtSetDevice", set_device(0xdeadbeef00000001), "'device':1");
    CALL(aclrtGetDevice(&device), "'device':%d", device);
    CALL(aclrtCreateContext(&context, 1), "'context':'%p','device':1", context);
    CALL(aclrtSetCurrentContext(context), "'context':'%p'", context);
    CALL(aclrtGetCurrentContext(&context), "'context':'%p'", context);
    CALL(aclrtDestroyContext(context), "'context':'%p'", context);
    CALL(aclrtResetDevice(1), "'device':1");
    CALL(aclrtResetDeviceForce(1), "'device':1");
    CALL(aclrtSetDevice(0), "'device':0");
}

static void streams_and_events(void) {
    void *other, *later;
    int32_t pair[2] = {0, -1}; // The neighbour of a 32-bit output is no part of it.
    uint64_t time;
    float elapsed;
    CALL(aclrtCreateStream(&other), "'stream':'%p'", other);
    CALL(aclrtDestroyStream(other), "'stream':'%p'", other);
    CALL(aclrtCreateStreamWithConfig(&other, 3, 0x80000001), "'priority':3,'flags':2147483649");
    CALL(aclrtDestroyStreamForce(other), "'stream':'%p'", other);
    CALL(aclrtCreateStream(&stream), "'stream':'%p'", stream);
    CALL(aclrtStreamGetId(stream, pair), "'stream_id':%d", pair[0]);
    CALL(aclrtCreateEvent(&event), "'event':'%p'", event);
    CALL(aclrtCreateEventWithFlag(&other, 8), "'event':'%p','flags':8", other);
    CALL(aclrtCreateEventExWithFlag(&later, 1), "'event':'%p','flags':1", later);
    CALL(aclrtRecordEvent(event, stream), "'event':'%p','stream':'%p'", event, stream);
    CALL(aclrtStreamWaitEvent(stream, event), "'event':'%p','stream':'%p'", event, stream);
    CALL(aclrtQueryEventStatus(event, pair), "'status':%d", pair[0]);
    CALL(aclrtEventGetTimestamp(event, &time), "'timestamp':%lu", time);
    CALL(aclrtEventElapsedTime(&elapsed, other, later), "'milliseconds':%.1f,'end_event':'%p'", elapsed, later);
    CALL(aclrtResetEvent(event, stream), "'event':'%p','stream':'%p'", event, stream);
    CALL(aclrtDestroyEvent(other), "'event':'%p'", other);
}

static void syncs(void) {
    CALL(aclrtSynchronizeStream(stream), "'stream':'%p'", stream);
    CALL(aclrtSynchronizeEvent(event), "'event':'%p'", event);
    CALL(aclrtSynchronizeDevice(), " ");
    standinSetSyncMicroseconds(2000);
    CALL(aclrtSynchronizeStreamWithTimeout(stream, 1), "'stream':'%p','timeout':1", stream);
    CALL(aclrtSynchronizeEventWithTimeout(event, -1), "'event':'%p','timeout':-1", event);
    CALL(aclrtSynchronizeDeviceWithTimeout(5000), "'timeout':5000");
}

static void memory(void) {
    void *other, *view;
    size_t free_bytes, total;
    CALL(aclrtMalloc(&block, 4096, 2), "'address':'%p','bytes':4096,'policy':2", block);
    CALL(aclrtMalloc(&block, TOO_MUCH, 0), "'address':null,'bytes':%lu", TOO_MUCH);
    CALL(aclrtMallocAlign32(&other, 101, 0), "'address':'%p','bytes':101", other);
    CALL(aclrtFree(other), "'address':'%p'", other);
    CALL(aclrtMallocCached(&other, 102, 1), "'address':'%p','bytes':102", other);
    CALL(aclrtMemFlush(other, 51), "'address':'%p','bytes':51", other);
    CALL(aclrtMemInvalidate(other, 52), "'address':'%p','bytes':52", other);
    CALL(aclrtFreeWithDevSync(other), "'address':'%p'", other);
    CALL(aclrtMallocWithCfg(&other, 103, 3, config), "'address':'%p','bytes':103,'config':'%p'", other, config);
    CALL(aclrtMallocForTaskScheduler(&other, 104, 4, config), "'address':'%p','bytes':104,'policy':4", other);
    CALL(aclrtMallocHost(&other, 105), "'address':'%p','bytes':105", other);
    CALL(aclrtFreeHost(other), "'address':'%p'", other);
    CALL(aclrtMallocHostWithCfg(&other, 106, config), "'address':'%p','bytes':106", other);
    CALL(aclrtFreeHostWithDevSync(other), "'address':'%p'", other);
    CALL(aclrtHostRegister(host, 107, 1, &view), "'bytes':107,'device_address':'%p'", view);
    CALL(aclrtHostRegisterV2(host, 108, 2), "'address':'%p','bytes':108,'flags':2", host);
    CALL(aclrtHostUnregister(host), "'address':'%p'", host);
    CALL(aclrtGetMemInfo(1, &free_bytes, &total), "'attribute':1,'free':%zu,'total':%zu", free_bytes, total);
}

// A key is kept only as this digest.
static uint64_t fnv1a(const char *text) {
    uint64_t hash = 0xcbf29ce484222325;
    while (*text) hash = (hash ^ (unsigned char)*text++) * 0x100000001b3;
    return hash;
}

static void virtual_memory(void) {
    aclrtPhysicalMemProp properties = {.attribute = 4, .location = {1, ACL_MEM_LOCATION_TYPE_DEVICE}};
    void *range, *handle, *other;
    uint64_t shareable, fabric[16];
    int32_t pid = getpid();
    char key[65];
    CALL(aclrtReserveMemAddressNoUCMemory(&range, MIB, 0, NULL, 1), "'address':'%p','flags':1", range);
    CALL(aclrtReleaseMemAddress(range), "'address':'%p'", range);
    CALL(aclrtReserveMemAddress(&range, 4 * MIB, 64, NULL, 0), "'address':'%p','bytes':4194304,'alignment':64", range);
    CALL(aclrtMallocPhysical(&handle, 2 * MIB, &properties, 0), "'handle':'%p','device':1,'location':'device'", handle);
    CALL(aclrtMapMem(range, 2 * MIB, 0, handle, 5), "'address':'%p','handle':'%p','flags':5", range, handle);
    CALL(aclrtMemExportToShareableHandle(handle, 0, 0, &shareable), "'shareable':'%#lx'", shareable);
    CALL(aclrtMemSetPidToShareableHandle(shareable, &pid, 1), "'shareable':'%#lx','count':1", shareable);
    CALL(aclrtMemImportFromShareableHandle(shareable, 1, &other), "'device':1,'handle':'%p'", other);
    CALL(aclrtMemExportToShareableHandleV2(handle, 0, 2, fabric), "'handle':'%p','share_type':2", handle);
    CALL(aclrtMemImportFromShareableHandleV2(fabric, 2, 0, &other), "'handle':'%p'", other);
    CALL(aclrtUnmapMem(range), "'address':'%p'", range);
    CALL(aclrtFreePhysical(handle), "'handle':'%p'", handle);
    CALL(aclrtIpcMemGetExportKey(block, 4096, key, sizeof key, 0), "'bytes':4096,'key_length':65");
    CALL(aclrtIpcMemImportByKey(&other, key, 0), "'address':'%p','key':'%#lx'", other, fnv1a(key));
    CALL(aclrtIpcMemClose(key), "'key':'%#lx'", fnv1a(key));
}

// From the seventh on x86-64, and from the ninth on arm64, arguments are on the stack.
static void copies(void) {
    void *dsts[] = {block, (char *)block + KIB}, *srcs[] = {host, host + KIB};
    size_t room[] = {KIB, KIB}, sizes[] = {11, 22}, starts[] = {0}, failed;
    aclrtMemcpyBatchAttr to_device = {.dst = {0, ACL_MEM_LOCATION_TYPE_DEVICE}};
    CALL(aclrtMemcpy(block, 4096, host, 201, 1), "'dst':'%p','dst_max':4096,'src':'%p','bytes':201,'direction':'host_to_device'", block, host);
    CALL(aclrtMemcpy(block, 10, host, 202, 1), "'dst_max':10,'bytes':202");
    CALL(aclrtMemcpyAsync(host, 4096, block, 203, 2, stream), "'bytes':203,'direction':'device_to_host','stream':'%p'", stream);
    CALL(aclrtMemcpyAsyncWithCondition(block, 4096, block, 204, 3, stream), "'direction':'device_to_device','stream':'%p'", stream);
    CALL(aclrtMemcpy2d(host, 64, host + KIB, 48, 32, 5, 0), "'dst_pitch':64,'src_pitch':48,'width':32,'height':5,'direction':'host_to_host'");
    CALL(aclrtMemcpy2dAsync(host, 64, block, 48, 31, 6, 2, stream), "'width':31,'height':6,'direction':'device_to_host','stream':'%p'", stream);
    CALL(aclrtMemcpyBatch(dsts, room, srcs, sizes, 2, &to_device, starts, 1, &failed), "'sizes':[11,22],'count':2,'attribute_count':1,'failed_index':'%p'", (void *)&failed);
    CALL(aclrtMemcpyBatchAsync(dsts, room, srcs, sizes, 2, &to_device, starts, 1, &failed, stream), "'sizes':[11,22],'stream':'%p'", stream);
    CALL(aclrtMemcpyBatchV2(dsts, room, srcs, sizes, 1, &to_device, starts, 1), "'sizes':[11],'attribute_starts':[0]");
    CALL(aclrtMemcpyBatchAsyncV2(dsts, room, srcs, sizes, 2, &to_device, starts, 1, stream), "'count':2,'stream':'%p'", stream);
    CALL(aclrtMemset(block, 4096, -1, 205), "'address':'%p','max_bytes':4096,'value':-1,'bytes':205", block);
    CALL(aclrtMemsetAsync(block, 4096, 9, 206, stream), "'value':9,'bytes':206,'stream':'%p'", stream);
}

static void nothing(void *user_data) {}

static void launches(void) {
    void *binary = (void *)0xb1, *kernel, *graph;
    CALL(aclrtBinaryGetFunctionByEntry(binary, 77, &kernel), "'entry':77,'function':'%p'", kernel);
    CALL(aclrtBinaryGetFunction(binary, "add", &kernel), "'name':'add','function':'%p'", kernel);
    CALL(aclrtLaunchKernel(kernel, 1, host, 16, stream), "'function':'%p','grid_x':1,'stream':'%p'", kernel, stream);
    CALL(aclrtLaunchKernelV2(kernel, 2, host, 16, config, stream), "'grid_x':2,'stream':'%p'", stream);
    CALL(aclrtLaunchKernelWithConfig(kernel, 3, stream, config, host, NULL), "'grid_x':3,'stream':'%p'", stream);
    CALL(aclrtLaunchKernelWithHostArgs(kernel, 4, stream, config, host, 24, host, 2), "'argument_bytes':24,'placeholder_count':2");
    CALL(aclrtLaunchKernelWithArgsArray(kernel, 5, stream, config, &block), "'grid_x':5,'stream':'%p'", stream);
    CALL(aclrtLaunchHostFunc(stream, nothing, host), "'callback':'%p','user_data':'%p'", (void *)nothing, host);
    CALL(aclrtLaunchCallback(nothing, host, 1, stream), "'block_type':1,'stream':'%p'", stream);
    CALL(aclrtProcessReport(-1), "'timeout':-1");
    CALL(aclrtLaunchCallback(nothing, host, 0, stream), "'block_type':0");
    CALL(aclrtProcessHostFunc(100), "'timeout':100");
    CALL(aclmdlRICaptureBegin(stream, 2), "'stream':'%p','mode':2", stream);
    CALL(aclmdlRICaptureEnd(stream, &graph), "'graph':'%p'", graph);
    CALL(aclmdlRIExecuteAsync(graph, stream), "'graph':'%p','stream':'%p'", graph, stream);
    CALL(aclmdlRIExecute(graph, 30), "'graph':'%p','timeout':30", graph);
    CALL(aclmdlRIDestroy(graph), "'graph':'%p'", graph);
}

int main(void) {
    gate();
    devices();
    streams_and_events();
    syncs();
    memory();
    virtual_memory();
    copies();
    launches();
}
