// Every kind of memory and of copy, on two devices. The test works its figures out from these sizes.
#include <pthread.h>

#include "check.h"

static char host[KIB];
static aclrtStream stream;
static void *first, *second;

static void blocks(void) {
    void *large, *pinned, *unchanged;
    CHECK(aclrtSetDevice(0));
    CHECK(aclrtMalloc(&first, 1000, 0));
    CHECK(aclrtMallocAlign32(&large, 5ul << 30, 0));
    CHECK(aclrtFree(large));
    CHECK(aclrtMallocCached(&second, 3000, 0));
    CHECK(aclrtMallocHost(&pinned, 700));
    CHECK(aclrtFreeHost(pinned));
    CHECK(aclrtMallocHostWithCfg(&pinned, 500, NULL));
    CHECK(aclrtHostRegisterV2(host, sizeof host, 0));

    // None of these may count, although each names a live block.
    unchanged = first;
    EXPECT(ACL_ERROR_RT_MEMORY_ALLOCATION, aclrtMalloc(&unchanged, TOO_MUCH, 0));
    EXPECT(ACL_ERROR_INVALID_PARAM, aclrtFreeHost(first));
    EXPECT(ACL_ERROR_INVALID_PARAM, aclrtFree(pinned));
    EXPECT(ACL_ERROR_RT_INVALID_DEVICEID, aclrtSetDevice(7));
}

static void *virtual_memory(void *context) {
    aclrtPhysicalMemProp on_device = {.location = {1, ACL_MEM_LOCATION_TYPE_DEVICE}};
    aclrtPhysicalMemProp on_host = {.location = {0, ACL_MEM_LOCATION_TYPE_HOST}};
    aclrtDrvMemHandle released, mapped, pinned, imported;
    void *range, *spare;
    uint64_t shareable;
    CHECK(aclrtSetCurrentContext(context));
    CHECK(aclrtReserveMemAddress(&range, 64 * MIB, 0, NULL, 0));
    CHECK(aclrtReserveMemAddress(&spare, 32 * MIB, 0, NULL, 0));
    CHECK(aclrtReleaseMemAddress(spare));
    CHECK(aclrtMallocPhysical(&released, 2 * MIB, &on_device, 0));
    CHECK(aclrtMallocPhysical(&mapped, 4 * MIB, &on_device, 0));
    CHECK(aclrtMallocPhysical(&pinned, 8 * MIB, &on_host, 0));
    CHECK(aclrtMapMem(range, 2 * MIB, 0, released, 0));
    CHECK(aclrtMapMem((char *)range + 2 * MIB, 4 * MIB, 0, mapped, 0));
    CHECK(aclrtMemExportToShareableHandle(mapped, 0, 0, &shareable));
    CHECK(aclrtMemImportFromShareableHandle(shareable, 1, &imported));
    CHECK(aclrtUnmapMem(range));
    CHECK(aclrtFreePhysical(released));
    CHECK(aclrtFreePhysical(mapped)); // Its mapping keeps it live.
    return NULL;
}

static void copy_within_a_sync(void *unused) {
    CHECK(aclrtMemcpy(host, KIB, host + 512, 7, ACL_MEMCPY_HOST_TO_HOST));
}

static void sync_within_a_callback(void *unused) {
    standinSetSyncHook(copy_within_a_sync, NULL);
    CHECK(aclrtSynchronizeStream(stream));
}

static void copies(void) {
    CHECK(aclrtCreateStream(&stream));
    CHECK(aclrtMemcpy(first, 1000, host, 100, ACL_MEMCPY_HOST_TO_DEVICE));
    CHECK(aclrtMemcpyAsync(host, KIB, first, 200, ACL_MEMCPY_DEVICE_TO_HOST, stream));
    CHECK(aclrtMemcpy2dAsync(second, 64, first, 32, 30, 10, ACL_MEMCPY_DEVICE_TO_DEVICE, stream));
    CHECK(aclrtMemcpy(second, 3000, first, 400, ACL_MEMCPY_INNER_DEVICE_TO_DEVICE));
    EXPECT(ACL_ERROR_INVALID_PARAM, aclrtMemcpy(first, 1000, host, 1001, ACL_MEMCPY_HOST_TO_DEVICE));
    CHECK(aclrtMemset(first, 1000, 17, 600));
    CHECK(aclrtMemsetAsync(second, 3000, 34, 2500, stream));
    EXPECT(ACL_ERROR_INVALID_PARAM, aclrtMemset(first, 1000, 0, 1001));
    CHECK(aclrtLaunchHostFunc(stream, sync_within_a_callback, NULL));
}

int main(void) {
    aclrtContext context;
    pthread_t thread;
    gate();
    CHECK(aclrtCreateContext(&context, 1));
    blocks();
    CHECK(pthread_create(&thread, NULL, virtual_memory, context));
    CHECK(pthread_join(thread, NULL));
    copies();
    printf("{\"pid\":%d,\"stream\":\"%p\",\"first\":\"%p\"}\n", getpid(), stream, first);
}
