#include "runtime.h"

// Keeps the compiler from inlining these functions or merging those that look alike.
#define API __attribute__((noipa)) int

static inside_fn launched;
static uint64_t next_address = 0x120000000000;

API aclrtSynchronizeStream(inside_fn inside) {
    if (inside) inside(0);
    return 0;
}

API aclrtSynchronizeEvent(inside_fn inside) {
    if (inside) inside(0);
    return 0;
}

API aclrtSynchronizeDevice(void) { return 0; }

API aclrtSynchronizeStreamWithTimeout(inside_fn inside, int ticket) {
    if (inside) inside(ticket);
    return ticket;
}

API aclrtSynchronizeEventWithTimeout(inside_fn inside, int ticket) {
    return aclrtSynchronizeStreamWithTimeout(inside, ticket);
}

API aclrtProcessReport(int ticket) {
    if (launched) launched(ticket);
    return ticket;
}

API aclrtLaunchCallback(inside_fn callback, void *user_data, int block_type, void *stream) {
    launched = callback;
    return 0;
}

API aclrtMalloc(void **address, uint64_t bytes, int policy) {
    *address = (void *)next_address;
    next_address += bytes;
    return 0;
}

API aclrtFree(void *address) { return address ? 0 : 100000; }

API aclrtBinaryGetFunction(void *binary, const char *name, void **function) {
    if (binary) *function = binary;
    return 0;
}

API aclrtLaunchKernel(void *function, uint32_t blocks, void *arguments, uint64_t bytes,
                      void *stream) {
    return 0;
}

API aclrtMallocPhysical(void **handle, uint64_t bytes, const void *properties, uint64_t flags) {
    return 0;
}

API aclrtMemcpyBatchV2(void *dsts, void *dst_maxes, void *srcs, const void *sizes, uint64_t count,
                       const void *attributes, const void *starts, uint64_t attribute_count) {
    return 0;
}
