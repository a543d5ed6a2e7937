// A stand-in CUPTI. It makes no records: a flush hands the client's buffer back as full, so the
// client fills it beforehand, as it must for the real library on a machine without a GPU.
#include <cupti.h>
#include <time.h>

static BufferRequest on_request;
static BufferComplete on_complete;

static size_t size_of(const CUpti_Activity *record) {
    switch (record->kind) {
    case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL: return sizeof(KernelRecord);
    case CUPTI_ACTIVITY_KIND_MEMCPY: return sizeof(CopyRecord);
    case CUPTI_ACTIVITY_KIND_MEMCPY2: return sizeof(PeerCopyRecord);
    case CUPTI_ACTIVITY_KIND_MEMSET: return sizeof(MemsetRecord);
    case CUPTI_ACTIVITY_KIND_MEMORY2: return sizeof(MemoryRecord);
    case CUPTI_ACTIVITY_KIND_MARKER: return sizeof(CUpti_ActivityMarker2);
    case CUPTI_ACTIVITY_KIND_SYNCHRONIZATION: return sizeof(SynchronizationRecord);
    case CUPTI_ACTIVITY_KIND_EXTERNAL_CORRELATION: return sizeof(CUpti_ActivityExternalCorrelation);
    case CUPTI_ACTIVITY_KIND_GRAPH_TRACE: return sizeof(GraphRecord);
    default: return sizeof(CUpti_ActivityAPI);
    }
}

// As in the real library, `*record` stays on the last record at the end of the buffer.
static CUptiResult step(uint8_t *buffer, size_t valid_bytes, CUpti_Activity **record) {
    uint8_t *next = *record ? (uint8_t *)*record + size_of(*record) : buffer;
    if (next >= buffer + valid_bytes) return CUPTI_ERROR_MAX_LIMIT_REACHED;
    *record = (CUpti_Activity *)next;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t *buffer, size_t valid_bytes,
                                       CUpti_Activity **record) {
    return step(buffer, valid_bytes, record);
}

CUptiResult cuptiActivityGetNextRecord_v2(CUpti_SubscriberHandle subscriber, uint8_t *buffer,
                                          size_t valid_bytes, CUpti_Activity **record) {
    return step(buffer, valid_bytes, record);
}

CUptiResult cuptiActivityRegisterCallbacks(BufferRequest request, BufferComplete complete) {
    on_request = request;
    on_complete = complete;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityFlushAll(uint32_t flags) {
    uint8_t *buffer;
    size_t bytes, max_records;
    on_request(&buffer, &bytes, &max_records);
    on_complete(NULL, 0, buffer, bytes, bytes);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext context, uint32_t stream, size_t *dropped) {
    *dropped = 7;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiGetTimestamp(uint64_t *timestamp) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    *timestamp = now.tv_sec * 1000000000ull + now.tv_nsec;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *subscriber, void *callback, void *user_data) {
    *subscriber = &on_request;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle subscriber) { return CUPTI_SUCCESS; }
CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) { return CUPTI_SUCCESS; }
CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) { return CUPTI_SUCCESS; }

CUptiResult cuptiEnableDomain(uint32_t enable, CUpti_SubscriberHandle subscriber, int domain) {
    return CUPTI_SUCCESS;
}

CUptiResult cuptiEnableCallback(uint32_t enable, CUpti_SubscriberHandle subscriber, int domain,
                                uint32_t id) {
    return CUPTI_SUCCESS;
}
