// Takes one hybm entity through its whole life and leaves a second one mapped.
// With an argument it makes the same calls on a library that has no device, where they all fail.
#include "../hybm.h"

#include "check.h"
#include "workload.h"

constexpr uint64_t MIB = 1 << 20;
static char buffer[8192];
static hybm_exchange_info infos[3];

#ifdef MEMFABRIC
static int reserve(void *entity) { return hybm_reserve_mem_space(entity, 0); }
static int unreserve(void *entity) { return hybm_unreserve_mem_space(entity, 0); }
static void *enrol(void *entity) {
    return hybm_register_local_memory(entity, buffer, sizeof buffer, 0);
}
#else
static void *base;
static int reserve(void *entity) { return hybm_reserve_mem_space(entity, 0, &base); }
static int unreserve(void *entity) { return hybm_unreserve_mem_space(entity, 0, base); }
static void *enrol(void *entity) {
    return hybm_register_local_memory(entity, HYBM_HOST, buffer, sizeof buffer, 0);
}
#endif

static void *create(uint16_t id, uint16_t rank) {
    hybm_options options{};
    options.ranks = 8;
    options.rank = rank;
    options.device = 1;
    return hybm_create_entity(id, &options, 0);
}

static void succeed() {
    OK(hybm_init(0, 0));
    void *ended = create(1, 3), *living = create(2, 5);
    void *entities[] = {ended, living};
    for (void *entity : entities) {
        OK(reserve(entity));
        void *first = hybm_alloc_local_memory(entity, HYBM_DEVICE, 4 * MIB, 0);
        CHECK(first && hybm_alloc_local_memory(entity, HYBM_DEVICE, 6 * MIB, 0));
        CHECK(!hybm_alloc_local_memory(entity, HYBM_DEVICE, 12345, 0));
        CHECK(enrol(entity));
        OK(hybm_export(entity, nullptr, 1, infos));
        OK(hybm_export(entity, first, 0, infos));
        OK(hybm_import(entity, infos, 1, nullptr, 0));
        OK(hybm_set_extra_context(entity, buffer, 64));
        OK(hybm_free_local_memory(entity, first, 1, 0));
        OK(hybm_mmap(entity, 0));
    }
    CHECK(hybm_free_local_memory(living, nullptr, 1, 0) == HYBM_INVALID);
    OK(hybm_remove_imported(ended, 6, 0));
    hybm_unmap(ended, 0);
    OK(unreserve(ended));
    hybm_destroy_entity(ended, 0);
    printf("{\"ended\":\"%p\",\"living\":\"%p\",\"buffer\":\"%p\"}\n", ended, living, buffer);
}

static void say(const char *name, int result) {
    printf("{\"name\":\"hybm_%s\",\"result\":%d}\n", name, result);
}

static void say(const char *name, void *result) {
    printf("{\"name\":\"hybm_%s\",\"result\":\"0x%lx\"}\n", name, (unsigned long)result);
}

static void fail() {
    setlinebuf(stdout);
    say("init", hybm_init(3, 0x500000000));
    say("create_entity", create(7, 5));
    say("reserve_mem_space", reserve(nullptr));
    say("alloc_local_memory", hybm_alloc_local_memory(nullptr, HYBM_HOST, 6144 * MIB, 9));
    say("register_local_memory", enrol(nullptr));
    say("export", hybm_export(nullptr, (void *)0x51, 1, infos));
    say("import", hybm_import(nullptr, infos, 3, nullptr, 1));
    say("remove_imported", hybm_remove_imported(nullptr, 6, 0));
    say("set_extra_context", hybm_set_extra_context(nullptr, buffer, 64));
    say("mmap", hybm_mmap(nullptr, 4));
    say("free_local_memory", hybm_free_local_memory(nullptr, (void *)0x51, 1, 0));
    say("unreserve_mem_space", unreserve(nullptr));
}

int main(int argc, char **) {
    gate();
    argc > 1 ? fail() : succeed();
}
