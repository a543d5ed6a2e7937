// Device and pinned memory, both taken from the host.
#include <stdlib.h>
#include <sys/mman.h>

#include "objects.h"

// Smaller blocks come from the heap, which saves busy workloads two system calls each.
#define LARGE (64 << 10)

static aclError allocate(enum kind kind, void **address, size_t bytes) {
    if (!address || !bytes) return ACL_ERROR_INVALID_PARAM;
    if (bytes > STANDIN_MEMORY) return ACL_ERROR_RT_MEMORY_ALLOCATION;
    void *block = bytes >= LARGE ? lazy_memory(NULL, bytes, PROT_READ | PROT_WRITE)
                                 : aligned_alloc(64, (bytes + 63) & ~63ul);
    if (!block) return ACL_ERROR_RT_MEMORY_ALLOCATION;
    object_put(kind, block, bytes);
    *address = block;
    return ACL_SUCCESS;
}

static aclError release(enum kind kind, void *address) {
    uint64_t bytes;
    if (!object_take(kind, address, &bytes)) return ACL_ERROR_INVALID_PARAM;
    if (bytes >= LARGE) munmap(address, bytes);
    else free(address);
    return ACL_SUCCESS;
}

aclError aclrtMalloc(void **address, size_t bytes, int32_t policy) {
    return allocate(DEVICE_BLOCK, address, bytes);
}

aclError aclrtMallocAlign32(void **address, size_t bytes, int32_t policy) {
    return allocate(DEVICE_BLOCK, address, bytes);
}

aclError aclrtMallocCached(void **address, size_t bytes, int32_t policy) {
    return allocate(DEVICE_BLOCK, address, bytes);
}

aclError aclrtMallocWithCfg(void **address, size_t bytes, int32_t policy, void *config) {
    return allocate(DEVICE_BLOCK, address, bytes);
}

aclError aclrtMallocForTaskScheduler(void **address, size_t bytes, int32_t policy, void *config) {
    return allocate(DEVICE_BLOCK, address, bytes);
}

aclError aclrtMallocHost(void **address, size_t bytes) {
    return allocate(HOST_BLOCK, address, bytes);
}

aclError aclrtMallocHostWithCfg(void **address, size_t bytes, void *config) {
    return allocate(HOST_BLOCK, address, bytes);
}

aclError aclrtFree(void *address) { return release(DEVICE_BLOCK, address); }
aclError aclrtFreeWithDevSync(void *address) { return release(DEVICE_BLOCK, address); }
aclError aclrtFreeHost(void *address) { return release(HOST_BLOCK, address); }
aclError aclrtFreeHostWithDevSync(void *address) { return release(HOST_BLOCK, address); }

aclError aclrtHostRegister(void *address, size_t bytes, int32_t type, void **device_address) {
    if (!address || !bytes || !device_address) return ACL_ERROR_INVALID_PARAM;
    *device_address = address;
    return ACL_SUCCESS;
}

aclError aclrtHostRegisterV2(void *address, size_t bytes, uint32_t flags) {
    return require(address && bytes);
}

aclError aclrtHostUnregister(void *address) { return require(address); }
aclError aclrtMemFlush(void *address, size_t bytes) { return require(address && bytes); }
aclError aclrtMemInvalidate(void *address, size_t bytes) { return require(address && bytes); }

aclError aclrtGetMemInfo(int32_t attribute, size_t *free_bytes, size_t *total) {
    if (!free_bytes || !total) return ACL_ERROR_INVALID_PARAM;
    uint64_t used = object_total(DEVICE_BLOCK) + object_total(PHYSICAL);
    *free_bytes = used < STANDIN_MEMORY ? STANDIN_MEMORY - used : 0;
    *total = STANDIN_MEMORY;
    return ACL_SUCCESS;
}
