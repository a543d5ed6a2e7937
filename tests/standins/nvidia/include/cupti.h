// Our own declarations of the part of CUPTI that the stand-in has. The members have NVIDIA's
// names, so that one workload builds against this header and against the real one.
#pragma once
#include <cuda.h>
#include <cuda_runtime_api.h>

typedef int CUptiResult;
typedef void *CUpti_SubscriberHandle;

enum { CUPTI_SUCCESS = 0, CUPTI_ERROR_MAX_LIMIT_REACHED = 12 };
typedef enum {
    CUPTI_ACTIVITY_KIND_MEMCPY = 1,
    CUPTI_ACTIVITY_KIND_MEMSET = 2,
    CUPTI_ACTIVITY_KIND_DRIVER = 4,
    CUPTI_ACTIVITY_KIND_RUNTIME = 5,
    CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL = 10,
    CUPTI_ACTIVITY_KIND_MARKER = 12,
    CUPTI_ACTIVITY_KIND_MEMCPY2 = 22,
    CUPTI_ACTIVITY_KIND_SYNCHRONIZATION = 38,
    CUPTI_ACTIVITY_KIND_EXTERNAL_CORRELATION = 39,
    CUPTI_ACTIVITY_KIND_MEMORY2 = 49,
    CUPTI_ACTIVITY_KIND_GRAPH_TRACE = 51,
} CUpti_ActivityKind;

typedef struct {
    uint32_t kind;
} CUpti_Activity;

typedef struct {
    uint32_t kind;
    uint16_t unused_4, registersPerThread;
    uint64_t unused_8, start, end, unused_32;
    uint32_t deviceId, contextId, streamId, gridX, gridY, gridZ, blockX, blockY, blockZ;
    uint32_t staticSharedMemory, dynamicSharedMemory, unused_84[2], correlationId, unused_96[2];
    const char *name;
    uint64_t unused_112, queued, submitted, unused_136, graphNodeId;
    uint32_t unused_152, graphId, unused_160[12];
} KernelRecord;

typedef struct {
    uint32_t kind;
    uint8_t copyKind, srcKind, dstKind;
    uint64_t bytes, start, end;
    uint32_t deviceId, contextId, streamId, correlationId, runtimeCorrelationId, unused_52[3];
    uint64_t graphNodeId;
    uint32_t graphId, unused_76[5];
} CopyRecord;

typedef struct {
    uint32_t kind;
    uint8_t copyKind, srcKind, dstKind;
    uint64_t bytes, start, end;
    uint32_t deviceId, contextId, streamId, srcDeviceId, unused_48, dstDeviceId, unused_56;
    uint32_t correlationId, unused_64[8];
} PeerCopyRecord;

typedef struct {
    uint32_t kind, value;
    uint64_t bytes, start, end;
    uint32_t deviceId, contextId, streamId, correlationId;
    uint16_t unused_48, memoryKind;
    uint32_t unused_52[5], graphId, unused_76[3];
} MemsetRecord;

typedef struct {
    uint32_t kind, memoryOperationType, memoryKind, correlationId;
    uint64_t address, bytes, timestamp, unused_40;
    uint32_t processId, deviceId, contextId, streamId;
    const char *name;
    uint32_t isAsync, unused_76[13];
} MemoryRecord;

typedef struct {
    uint32_t kind, cbid;
    uint64_t start, end;
    uint32_t processId, threadId, correlationId, returnValue;
} CUpti_ActivityAPI;

typedef struct {
    uint32_t kind, flags;
    uint64_t timestamp;
    uint32_t id, objectKind;
    union {
        struct {
            uint32_t processId, threadId;
        } pt;
        uint32_t unused[3];
    } objectId;
    const char *name, *domain;
} CUpti_ActivityMarker2;

typedef struct {
    uint32_t kind, type;
    uint64_t start, end;
    uint32_t correlationId, contextId, streamId, unused_36[5];
} SynchronizationRecord;

typedef struct {
    uint32_t kind, externalKind;
    uint64_t externalId;
    uint32_t correlationId;
} CUpti_ActivityExternalCorrelation;

typedef struct {
    uint32_t kind, correlationId;
    uint64_t start, end;
    uint32_t deviceId, graphId, contextId, streamId, unused_40[4];
} GraphRecord;

typedef void (*BufferRequest)(uint8_t **buffer, size_t *bytes, size_t *max_records);
typedef void (*BufferComplete)(CUcontext context, uint32_t stream, uint8_t *buffer, size_t bytes,
                               size_t valid_bytes);

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *subscriber, void *callback, void *user_data);
CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle subscriber);
CUptiResult cuptiEnableDomain(uint32_t enable, CUpti_SubscriberHandle subscriber, int domain);
CUptiResult cuptiEnableCallback(uint32_t enable, CUpti_SubscriberHandle subscriber, int domain,
                                uint32_t id);
CUptiResult cuptiGetTimestamp(uint64_t *timestamp);
CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind);
CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind);
CUptiResult cuptiActivityRegisterCallbacks(BufferRequest request, BufferComplete complete);
CUptiResult cuptiActivityFlushAll(uint32_t flags);
CUptiResult cuptiActivityGetNextRecord(uint8_t *buffer, size_t valid_bytes,
                                       CUpti_Activity **record);
CUptiResult cuptiActivityGetNextRecord_v2(CUpti_SubscriberHandle subscriber, uint8_t *buffer,
                                          size_t valid_bytes, CUpti_Activity **record);
CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext context, uint32_t stream, size_t *dropped);
