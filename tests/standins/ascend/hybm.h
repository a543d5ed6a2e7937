// Our own declarations of hybm: MemFabric's form with -DMEMFABRIC, otherwise libshmem's.
// The names of the types matter, because the compiler derives libshmem's symbols from them.
#pragma once
#include <stdint.h>

enum hybm_mem_type { HYBM_DEVICE = 1, HYBM_HOST };
enum { HYBM_INVALID = -2 };

struct hybm_exchange_info {
    uint8_t bytes[516];
};

#ifdef MEMFABRIC
struct hybm_options {
    uint32_t kinds[3], ranks, rank;
    uint16_t device;
    uint8_t rest[4096];
};
extern "C" {
int hybm_init(uint16_t device, uint64_t flags);
int hybm_reserve_mem_space(void *entity, uint32_t flags);
int hybm_unreserve_mem_space(void *entity, uint32_t flags);
void *hybm_register_local_memory(void *entity, const void *address, uint64_t bytes, uint32_t flags);
#else
struct hybm_options {
    uint32_t kinds[4];
    uint16_t ranks, rank, device;
    uint8_t rest[96];
};
int hybm_init(int32_t device, uint64_t flags);
int hybm_reserve_mem_space(void *entity, uint32_t flags, void **base);
int hybm_unreserve_mem_space(void *entity, uint32_t flags, void *base);
void *hybm_register_local_memory(void *entity, hybm_mem_type type, const void *address,
                                 uint64_t bytes, uint32_t flags);
#endif

void hybm_uninit();
void *hybm_create_entity(uint16_t id, const hybm_options *options, uint32_t flags);
void *hybm_alloc_local_memory(void *entity, hybm_mem_type type, uint64_t bytes, uint32_t flags);
int hybm_export(void *entity, void *slice, uint32_t flags, hybm_exchange_info *info);
int hybm_import(void *entity, const hybm_exchange_info *infos, uint32_t count, void **addresses,
                uint32_t flags);
int hybm_remove_imported(void *entity, uint32_t peer, uint32_t flags);
int hybm_set_extra_context(void *entity, const void *context, uint32_t bytes);
int hybm_mmap(void *entity, uint32_t flags);
void hybm_unmap(void *entity, uint32_t flags);
int hybm_free_local_memory(void *entity, void *slice, uint32_t count, uint32_t flags);
void hybm_destroy_entity(void *entity, uint32_t flags);

#ifdef MEMFABRIC
}
#endif
