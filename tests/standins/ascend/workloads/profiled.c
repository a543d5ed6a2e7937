// Profiles itself with MSPTI, and prints every record that it walks over.
#include <inttypes.h>

#include "../hccl.h"
#include "../mspti.h"
#include "../operator.h"
#include "acl/acl.h"
#include "check.h"
#include "workload.h"

DECLARE_OPERATOR(Relu, void *out);

// Small, so that records are also handed over in the middle of other calls.
static void requested(uint8_t **buffer, size_t *bytes, size_t *most_records) {
    *bytes = 400;
    *buffer = malloc(*bytes);
    *most_records = 0;
}

static void print(const char *kind, const char *name, uint64_t start, uint64_t end, uint64_t id) {
    printf("{\"kind\":\"%s\",\"fields\":{\"name\":\"%s\",\"start\":%" PRIu64 ",\"end\":%" PRIu64
           ",\"correlation_id\":%" PRIu64 "}}\n",
           kind, name, start, end, id);
}

static void completed(uint8_t *buffer, size_t bytes, size_t valid_bytes) {
    for (void *record = NULL; msptiActivityGetNextRecord(buffer, valid_bytes, &record) == 0;) {
        switch (*(uint32_t *)record) {
        case MSPTI_KERNEL: {
            KernelRecord *r = record;
            print("kernel", r->name, r->start, r->end, r->correlation);
            break;
        }
        case MSPTI_COMMUNICATION: {
            CommunicationRecord *r = record;
            print("communication", r->name, r->start, r->end, r->correlation);
            break;
        }
        case MSPTI_API:
            printf("{\"kind\":\"api\",\"fields\":{\"correlation_id\":%" PRIu64 "}}\n",
                   ((ApiRecord *)record)->correlation);
            break;
        case MSPTI_MARKER:
            printf("{\"kind\":\"marker\",\"fields\":{\"name\":\"%s\"}}\n",
                   ((MarkerRecord *)record)->name);
            break;
        case MSPTI_MEMORY:
            printf("{\"kind\":\"memory\",\"fields\":{\"bytes\":%" PRIu64 "}}\n",
                   ((MemoryRecord *)record)->bytes);
            break;
        case MSPTI_MEMCPY:
            printf("{\"kind\":\"copy\",\"fields\":{\"bytes\":%" PRIu64 "}}\n",
                   ((CopyRecord *)record)->bytes);
            break;
        }
    }
    free(buffer);
}

int main(void) {
    static const int KINDS[] = {MSPTI_MARKER, MSPTI_KERNEL, MSPTI_API,
                                MSPTI_MEMORY, MSPTI_MEMCPY, MSPTI_COMMUNICATION};
    static char host[4096];
    void *subscriber, *stream, *device;
    HcclRootInfo root;
    HcclComm comm;
    gate();
    OK(msptiSubscribe(&subscriber, NULL, NULL));
    OK(msptiActivityRegisterCallbacks(requested, completed));
    for (size_t i = 0; i < sizeof KINDS / sizeof *KINDS; i++) OK(msptiActivityEnable(KINDS[i]));

    OK(aclrtSetDevice(1));
    OK(aclrtCreateStream(&stream));
    OK(HcclGetRootInfo(&root));
    OK(HcclCommInitRootInfo(1, &root, 0, &comm));
    OK(aclrtMalloc(&device, sizeof host, 0));
    OK(aclrtMemcpyAsync(device, sizeof host, host, sizeof host, ACL_MEMCPY_HOST_TO_DEVICE, stream));
    for (int step = 0; step < 5; step++) {
        uint64_t bytes;
        Executor *executor;
        OK(aclnnReluGetWorkspaceSize(device, device, &bytes, &executor));
        OK(aclnnRelu(NULL, bytes, executor, stream));
        OK(HcclAllReduce(device, device, 100 + step, HCCL_FP32, HCCL_SUM, comm, stream));
    }
    OK(aclrtSynchronizeStream(stream));
    OK(msptiActivityFlushAll(1));
    OK(msptiActivityDisable(MSPTI_KERNEL));
}
