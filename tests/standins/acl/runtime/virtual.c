// Address space, physical handles, and sharing. Two mappings of one handle share no contents.
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "objects.h"

static aclError reserve(void **address, size_t bytes) {
    if (!address || !bytes) return ACL_ERROR_INVALID_PARAM;
    void *range = lazy_memory(NULL, bytes, PROT_NONE);
    if (!range) return ACL_ERROR_RT_MEMORY_ALLOCATION;
    object_put(RESERVATION, range, bytes);
    *address = range;
    return ACL_SUCCESS;
}

aclError aclrtReserveMemAddress(void **address, size_t bytes, size_t alignment, void *wanted,
                                uint64_t flags) {
    return reserve(address, bytes);
}

aclError aclrtReserveMemAddressNoUCMemory(void **address, size_t bytes, size_t alignment,
                                          void *wanted, uint64_t flags) {
    return reserve(address, bytes);
}

aclError aclrtReleaseMemAddress(void *address) {
    uint64_t bytes;
    return require(object_take(RESERVATION, address, &bytes) && munmap(address, bytes) == 0);
}

aclError aclrtMallocPhysical(aclrtDrvMemHandle *handle, size_t bytes,
                             const aclrtPhysicalMemProp *properties, uint64_t flags) {
    if (!bytes || !properties) return ACL_ERROR_INVALID_PARAM;
    if (bytes > STANDIN_MEMORY) return ACL_ERROR_RT_MEMORY_ALLOCATION;
    bool on_device = properties->location.type == ACL_MEM_LOCATION_TYPE_DEVICE;
    return handle_create(PHYSICAL, handle, on_device ? bytes : 0);
}

aclError aclrtFreePhysical(aclrtDrvMemHandle handle) { return handle_destroy(PHYSICAL, handle); }

aclError aclrtMapMem(void *address, size_t bytes, size_t offset, aclrtDrvMemHandle handle,
                     uint64_t flags) {
    if (!address || handle_check(PHYSICAL, handle)) return ACL_ERROR_INVALID_PARAM;
    if (!lazy_memory(address, bytes, PROT_READ | PROT_WRITE)) return ACL_ERROR_INVALID_PARAM;
    object_put(MAPPING, address, bytes);
    return ACL_SUCCESS;
}

aclError aclrtUnmapMem(void *address) {
    uint64_t bytes;
    return require(object_take(MAPPING, address, &bytes) && lazy_memory(address, bytes, PROT_NONE));
}

static aclError export_handle(aclrtDrvMemHandle handle, void *shareable) {
    static _Atomic uint32_t exports;
    if (!shareable || handle_check(PHYSICAL, handle)) return ACL_ERROR_INVALID_PARAM;
    uint64_t unique = (uint64_t)getpid() << 32 | ++exports;
    memcpy(shareable, &unique, sizeof unique);
    return ACL_SUCCESS;
}

aclError aclrtMemExportToShareableHandle(aclrtDrvMemHandle handle, int32_t type, uint64_t flags,
                                         uint64_t *shareable) {
    return export_handle(handle, shareable);
}

aclError aclrtMemExportToShareableHandleV2(aclrtDrvMemHandle handle, uint64_t flags, int32_t type,
                                           void *shareable) {
    return export_handle(handle, shareable);
}

aclError aclrtMemImportFromShareableHandle(uint64_t shareable, int32_t device,
                                           aclrtDrvMemHandle *handle) {
    return require(shareable) ?: check_device(device) ?: handle_create(PHYSICAL, handle, 0);
}

aclError aclrtMemImportFromShareableHandleV2(void *shareable, int32_t type, uint64_t flags,
                                             aclrtDrvMemHandle *handle) {
    return require(shareable) ?: handle_create(PHYSICAL, handle, 0);
}

aclError aclrtMemSetPidToShareableHandle(uint64_t shareable, int32_t *pids, size_t count) {
    return require(shareable && pids && count);
}

// A key spells out the address and size, so that any process can import it.
aclError aclrtIpcMemGetExportKey(void *address, size_t bytes, char *key, size_t key_length,
                                 uint64_t flags) {
    if (!address || !bytes || !key) return ACL_ERROR_INVALID_PARAM;
    size_t length = snprintf(key, key_length, "%" PRIxPTR "-%zx", (uintptr_t)address, bytes);
    return require(length < key_length);
}

static bool parse_key(const char *key, uintptr_t *exported, size_t *bytes) {
    return key && sscanf(key, "%" SCNxPTR "-%zx", exported, bytes) == 2;
}

aclError aclrtIpcMemImportByKey(void **address, const char *key, uint64_t flags) {
    uintptr_t exported;
    size_t bytes;
    if (!address || !parse_key(key, &exported, &bytes)) return ACL_ERROR_INVALID_PARAM;
    void *view = lazy_memory(NULL, bytes, PROT_READ | PROT_WRITE);
    if (!view) return ACL_ERROR_RT_MEMORY_ALLOCATION;
    object_put(IPC_KEY, (void *)exported, (uintptr_t)view);
    *address = view;
    return ACL_SUCCESS;
}

aclError aclrtIpcMemClose(const char *key) {
    uintptr_t exported;
    size_t bytes;
    uint64_t view;
    if (!parse_key(key, &exported, &bytes)) return ACL_ERROR_INVALID_PARAM;
    return require(object_take(IPC_KEY, (void *)exported, &view) && munmap((void *)view, bytes) == 0);
}
