// Lays out activity records from whichever cupti.h is on the include path, the real one or ours,
// and prints the fields that the tracer should find in each.
#pragma once
#include <cupti.h>
#include <pthread.h>

#include "expect.h"

#if CUPTI_API_VERSION >= 130000
typedef CUpti_ActivityKernel13 KernelRecord;
typedef CUpti_ActivityMemcpy7 CopyRecord;
typedef CUpti_ActivityMemcpyPtoP5 PeerCopyRecord;
typedef CUpti_ActivityMemset5 MemsetRecord;
#elif CUPTI_API_VERSION > 18
typedef CUpti_ActivityKernel9 KernelRecord;
typedef CUpti_ActivityMemcpy6 CopyRecord;
typedef CUpti_ActivityMemcpyPtoP4 PeerCopyRecord;
typedef CUpti_ActivityMemset4 MemsetRecord;
#elif CUPTI_API_VERSION == 18
typedef CUpti_ActivityKernel8 KernelRecord;
typedef CUpti_ActivityMemcpy5 CopyRecord;
typedef CUpti_ActivityMemcpyPtoP4 PeerCopyRecord;
typedef CUpti_ActivityMemset4 MemsetRecord;
#endif

#if CUPTI_API_VERSION > 18
typedef CUpti_ActivityMemory4 MemoryRecord;
typedef CUpti_ActivitySynchronization2 SynchronizationRecord;
typedef CUpti_ActivityGraphTrace2 GraphRecord;
#elif CUPTI_API_VERSION == 18
typedef CUpti_ActivityMemory3 MemoryRecord;
typedef CUpti_ActivitySynchronization SynchronizationRecord;
typedef CUpti_ActivityGraphTrace GraphRecord;
#endif

enum { DEVICE = 1, CONTEXT = 3, STREAM = 14 };

// Two readings of the profiler's clock.
struct span {
    uint64_t start, end;
};

static uint8_t *buffer;
static size_t used;

// Appends a record, as `record`, and prints it around the statements that fill it in.
#define RECORD(Type, id, shown, ...)                                 \
    do {                                                             \
        Type *record = (Type *)(buffer + used);                      \
        used += sizeof *record;                                      \
        record->kind = id;                                           \
        say("{'type':'profiler','kind':'" shown "','fields':{");     \
        const char *comma = "";                                      \
        __VA_ARGS__;                                                 \
        say("}}\n");                                                 \
    } while (0)

#define SHOW(field, format, ...) (say("%s'" field "':" format, comma, ##__VA_ARGS__), comma = ",")
#define SET(member, field, value) SHOW(field, "%llu", (unsigned long long)(record->member = value))
#define SET_TEXT(member, field, value) SHOW(field, "'%s'", record->member = value)
#define SET_3(member, field, size)                                                     \
    SHOW(field, "[%u,%u,%u]", record->member##X = size.x, record->member##Y = size.y, \
         record->member##Z = size.z)
#define SET_SPAN(span) SET(start, "start", span.start), SET(end, "end", span.end)
#define SET_ID(id) SET(correlationId, "correlation_id", id)
#define SET_STREAM() SET(contextId, "context", CONTEXT), SET(streamId, "stream", STREAM)
#define SET_PLACE() SET(deviceId, "device", DEVICE), SET_STREAM()

static void add_kernel(uint32_t id, struct span span, const char *name, dim3 grid, dim3 block,
                       uint32_t graph) {
    RECORD(KernelRecord, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, "kernel", SET_ID(id),
           SET_SPAN(span), SET_PLACE(), SET_TEXT(name, "name", name), SET_3(grid, "grid", grid),
           SET_3(block, "block", block), SET(registersPerThread, "registers", 300),
           SET(staticSharedMemory, "static_shared_bytes", 48),
           SET(dynamicSharedMemory, "dynamic_shared_bytes", 2048),
           SET(queued, "queued", span.start - 20), SET(submitted, "submitted", span.start - 10),
           SET(graphId, "graph_id", graph),
           SET(graphNodeId, "graph_node_id", (uint64_t)graph << 32));
}

static void add_copy(uint32_t id, struct span span, uint64_t bytes, uint32_t graph) {
    RECORD(CopyRecord, CUPTI_ACTIVITY_KIND_MEMCPY, "copy", SET_ID(id), SET_SPAN(span), SET_PLACE(),
           SET(bytes, "bytes", bytes), SET(copyKind, "copy_kind", 1),
           SHOW("direction", "'host_to_device'"), SET(srcKind, "src_kind", 2),
           SET(dstKind, "dst_kind", 3), SET(runtimeCorrelationId, "runtime_correlation_id", 61),
           SET(graphId, "graph_id", graph), SET(graphNodeId, "graph_node_id", 63));
}

static void add_peer_copy(uint32_t id, struct span span, uint64_t bytes) {
    RECORD(PeerCopyRecord, CUPTI_ACTIVITY_KIND_MEMCPY2, "copy", SET_ID(id), SET_SPAN(span),
           SET_PLACE(), SET(bytes, "bytes", bytes), SET(copyKind, "copy_kind", 10),
           SHOW("direction", "'device_to_device'"), SET(srcKind, "src_kind", 3),
           SET(dstKind, "dst_kind", 4), SET(srcDeviceId, "src_device", 5),
           SET(dstDeviceId, "dst_device", 6));
}

static void add_memset(uint32_t id, struct span span, uint32_t value, uint64_t bytes,
                       uint32_t graph) {
    RECORD(MemsetRecord, CUPTI_ACTIVITY_KIND_MEMSET, "memset", SET_ID(id), SET_SPAN(span),
           SET_PLACE(), SET(value, "value", value), SET(bytes, "bytes", bytes),
           SET(memoryKind, "memory_kind", 5), SET(graphId, "graph_id", graph));
}

static void add_allocation(uint32_t id, uint64_t time, void *address, uint64_t bytes) {
    RECORD(MemoryRecord, CUPTI_ACTIVITY_KIND_MEMORY2, "memory", SET_ID(id), SET_PLACE(),
           SET(timestamp, "timestamp", time), SET(memoryOperationType, "operation", 1),
           SET(memoryKind, "memory_kind", 3), SET(bytes, "bytes", bytes),
           SHOW("address", HEX, hex(record->address = hex(address))),
           SET(processId, "process_id", getpid()), SET(isAsync, "async", 1));
}

// CUPTI's thread id is the low half of pthread_self(), not the kernel's.
static void add_api(CUpti_ActivityKind kind, uint32_t callback, uint32_t id, struct span span) {
    RECORD(CUpti_ActivityAPI, kind, "api", SET_ID(id), SET_SPAN(span), SET(cbid, "cbid", callback),
           SET(processId, "process_id", getpid()), SET(threadId, "thread_id", pthread_self()),
           SET(returnValue, "return_value", callback == 0 ? 600 : 0));
}

static void add_marker(uint32_t flags, uint64_t time, const char *name) {
    RECORD(CUpti_ActivityMarker2, CUPTI_ACTIVITY_KIND_MARKER, "marker", SET(flags, "flags", flags),
           SET(timestamp, "timestamp", time), SET(id, "id", 77), SET(objectKind, "object_kind", 2),
           name ? SET_TEXT(name, "name", name) : SHOW("name", "null"),
           SET_TEXT(domain, "domain", "training"), record->objectId.pt.processId = getpid());
}

static void add_synchronization(uint32_t id, struct span span) {
    RECORD(SynchronizationRecord, CUPTI_ACTIVITY_KIND_SYNCHRONIZATION, "synchronization",
           SET_ID(id), SET_SPAN(span), SET_STREAM(), SET(type, "type", 4));
}

static void add_external_correlation(uint32_t id) {
    RECORD(CUpti_ActivityExternalCorrelation, CUPTI_ACTIVITY_KIND_EXTERNAL_CORRELATION,
           "external_correlation", SET_ID(id), SET(externalKind, "external_kind", 3),
           SET(externalId, "external_id", 5ull << 40));
}

static void add_graph(uint32_t id, struct span span, uint32_t graph) {
    RECORD(GraphRecord, CUPTI_ACTIVITY_KIND_GRAPH_TRACE, "graph", SET_ID(id), SET_SPAN(span),
           SET_PLACE(), SET(graphId, "graph_id", graph));
}
