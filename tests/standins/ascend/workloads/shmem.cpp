// Uses an ACL SHMEM heap, and stops at a second gate before it finalizes.
#include "../shmem.h"

#include "check.h"
#include "workload.h"

int main() {
    gate();
    ShmemAttributes attributes{2, 4, "", 16 << 20};
    OK(aclshmemx_init_attr(0, &attributes));
    void *plain = aclshmem_malloc(1000);
    void *typed = aclshmemx_malloc(20000, SHMEM_DEVICE);
    CHECK(plain && typed && aclshmem_calloc(30, 10) && aclshmem_align(4096, 4));
    CHECK(!aclshmem_malloc(attributes.heap_bytes));
    aclshmem_free(plain);
    aclshmemx_free(typed, SHMEM_DEVICE);
    gate();
    OK(aclshmem_finalize());
}
