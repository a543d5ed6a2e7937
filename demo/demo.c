// A small training loop over the stand-in ACL runtime, for `cargo xtask demo`.
// It has two faults to find: it keeps a buffer every few steps, and it sometimes runs out of memory.
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "acl/acl.h"

#define MIB (1ull << 20)
#define BATCH MIB
#define CHECK(call) check(call, #call)

static void check(aclError error, const char *call) {
    if (error == ACL_SUCCESS) return;
    fprintf(stderr, "%s failed with %d\n", call, error);
    exit(1);
}

static aclrtStream stream;
static aclrtFuncHandle matmul, softmax, adam;
static void *host_batch, *device_batch;

static void launch(aclrtFuncHandle kernel, uint32_t blocks) {
    CHECK(aclrtLaunchKernel(kernel, blocks, &device_batch, sizeof device_batch, stream));
}

// Asks for far too much first, as a search for the best batch size would.
static void evaluate(void) {
    void *workspace;
    if (aclrtMalloc(&workspace, 24 * 1024 * MIB, 0) == ACL_ERROR_RT_MEMORY_ALLOCATION)
        CHECK(aclrtMalloc(&workspace, 512 * MIB, 0));
    launch(matmul, 48);
    standinSetSyncMicroseconds(20000);
    CHECK(aclrtSynchronizeDevice());
    CHECK(aclrtFree(workspace));
}

static void train(unsigned step) {
    void *activations, *kept;
    float loss;
    usleep(2000); // Loading the batch.
    CHECK(aclrtSetDevice(0));
    CHECK(aclrtMemcpyAsync(device_batch, BATCH, host_batch, BATCH, ACL_MEMCPY_HOST_TO_DEVICE, stream));
    CHECK(aclrtMalloc(&activations, 96 * MIB, 0));
    for (int layer = 0; layer < 4; layer++) launch(matmul, 24);
    launch(softmax, 8);
    launch(adam, 40);
    standinSetSyncMicroseconds(3000 + rand() % 4000);
    CHECK(aclrtSynchronizeStreamWithTimeout(stream, -1));
    CHECK(aclrtMemcpy(&loss, sizeof loss, activations, sizeof loss, ACL_MEMCPY_DEVICE_TO_HOST));
    CHECK(aclrtFree(activations));
    if (step % 10 == 0) CHECK(aclrtMalloc(&kept, 2 * MIB, 0));
}

int main(void) {
    aclrtBinHandle binary;
    CHECK(aclInit(NULL));
    CHECK(aclrtSetDevice(0));
    CHECK(aclrtCreateStream(&stream));
    CHECK(aclrtMallocHost(&host_batch, BATCH));
    CHECK(aclrtMalloc(&device_batch, BATCH, 0));
    CHECK(aclrtBinaryLoadFromFile("model.o", NULL, &binary));
    puts("ready");
    fflush(stdout);
    for (unsigned step = 0;; step++) {
        // A tracer that attaches late learns a kernel's name only from a look-up such as this.
        CHECK(aclrtBinaryGetFunction(binary, "MatMulV2", &matmul));
        CHECK(aclrtBinaryGetFunction(binary, "SoftmaxV2", &softmax));
        CHECK(aclrtBinaryGetFunction(binary, "ApplyAdamW", &adam));
        train(step);
        if (step % 100 == 99) evaluate();
    }
}
