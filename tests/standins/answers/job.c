// Forty steps over a caching pool and a leaking library. It runs out of memory after step 10 and
// again after step 30, and its peak is a checkpoint after step 20. It exits with no last gate.
#include "job.h"

#include "acl/workloads/check.h"

enum { STEPS = 40, ACTIVATION_BYTES = 32 * MIB, CHECKPOINT_BYTES = 512 * MIB };

__attribute__((noipa)) static void train_step(size_t number) {
    void *activations = pool_take(ACTIVATION_BYTES);
    fused_attention(number);
    CHECK(aclrtSynchronizeStream(NULL));
    pool_give(activations);
}

__attribute__((noipa)) static void save_checkpoint(void) {
    void *staging;
    CHECK(aclrtMalloc(&staging, CHECKPOINT_BYTES, 0));
    CHECK(aclrtFree(staging));
}

__attribute__((noipa)) static void overreach(size_t bytes) {
    void *refused;
    EXPECT(ACL_ERROR_RT_MEMORY_ALLOCATION, aclrtMalloc(&refused, bytes, 0));
}

int main(void) {
    size_t leaked[STEPS + 1];
    gate();
    CHECK(aclrtSetDevice(0));
    for (size_t number = 1; number <= STEPS; number++) {
        train_step(number);
        leaked[number] = leak.bytes;
        if (number == 10) overreach(TOO_MUCH);
        if (number == 20) save_checkpoint();
        if (number == 30) overreach(2 * TOO_MUCH);
    }
    printf("{\"leaked\":%zu,\"blocks\":%zu,\"line\":%d,\"caller_line\":%d,\"leaked_at_oom\":%zu,"
           "\"leaked_at_peak\":%zu,\"pool\":%d,\"checkpoint\":%d,\"refused\":%lu}\n",
           leak.bytes, leak.blocks, leak.line, leak.caller_line, leaked[10], leaked[20],
           ACTIVATION_BYTES, CHECKPOINT_BYTES, TOO_MUCH);
}
