// The table of all that is live: blocks, handles, streams. Each entry holds one number.
// Handles are looked up here and never dereferenced, so a wrong one is an error and not a crash.
#pragma once
#include <stdbool.h>

#include "acl/acl.h"

enum kind {
    DEVICE_BLOCK, // its size
    HOST_BLOCK,   // its size
    RESERVATION,  // its size
    MAPPING,      // its size
    PHYSICAL,     // the bytes of device memory that it holds
    IPC_KEY,      // keyed by the exported address: the imported address
    CONTEXT,      // its device
    STREAM,       // its id
    EVENT,        // when it was last recorded
    CAPTURE,      // keyed by the stream: the graph
    GRAPH,
    BINARY,
};

void object_put(enum kind kind, const void *key, uint64_t value);
bool object_get(enum kind kind, const void *key, uint64_t *value);
bool object_take(enum kind kind, const void *key, uint64_t *value);
// The sum of the values of a kind.
uint64_t object_total(enum kind kind);

// Handles are heap addresses, so that they are reused as a real runtime's are.
aclError handle_create(enum kind kind, void **handle, uint64_t value);
aclError handle_destroy(enum kind kind, void *handle);
aclError handle_check(enum kind kind, const void *handle);

// Zeroed memory that costs nothing until it is touched, or null.
void *lazy_memory(void *fixed_address, size_t bytes, int protection);

static inline aclError require(bool condition) {
    return condition ? ACL_SUCCESS : ACL_ERROR_INVALID_PARAM;
}

static inline aclError check_device(int32_t device) {
    return device >= 0 && device < STANDIN_DEVICES ? ACL_SUCCESS : ACL_ERROR_RT_INVALID_DEVICEID;
}
