// The runtime calls that MSPTI does not see: batches, registration, IPC, events and graphs.
#include "acl/acl.h"
#include "check.h"
#include "workload.h"

static char host[4096];

// Three elements go to the device and two come back, in each of the four forms.
static void copy_in_batches(void *device, void *stream) {
    void *dsts[] = {device, device, device, host, host},
         *srcs[] = {host, host, host, device, device};
    size_t sizes[] = {1, 20, 300, 4000, 50}, starts[] = {0, 3}, failed;
    aclrtMemLocation here = {0, ACL_MEM_LOCATION_TYPE_HOST},
                     there = {0, ACL_MEM_LOCATION_TYPE_DEVICE};
    aclrtMemcpyBatchAttr ways[] = {{.dst = there, .src = here}, {.dst = here, .src = there}};
    OK(aclrtMemcpyBatch(dsts, sizes, srcs, sizes, 5, ways, starts, 2, &failed));
    OK(aclrtMemcpyBatchAsync(dsts, sizes, srcs, sizes, 5, ways, starts, 2, &failed, stream));
    OK(aclrtMemcpyBatchV2(dsts, sizes, srcs, sizes, 5, ways, starts, 2));
    OK(aclrtMemcpyBatchAsyncV2(dsts, sizes, srcs, sizes, 5, ways, starts, 2, stream));
}

static void share(void *device) {
    char key[65];
    void *alias, *imported;
    OK(aclrtHostRegister(host, sizeof host, 0, &alias));
    OK(aclrtHostUnregister(host));
    OK(aclrtIpcMemGetExportKey(device, sizeof host, key, sizeof key, 0));
    OK(aclrtIpcMemImportByKey(&imported, key, 0));
    OK(aclrtIpcMemClose(key));
}

int main(void) {
    void *device, *older, *streams[5], *events[7], *graphs[3];
    OK(aclrtSetDevice(0));
    OK(aclrtCreateStream(&older));
    gate();
    OK(aclrtMalloc(&device, sizeof host, 0));
    for (int i = 0; i < 5; i++) OK(aclrtCreateStreamWithConfig(&streams[i], 0, 0));
    for (int i = 0; i < 7; i++) OK(aclrtCreateEventExWithFlag(&events[i], 0));
    for (int i = 0; i < 3; i++) {
        OK(aclmdlRICaptureBegin(streams[0], 0));
        OK(aclmdlRICaptureEnd(streams[0], &graphs[i]));
    }
    copy_in_batches(device, older);
    share(device);
    for (int i = 0; i < 2; i++) OK(aclrtDestroyStream(streams[i]));
    CHECK(aclrtDestroyStream(host) != ACL_SUCCESS);
    for (int i = 0; i < 6; i++) OK(aclrtDestroyEvent(events[i]));
    OK(aclmdlRIDestroy(graphs[0]));
    printf("{\"stream\":\"%p\"}\n", older);
}
