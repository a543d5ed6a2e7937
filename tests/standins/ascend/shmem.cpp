// A stand-in for libshmem's public half, which starts and stops hybm as the real one does.
#include "shmem.h"

#include "hybm.h"

static void *entity, *base;
static uint64_t size, used;

static void *carve(size_t alignment, size_t bytes) {
    uint64_t start = (used + alignment - 1) / alignment * alignment;
    if (start + bytes > size) return nullptr;
    used = start + bytes;
    return static_cast<char *>(base) + start;
}

int aclshmemx_init_attr(int flags, ShmemAttributes *attributes) {
    hybm_options options{};
    options.ranks = attributes->ranks;
    options.rank = attributes->rank;
    hybm_exchange_info info{};
    size = attributes->heap_bytes;
    hybm_init(0, 0);
    entity = hybm_create_entity(0, &options, 0);
    hybm_reserve_mem_space(entity, 0, &base);
    hybm_export(entity, hybm_alloc_local_memory(entity, HYBM_DEVICE, size, 0), 0, &info);
    hybm_import(entity, &info, 1, nullptr, 0);
    return hybm_mmap(entity, 0);
}

int aclshmem_finalize() {
    hybm_unmap(entity, 0);
    hybm_unreserve_mem_space(entity, 0, base);
    hybm_destroy_entity(entity, 0);
    hybm_uninit();
    return 0;
}

void *aclshmem_malloc(size_t bytes) { return carve(16, bytes); }
void *aclshmem_calloc(size_t count, size_t bytes) { return carve(16, count * bytes); }
void *aclshmem_align(size_t alignment, size_t bytes) { return carve(alignment, bytes); }
void aclshmem_free(void *address) {}
void *aclshmemx_malloc(size_t bytes, int memory_type) { return carve(16, bytes); }
void aclshmemx_free(void *address, int memory_type) {}
