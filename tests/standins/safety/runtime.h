// A few ACL names with behaviour that puts a tracer in difficulty.
//
// Where ACL takes a stream or an event, these take a function (or null) to run inside the call.
// Where it takes a timeout, they take a ticket and return it, so a return that was paired with the
// wrong entry shows without looking at a clock.
#pragma once
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef void (*inside_fn)(int ticket);

int aclrtSynchronizeStream(inside_fn inside);
int aclrtSynchronizeEvent(inside_fn inside);
int aclrtSynchronizeDevice(void);
int aclrtSynchronizeStreamWithTimeout(inside_fn inside, int ticket);
// Leaves by a tail jump to the function above.
int aclrtSynchronizeEventWithTimeout(inside_fn inside, int ticket);

// Runs the callback that was last launched.
int aclrtProcessReport(int ticket);
int aclrtLaunchCallback(inside_fn callback, void *user_data, int block_type, void *stream);

int aclrtMalloc(void **address, uint64_t bytes, int policy);
int aclrtFree(void *address);

// These succeed without following their pointers, except that `function` is set to `binary`.
int aclrtBinaryGetFunction(void *binary, const char *name, void **function);
int aclrtLaunchKernel(void *function, uint32_t blocks, void *arguments, uint64_t bytes,
                      void *stream);
int aclrtMallocPhysical(void **handle, uint64_t bytes, const void *properties, uint64_t flags);
int aclrtMemcpyBatchV2(void *dsts, void *dst_maxes, void *srcs, const void *sizes, uint64_t count,
                       const void *attributes, const void *starts, uint64_t attribute_count);

#ifdef __cplusplus
}
#endif
