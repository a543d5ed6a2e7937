// Our own declarations of ACL SHMEM's heap.
#pragma once
#include <stddef.h>
#include <stdint.h>

struct ShmemAttributes {
    int rank, ranks;
    char address[64];
    uint64_t heap_bytes;
};

enum { SHMEM_HOST, SHMEM_DEVICE };

extern "C" {
int aclshmemx_init_attr(int flags, ShmemAttributes *attributes);
int aclshmem_finalize();
void *aclshmem_malloc(size_t bytes);
void *aclshmem_calloc(size_t count, size_t bytes);
void *aclshmem_align(size_t alignment, size_t bytes);
void aclshmem_free(void *address);
void *aclshmemx_malloc(size_t bytes, int memory_type);
void aclshmemx_free(void *address, int memory_type);
}
