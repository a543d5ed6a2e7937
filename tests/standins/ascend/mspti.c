// A stand-in for a preloaded libmspti: it wraps runtime functions under their own names, and hands
// out records with wall-clock times. For one thread.
#include "mspti.h"

#include <dlfcn.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "acl/acl.h"
#include "hccl.h"

#define NEXT(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))
#define ADD(type, ...) add(&(type){__VA_ARGS__}, sizeof(type))

static const size_t SIZES[] = {
    [MSPTI_MARKER] = sizeof(MarkerRecord), [MSPTI_KERNEL] = sizeof(KernelRecord),
    [MSPTI_API] = sizeof(ApiRecord),       [MSPTI_MEMORY] = sizeof(MemoryRecord),
    [MSPTI_MEMCPY] = sizeof(CopyRecord),   [MSPTI_COMMUNICATION] = sizeof(CommunicationRecord),
};

static BufferRequested *request;
static BufferCompleted *complete;
static uint8_t *buffer;
static size_t capacity, valid;
static uint32_t enabled;
static uint64_t correlation;

static uint64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_REALTIME, &time);
    return time.tv_sec * 1000000000ull + time.tv_nsec;
}

static void flush(void) {
    if (buffer) complete(buffer, capacity, valid);
    buffer = NULL;
    capacity = valid = 0;
}

static void add(const void *record, size_t bytes) {
    uint32_t kind;
    memcpy(&kind, record, sizeof kind);
    if (!(enabled >> kind & 1)) return;
    if (valid + bytes > capacity) {
        size_t most_records;
        flush();
        request(&buffer, &capacity, &most_records);
    }
    memcpy(buffer + valid, record, bytes);
    valid += bytes;
}

// Records the host's side of a task and gives the task's start. The pauses keep both well inside
// the traced call, so that no join depends on the last microsecond of a conversion between clocks.
static uint64_t submit(const char *name) {
    usleep(5000);
    uint64_t start = now();
    ADD(ApiRecord, MSPTI_API, start, start + 100, getpid(), gettid(), ++correlation, name);
    usleep(5000);
    return start + 20000;
}

int aclrtLaunchKernelWithHostArgs(void *function, uint32_t blocks, void *stream, void *config,
                                  void *arguments, size_t argument_bytes, void *placeholders,
                                  size_t placeholder_count) {
    int result =
        NEXT(aclrtLaunchKernelWithHostArgs)(function, blocks, stream, config, arguments,
                                            argument_bytes, placeholders, placeholder_count);
    uint64_t start = submit("launch");
    ADD(KernelRecord, MSPTI_KERNEL, start, start + 1000 * correlation, 1, 7, correlation,
        "KERNEL_AIVEC", (const char *)function);
    return result;
}

int HcclAllReduce(void *src, void *dst, uint64_t count, int type, int op, HcclComm comm,
                  void *stream) {
    return NEXT(HcclAllReduce)(src, dst, count, type, op, comm, stream);
}

void report_all_reduce(uint64_t count, int type) {
    uint64_t start = submit("hcom_allReduce_");
    ADD(CommunicationRecord, MSPTI_COMMUNICATION, type, count, 1, 7, start,
        start + 777 * correlation, "RING", "hcom_allReduce_", "stand-in", correlation);
}

int aclrtMalloc(void **address, size_t bytes, int policy) {
    uint64_t start = now();
    int result = NEXT(aclrtMalloc)(address, bytes, policy);
    ADD(MemoryRecord, MSPTI_MEMORY, 0, 1, ++correlation, start, now(), (uintptr_t)*address, bytes,
        getpid(), 1, UINT32_MAX);
    return result;
}

// The times are those of the host call, although the copy is asynchronous.
int aclrtMemcpyAsync(void *dst, size_t dst_max, const void *src, size_t bytes, int direction,
                     void *stream) {
    uint64_t start = now();
    int result = NEXT(aclrtMemcpyAsync)(dst, dst_max, src, bytes, direction, stream);
    ADD(CopyRecord, MSPTI_MEMCPY, direction + 1, bytes, start, now(), 1, 7, ++correlation, 1);
    return result;
}

int msptiSubscribe(void **subscriber, void *callback, void *user_data) {
    *subscriber = &enabled;
    return 0;
}

int msptiUnsubscribe(void *subscriber) { return 0; }

int msptiActivityRegisterCallbacks(BufferRequested *requested, BufferCompleted *completed) {
    request = requested;
    complete = completed;
    return 0;
}

int msptiActivityEnable(int kind) {
    enabled |= 1u << kind;
    return 0;
}

int msptiActivityDisable(int kind) {
    enabled &= ~(1u << kind);
    return 0;
}

// Adds what no traced call led to: a mark from inlined mstx, and a kernel that the runtime started.
int msptiActivityFlushAll(uint32_t flags) {
    uint64_t start = now() - 50000;
    ADD(MarkerRecord, MSPTI_MARKER, 1, 0, start, 1, getpid(), gettid(), "inlined mark", "default");
    ADD(KernelRecord, MSPTI_KERNEL, start, start + 4321, 1, 9, ++correlation, "KERNEL_AICPU",
        "RunAicpuKernel");
    flush();
    return 0;
}

// Like the real one, it keeps its own place and ignores what `record` held.
int msptiActivityGetNextRecord(uint8_t *records, size_t valid_bytes, void **record) {
    static size_t position;
    if (position >= valid_bytes) {
        position = 0;
        return MSPTI_END_OF_BUFFER;
    }
    *record = records + position;
    position += SIZES[*(uint32_t *)*record];
    return 0;
}
