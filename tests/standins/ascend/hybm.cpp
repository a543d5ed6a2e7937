// A stand-in for hybm in either form. Its memory comes from ACL, as on some chips.
#include "hybm.h"

#include "acl/acl.h"

namespace {

constexpr uint64_t PAGE = 2 << 20;
constexpr uintptr_t MOST_SLICES = 16;

// A slice is a small number, and so is only unique within its entity.
struct Entity {
    uintptr_t slices;
    void *physical[MOST_SLICES + 1];
};

int check(void *entity) { return entity ? 0 : HYBM_INVALID; }

void *add_slice(void *handle, void *physical) {
    auto *entity = static_cast<Entity *>(handle);
    if (!entity || entity->slices == MOST_SLICES) return nullptr;
    entity->physical[++entity->slices] = physical;
    return reinterpret_cast<void *>(entity->slices);
}

void release(void *handle, uintptr_t slice) {
    void *&physical = static_cast<Entity *>(handle)->physical[slice];
    if (physical) aclrtFreePhysical(physical);
    physical = nullptr;
}

}  // namespace

#ifdef MEMFABRIC
int hybm_init(uint16_t device, uint64_t flags) { return aclrtSetDevice(device); }
int hybm_reserve_mem_space(void *entity, uint32_t flags) { return check(entity); }
int hybm_unreserve_mem_space(void *entity, uint32_t flags) { return check(entity); }
void *hybm_register_local_memory(void *entity, const void *, uint64_t, uint32_t) {
    return add_slice(entity, nullptr);
}
#else
int hybm_init(int32_t device, uint64_t flags) { return aclrtSetDevice(device); }
int hybm_reserve_mem_space(void *entity, uint32_t flags, void **base) {
    *base = reinterpret_cast<void *>(0x100000000000);
    return check(entity);
}
int hybm_unreserve_mem_space(void *entity, uint32_t flags, void *base) { return check(entity); }
void *hybm_register_local_memory(void *entity, hybm_mem_type, const void *, uint64_t, uint32_t) {
    return add_slice(entity, nullptr);
}
#endif

void hybm_uninit() {}

void *hybm_create_entity(uint16_t id, const hybm_options *options, uint32_t flags) {
    static Entity entities[8];
    return id < 8 ? &(entities[id] = Entity{}) : nullptr;
}

void *hybm_alloc_local_memory(void *entity, hybm_mem_type type, uint64_t bytes, uint32_t flags) {
    if (!entity || bytes % PAGE) return nullptr;
    aclrtPhysicalMemProp properties{};
    properties.location.type = ACL_MEM_LOCATION_TYPE_DEVICE;
    void *physical;
    if (aclrtMallocPhysical(&physical, bytes, &properties, 0)) return nullptr;
    return add_slice(entity, physical);
}

int hybm_export(void *entity, void *, uint32_t, hybm_exchange_info *) { return check(entity); }
int hybm_import(void *entity, const hybm_exchange_info *, uint32_t, void **, uint32_t) {
    return check(entity);
}
int hybm_remove_imported(void *entity, uint32_t peer, uint32_t flags) { return check(entity); }
int hybm_set_extra_context(void *entity, const void *, uint32_t) { return check(entity); }
int hybm_mmap(void *entity, uint32_t flags) { return check(entity); }
void hybm_unmap(void *entity, uint32_t flags) {}

int hybm_free_local_memory(void *entity, void *slice, uint32_t count, uint32_t flags) {
    uintptr_t number = reinterpret_cast<uintptr_t>(slice);
    if (!entity || number == 0 || number > MOST_SLICES) return HYBM_INVALID;
    release(entity, number);
    return 0;
}

// The real shutdown frees no slice by itself: they end with their entity.
void hybm_destroy_entity(void *entity, uint32_t flags) {
    for (uintptr_t slice = 1; entity && slice <= MOST_SLICES; slice++) release(entity, slice);
}
