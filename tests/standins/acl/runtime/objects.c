#include "objects.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>

#define BUCKETS 4093

struct object {
    struct object *next;
    enum kind kind;
    const void *key;
    uint64_t value;
};

static struct object *buckets[BUCKETS];
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static void lock(void) { pthread_mutex_lock(&mutex); }
static void unlock(void) { pthread_mutex_unlock(&mutex); }

// Workloads fork while other threads are making calls.
__attribute__((constructor)) static void survive_fork(void) { pthread_atfork(lock, unlock, unlock); }

static struct object **find(enum kind kind, const void *key) {
    struct object **link = &buckets[(uintptr_t)key % BUCKETS];
    while (*link && ((*link)->kind != kind || (*link)->key != key)) link = &(*link)->next;
    return link;
}

void object_put(enum kind kind, const void *key, uint64_t value) {
    lock();
    struct object **link = find(kind, key);
    if (!*link && !(*link = calloc(1, sizeof **link))) abort();
    **link = (struct object){(*link)->next, kind, key, value};
    unlock();
}

bool object_get(enum kind kind, const void *key, uint64_t *value) {
    lock();
    struct object *object = *find(kind, key);
    if (object && value) *value = object->value;
    unlock();
    return object;
}

bool object_take(enum kind kind, const void *key, uint64_t *value) {
    lock();
    struct object **link = find(kind, key), *object = *link;
    if (object) *link = object->next;
    unlock();
    if (!object) return false;
    if (value) *value = object->value;
    free(object);
    return true;
}

uint64_t object_total(enum kind kind) {
    uint64_t total = 0;
    lock();
    for (size_t i = 0; i < BUCKETS; i++)
        for (struct object *object = buckets[i]; object; object = object->next)
            if (object->kind == kind) total += object->value;
    unlock();
    return total;
}

aclError handle_create(enum kind kind, void **handle, uint64_t value) {
    if (!handle) return ACL_ERROR_INVALID_PARAM;
    if (!(*handle = calloc(1, 64))) abort();
    object_put(kind, *handle, value);
    return ACL_SUCCESS;
}

aclError handle_destroy(enum kind kind, void *handle) {
    if (!object_take(kind, handle, NULL)) return ACL_ERROR_INVALID_PARAM;
    free(handle);
    return ACL_SUCCESS;
}

aclError handle_check(enum kind kind, const void *handle) {
    return require(object_get(kind, handle, NULL));
}

void *lazy_memory(void *fixed_address, size_t bytes, int protection) {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (fixed_address ? MAP_FIXED : 0);
    void *address = mmap(fixed_address, bytes, protection, flags, -1, 0);
    return address == MAP_FAILED ? NULL : address;
}
