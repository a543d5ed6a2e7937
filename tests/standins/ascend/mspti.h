// Our own declarations of MSPTI's activity interface.
#pragma once
#include <stddef.h>
#include <stdint.h>

enum { MSPTI_END_OF_BUFFER = 3 };
enum {
    MSPTI_MARKER = 1,
    MSPTI_KERNEL,
    MSPTI_API,
    MSPTI_HCCL,
    MSPTI_MEMORY,
    MSPTI_MEMSET,
    MSPTI_MEMCPY,
    MSPTI_EXTERNAL_CORRELATION,
    MSPTI_COMMUNICATION,
};

// The fields are packed, so most 64-bit ones are unaligned.
#define RECORD struct __attribute__((packed, aligned(8)))

typedef RECORD {
    uint32_t kind, flag, source;
    uint64_t timestamp, id;
    uint32_t pid, tid;
    const char *name, *domain;
} MarkerRecord;

typedef RECORD {
    uint32_t kind;
    uint64_t start, end;
    uint32_t device, stream;
    uint64_t correlation;
    const char *type, *name;
} KernelRecord;

typedef RECORD {
    uint32_t kind;
    uint64_t start, end;
    uint32_t pid, tid;
    uint64_t correlation;
    const char *name;
} ApiRecord;

typedef RECORD {
    uint32_t kind, operation, memory_kind;
    uint64_t correlation, start, end, address, bytes;
    uint32_t pid, device, stream;
} MemoryRecord;

typedef RECORD {
    uint32_t kind, copy_kind;
    uint64_t bytes, start, end;
    uint32_t device, stream;
    uint64_t correlation;
    uint8_t async;
} CopyRecord;

typedef RECORD {
    uint32_t kind, type;
    uint64_t count;
    uint32_t device, stream;
    uint64_t start, end;
    const char *algorithm, *name, *communicator;
    uint64_t correlation;
} CommunicationRecord;

typedef void BufferRequested(uint8_t **buffer, size_t *bytes, size_t *most_records);
typedef void BufferCompleted(uint8_t *buffer, size_t bytes, size_t valid_bytes);

int msptiSubscribe(void **subscriber, void *callback, void *user_data);
int msptiUnsubscribe(void *subscriber);
int msptiActivityRegisterCallbacks(BufferRequested *requested, BufferCompleted *completed);
int msptiActivityEnable(int kind);
int msptiActivityDisable(int kind);
int msptiActivityFlushAll(uint32_t flags);
int msptiActivityGetNextRecord(uint8_t *buffer, size_t valid_bytes, void **record);
