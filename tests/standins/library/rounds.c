// Between two gates, round N makes N flushes, N invalidations and one copy of N bytes.
#include "acl/workloads/check.h"

int main(void) {
    static char host[KIB];
    void *memory;
    CHECK(aclrtSetDevice(0));
    CHECK(aclrtMalloc(&memory, KIB, 0));
    for (size_t round = 1; round <= 5; round++) {
        gate();
        for (size_t call = 0; call < round; call++) {
            CHECK(aclrtMemFlush(memory, round));
            CHECK(aclrtMemInvalidate(memory, round));
        }
        CHECK(aclrtMemcpy(memory, KIB, host, round, ACL_MEMCPY_HOST_TO_DEVICE));
    }
    gate();
}
