// A job in steady state: ten steps between two gates. It names its device only before the first.
#include "check.h"

int main(void) {
    static char batch[4 * KIB];
    aclrtStream stream;
    void *older, *scratch, *kept;
    CHECK(aclrtSetDevice(1));
    CHECK(aclrtCreateStream(&stream));
    CHECK(aclrtMalloc(&older, 64 * MIB, 0));
    standinSetSyncMicroseconds(2000);
    gate();

    CHECK(aclrtFree(older));
    for (int step = 0; step < 10; step++) {
        CHECK(aclrtMalloc(&scratch, 8 * MIB, 0));
        CHECK(aclrtMemcpyAsync(scratch, 8 * MIB, batch, 4 * KIB, ACL_MEMCPY_HOST_TO_DEVICE, stream));
        CHECK(aclrtSynchronizeStream(stream));
        CHECK(aclrtMemcpy(batch, sizeof batch, scratch, 4, ACL_MEMCPY_DEVICE_TO_HOST));
        CHECK(aclrtMalloc(&kept, MIB, 0));
        CHECK(aclrtFree(scratch));
    }
    for (int attempt = 0; attempt < 3; attempt++)
        EXPECT(ACL_ERROR_RT_MEMORY_ALLOCATION, aclrtMalloc(&scratch, TOO_MUCH, 0));
    gate();
}
