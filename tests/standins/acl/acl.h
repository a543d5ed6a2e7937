// Our own declarations of the ACL calls that the stand-in implements.
// build.mk takes the names from this file: each declaration starts a line with its result type.
#pragma once
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef int32_t aclError;
typedef void *aclrtContext, *aclrtStream, *aclrtEvent, *aclrtDrvMemHandle;
typedef void *aclrtBinHandle, *aclrtFuncHandle, *aclmdlRI;
typedef void (*aclrtCallback)(void *user_data);

enum {
    ACL_SUCCESS = 0,
    ACL_ERROR_INVALID_PARAM = 100000,
    ACL_ERROR_RT_PARAM_INVALID = 107000,
    ACL_ERROR_RT_INVALID_DEVICEID = 107001,
    ACL_ERROR_RT_CONTEXT_NULL = 107002,
    ACL_ERROR_RT_REPORT_TIMEOUT = 107012,
    ACL_ERROR_RT_MEMORY_ALLOCATION = 207001,
    ACL_ERROR_RT_STREAM_SYNC_TIMEOUT = 507046,
    ACL_ERROR_RT_EVENT_SYNC_TIMEOUT = 507047,
};

enum {
    ACL_MEMCPY_HOST_TO_HOST,
    ACL_MEMCPY_HOST_TO_DEVICE,
    ACL_MEMCPY_DEVICE_TO_HOST,
    ACL_MEMCPY_DEVICE_TO_DEVICE,
    ACL_MEMCPY_DEFAULT,
    ACL_MEMCPY_HOST_TO_BUF_TO_DEVICE,
    ACL_MEMCPY_INNER_DEVICE_TO_DEVICE,
    ACL_MEMCPY_INTER_DEVICE_TO_DEVICE,
};

enum { ACL_MEM_LOCATION_TYPE_HOST, ACL_MEM_LOCATION_TYPE_DEVICE };

typedef struct {
    uint32_t id;
    int32_t type;
} aclrtMemLocation;

typedef struct {
    int32_t handle_type, allocation_type, attribute;
    aclrtMemLocation location;
    uint64_t reserved;
} aclrtPhysicalMemProp;

typedef struct {
    aclrtMemLocation dst, src;
    uint8_t reserved[16];
} aclrtMemcpyBatchAttr;

// The stand-in's own controls, which no real runtime has.
#define STANDIN_DEVICES 2
#define STANDIN_MEMORY (16ull << 30) // A larger request fails with ACL_ERROR_RT_MEMORY_ALLOCATION.
// How long every sync sleeps; 0 at first. A sync whose timeout is shorter fails after that timeout.
void standinSetSyncMicroseconds(uint64_t microseconds);
// Every sync of the calling thread runs `hook`, which may block or make calls. Null removes it.
void standinSetSyncHook(aclrtCallback hook, void *user_data);

// Start-up. The tracer does not probe these; real clients need them.
aclError aclInit(const char *config);
aclError aclFinalize(void);
const char *aclrtGetSocName(void);
const char *aclGetRecentErrMsg(void);
aclError aclsysGetCANNVersion(int32_t package, char *version);
aclError aclsysGetVersionStr(const char *package, char *version);

// Memory. A size of 0, or a free of what is not live, fails with ACL_ERROR_INVALID_PARAM.
aclError aclrtMalloc(void **address, size_t bytes, int32_t policy);
aclError aclrtMallocAlign32(void **address, size_t bytes, int32_t policy);
aclError aclrtMallocCached(void **address, size_t bytes, int32_t policy);
aclError aclrtMallocWithCfg(void **address, size_t bytes, int32_t policy, void *config);
aclError aclrtMallocForTaskScheduler(void **address, size_t bytes, int32_t policy, void *config);
aclError aclrtMallocHost(void **address, size_t bytes);
aclError aclrtMallocHostWithCfg(void **address, size_t bytes, void *config);
aclError aclrtFree(void *address);
aclError aclrtFreeWithDevSync(void *address);
aclError aclrtFreeHost(void *address);
aclError aclrtFreeHostWithDevSync(void *address);
aclError aclrtHostRegister(void *address, size_t bytes, int32_t type, void **device_address);
aclError aclrtHostRegisterV2(void *address, size_t bytes, uint32_t flags);
aclError aclrtHostUnregister(void *address);
aclError aclrtMemFlush(void *address, size_t bytes);
aclError aclrtMemInvalidate(void *address, size_t bytes);
aclError aclrtGetMemInfo(int32_t attribute, size_t *free_bytes, size_t *total);

// Virtual memory and sharing. Any non-zero shareable handle can be imported, in any process.
aclError aclrtReserveMemAddress(void **address, size_t bytes, size_t alignment, void *wanted,
                                uint64_t flags);
aclError aclrtReserveMemAddressNoUCMemory(void **address, size_t bytes, size_t alignment,
                                          void *wanted, uint64_t flags);
aclError aclrtReleaseMemAddress(void *address);
aclError aclrtMallocPhysical(aclrtDrvMemHandle *handle, size_t bytes,
                             const aclrtPhysicalMemProp *properties, uint64_t flags);
aclError aclrtFreePhysical(aclrtDrvMemHandle handle);
aclError aclrtMapMem(void *address, size_t bytes, size_t offset, aclrtDrvMemHandle handle,
                     uint64_t flags);
aclError aclrtUnmapMem(void *address);
aclError aclrtMemExportToShareableHandle(aclrtDrvMemHandle handle, int32_t type, uint64_t flags,
                                         uint64_t *shareable);
aclError aclrtMemImportFromShareableHandle(uint64_t shareable, int32_t device,
                                           aclrtDrvMemHandle *handle);
aclError aclrtMemSetPidToShareableHandle(uint64_t shareable, int32_t *pids, size_t count);
aclError aclrtMemExportToShareableHandleV2(aclrtDrvMemHandle handle, uint64_t flags, int32_t type,
                                           void *shareable);
aclError aclrtMemImportFromShareableHandleV2(void *shareable, int32_t type, uint64_t flags,
                                             aclrtDrvMemHandle *handle);
aclError aclrtIpcMemGetExportKey(void *address, size_t bytes, char *key, size_t key_length,
                                 uint64_t flags);
aclError aclrtIpcMemImportByKey(void **address, const char *key, uint64_t flags);
aclError aclrtIpcMemClose(const char *key);

// Copies happen at once. One larger than its destination fails with ACL_ERROR_INVALID_PARAM.
aclError aclrtMemcpy(void *dst, size_t dst_max, const void *src, size_t bytes, int32_t kind);
aclError aclrtMemcpyAsync(void *dst, size_t dst_max, const void *src, size_t bytes, int32_t kind,
                          aclrtStream stream);
aclError aclrtMemcpyAsyncWithCondition(void *dst, size_t dst_max, const void *src, size_t bytes,
                                       int32_t kind, aclrtStream stream);
aclError aclrtMemcpy2d(void *dst, size_t dst_pitch, const void *src, size_t src_pitch, size_t width,
                       size_t height, int32_t kind);
aclError aclrtMemcpy2dAsync(void *dst, size_t dst_pitch, const void *src, size_t src_pitch,
                            size_t width, size_t height, int32_t kind, aclrtStream stream);
aclError aclrtMemcpyBatch(void **dsts, size_t *dst_maxes, void **srcs, size_t *sizes, size_t count,
                          aclrtMemcpyBatchAttr *attributes, size_t *attribute_starts,
                          size_t attribute_count, size_t *failed_index);
aclError aclrtMemcpyBatchAsync(void **dsts, size_t *dst_maxes, void **srcs, size_t *sizes,
                               size_t count, aclrtMemcpyBatchAttr *attributes,
                               size_t *attribute_starts, size_t attribute_count,
                               size_t *failed_index, aclrtStream stream);
aclError aclrtMemcpyBatchV2(void **dsts, size_t *dst_maxes, void **srcs, size_t *sizes, size_t count,
                            aclrtMemcpyBatchAttr *attributes, size_t *attribute_starts,
                            size_t attribute_count);
aclError aclrtMemcpyBatchAsyncV2(void **dsts, size_t *dst_maxes, void **srcs, size_t *sizes,
                                 size_t count, aclrtMemcpyBatchAttr *attributes,
                                 size_t *attribute_starts, size_t attribute_count,
                                 aclrtStream stream);
aclError aclrtMemset(void *address, size_t max_bytes, int32_t value, size_t bytes);
aclError aclrtMemsetAsync(void *address, size_t max_bytes, int32_t value, size_t bytes,
                          aclrtStream stream);

// Devices and contexts. Only the two getters insist that the thread has a device.
aclError aclrtSetDevice(int32_t device);
aclError aclrtGetDevice(int32_t *device);
aclError aclrtGetDeviceCount(uint32_t *count);
aclError aclrtResetDevice(int32_t device);
aclError aclrtResetDeviceForce(int32_t device);
aclError aclrtCreateContext(aclrtContext *context, int32_t device);
aclError aclrtDestroyContext(aclrtContext context);
aclError aclrtSetCurrentContext(aclrtContext context);
aclError aclrtGetCurrentContext(aclrtContext *context);

// Streams and events. Any value serves as a stream, except to destroy it.
aclError aclrtCreateStream(aclrtStream *stream);
aclError aclrtCreateStreamWithConfig(aclrtStream *stream, uint32_t priority, uint32_t flags);
aclError aclrtDestroyStream(aclrtStream stream);
aclError aclrtDestroyStreamForce(aclrtStream stream);
aclError aclrtStreamGetId(aclrtStream stream, int32_t *id);
aclError aclrtCreateEvent(aclrtEvent *event);
aclError aclrtCreateEventWithFlag(aclrtEvent *event, uint32_t flags);
aclError aclrtCreateEventExWithFlag(aclrtEvent *event, uint32_t flags);
aclError aclrtDestroyEvent(aclrtEvent event);
aclError aclrtRecordEvent(aclrtEvent event, aclrtStream stream);
aclError aclrtResetEvent(aclrtEvent event, aclrtStream stream);
aclError aclrtStreamWaitEvent(aclrtStream stream, aclrtEvent event);
aclError aclrtQueryEventStatus(aclrtEvent event, int32_t *status);
aclError aclrtEventGetTimestamp(aclrtEvent event, uint64_t *timestamp);
aclError aclrtEventElapsedTime(float *milliseconds, aclrtEvent start, aclrtEvent end);

// Timeouts are in milliseconds; -1 is none.
aclError aclrtSynchronizeStream(aclrtStream stream);
aclError aclrtSynchronizeStreamWithTimeout(aclrtStream stream, int32_t timeout);
aclError aclrtSynchronizeEvent(aclrtEvent event);
aclError aclrtSynchronizeEventWithTimeout(aclrtEvent event, int32_t timeout);
aclError aclrtSynchronizeDevice(void);
aclError aclrtSynchronizeDeviceWithTimeout(int32_t timeout);

// Kernels compute nothing. Any value serves as a binary; a null function or 0 blocks is an error.
aclError aclrtBinaryLoadFromFile(const char *path, void *options, aclrtBinHandle *binary);
aclError aclrtBinaryGetFunction(aclrtBinHandle binary, const char *name, aclrtFuncHandle *function);
aclError aclrtBinaryGetFunctionByEntry(aclrtBinHandle binary, uint64_t entry,
                                       aclrtFuncHandle *function);
aclError aclrtLaunchKernel(aclrtFuncHandle function, uint32_t blocks, const void *arguments,
                           size_t argument_bytes, aclrtStream stream);
aclError aclrtLaunchKernelV2(aclrtFuncHandle function, uint32_t blocks, const void *arguments,
                             size_t argument_bytes, void *config, aclrtStream stream);
aclError aclrtLaunchKernelWithConfig(aclrtFuncHandle function, uint32_t blocks, aclrtStream stream,
                                     void *config, void *arguments, void *reserved);
aclError aclrtLaunchKernelWithHostArgs(aclrtFuncHandle function, uint32_t blocks, aclrtStream stream,
                                       void *config, void *arguments, size_t argument_bytes,
                                       void *placeholders, size_t placeholder_count);
aclError aclrtLaunchKernelWithArgsArray(aclrtFuncHandle function, uint32_t blocks,
                                        aclrtStream stream, void *config, void **arguments);

// LaunchHostFunc runs the callback at once. LaunchCallback queues it, and each Process call runs
// one, or waits out its timeout. A callback may throw, longjmp or end its thread.
aclError aclrtLaunchHostFunc(aclrtStream stream, aclrtCallback callback, void *user_data);
aclError aclrtLaunchCallback(aclrtCallback callback, void *user_data, int32_t block_type,
                             aclrtStream stream);
aclError aclrtProcessReport(int32_t timeout);
aclError aclrtProcessHostFunc(int32_t timeout);

// Graphs. A replay does nothing.
aclError aclmdlRICaptureBegin(aclrtStream stream, int32_t mode);
aclError aclmdlRICaptureGetInfo(aclrtStream stream, int32_t *status, aclmdlRI *graph);
aclError aclmdlRICaptureEnd(aclrtStream stream, aclmdlRI *graph);
aclError aclmdlRIExecuteAsync(aclmdlRI graph, aclrtStream stream);
aclError aclmdlRIExecute(aclmdlRI graph, int32_t timeout);
aclError aclmdlRIDestroy(aclmdlRI graph);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
