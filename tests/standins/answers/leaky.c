// An operator library that frees its scratch memory and forgets its workspace.
#include "acl/workloads/check.h"
#include "job.h"

struct leak leak;

__attribute__((noipa)) static void make_workspace(size_t bytes) {
    void *workspace;
    CHECK((leak.line = __LINE__, aclrtMalloc(&workspace, bytes, 0)));
    leak.bytes += bytes;
    leak.blocks++;
}

void fused_attention(size_t tokens) {
    void *scratch;
    CHECK(aclrtMalloc(&scratch, 16 * MIB, 0));
    leak.caller_line = __LINE__, make_workspace(3 * MIB + 32 * tokens);
    CHECK(aclrtFree(scratch));
}
