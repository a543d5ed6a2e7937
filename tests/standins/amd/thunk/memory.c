// All memory is host memory.
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "thunk.h"

enum { ALIGNMENT = 2 << 20 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct range {
    HsaPointerInfo info;
    struct range *next;
} *ranges;

static void remember(HsaPointerInfo info) {
    static const HSAuint32 gpus[GPUS] = {1, 2};
    struct range *range = malloc(sizeof *range);
    info.NMappedNodes = GPUS;
    info.MappedNodes = gpus;
    pthread_mutex_lock(&lock);
    *range = (struct range){info, ranges};
    ranges = range;
    pthread_mutex_unlock(&lock);
}

unsigned standin_live_buffers(void) {
    unsigned count = 0;
    pthread_mutex_lock(&lock);
    for (const struct range *range = ranges; range; range = range->next) count++;
    pthread_mutex_unlock(&lock);
    return count;
}

// The link to the newest range that holds the address, or to the end of the list.
static struct range **find(const void *address) {
    struct range **link = &ranges;
    for (; *link; link = &(*link)->next) {
        const HsaPointerInfo *info = &(*link)->info;
        if ((uint64_t)address - (uint64_t)info->CPUAddress < info->SizeInBytes) break;
        if ((uint64_t)address - info->GPUAddress < info->SizeInBytes) break;
    }
    return link;
}

static HsaPointerInfo forget(void *address, HSA_POINTER_TYPE type) {
    HsaPointerInfo info = {0};
    pthread_mutex_lock(&lock);
    struct range **link = find(address), *range = *link;
    if (range && range->info.Type == type) {
        info = range->info;
        *link = range->next;
        free(range);
    }
    pthread_mutex_unlock(&lock);
    return info;
}

HSAKMT_STATUS hsaKmtAllocMemory(HSAuint32 node, HSAuint64 bytes, HsaMemFlags flags,
                                void **address) {
    char *mapping = mmap(NULL, bytes + ALIGNMENT, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mapping == MAP_FAILED) return HSAKMT_STATUS_NO_MEMORY;
    size_t skipped = -(uint64_t)mapping % ALIGNMENT;
    char *start = mapping + skipped;
    munmap(mapping, skipped);
    munmap(start + bytes, ALIGNMENT - skipped);
    remember((HsaPointerInfo){.Type = HSA_POINTER_ALLOCATED,
                              .Node = node,
                              .MemFlags = flags,
                              .CPUAddress = start,
                              .GPUAddress = (uint64_t)start,
                              .SizeInBytes = bytes});
    *address = start;
    return SUCCESS;
}

HSAKMT_STATUS hsaKmtFreeMemory(void *address, HSAuint64 bytes) {
    HsaPointerInfo info = forget(address, HSA_POINTER_ALLOCATED);
    if (info.Type == HSA_POINTER_UNKNOWN) return HSAKMT_STATUS_INVALID_PARAMETER;
    munmap(info.CPUAddress, info.SizeInBytes);
    return SUCCESS;
}

HSAKMT_STATUS hsaKmtRegisterMemoryWithFlags(void *address, HSAuint64 bytes, HsaMemFlags flags) {
    remember((HsaPointerInfo){.Type = HSA_POINTER_REGISTERED_USER,
                              .MemFlags = flags,
                              .CPUAddress = address,
                              .GPUAddress = (uint64_t)address + REGISTERED_OFFSET,
                              .SizeInBytes = bytes});
    return SUCCESS;
}

HSAKMT_STATUS hsaKmtDeregisterMemory(void *address) {
    forget(address, HSA_POINTER_REGISTERED_USER);
    return SUCCESS;
}

HSAKMT_STATUS hsaKmtQueryPointerInfo(const void *address, HsaPointerInfo *info) {
    pthread_mutex_lock(&lock);
    struct range *range = *find(address);
    *info = range ? range->info : (HsaPointerInfo){.Type = HSA_POINTER_UNKNOWN};
    pthread_mutex_unlock(&lock);
    return range ? SUCCESS : HSAKMT_STATUS_ERROR;
}

HSAKMT_STATUS hsaKmtSetMemoryUserData(const void *address, void *data) {
    pthread_mutex_lock(&lock);
    struct range *range = *find(address);
    if (range) range->info.UserData = data;
    pthread_mutex_unlock(&lock);
    return range ? SUCCESS : HSAKMT_STATUS_ERROR;
}

HSAKMT_STATUS hsaKmtMapMemoryToGPU(void *address, HSAuint64 bytes, HSAuint64 *gpu_address) {
    HsaPointerInfo info;
    hsaKmtQueryPointerInfo(address, &info);
    bool is_registered = info.Type == HSA_POINTER_REGISTERED_USER;
    if (gpu_address) *gpu_address = (uint64_t)address + (is_registered ? REGISTERED_OFFSET : 0);
    return SUCCESS;
}

HSAKMT_STATUS hsaKmtMapMemoryToGPUNodes(void *address, HSAuint64 bytes, HSAuint64 *gpu_address,
                                        HsaMemMapFlags flags, HSAuint64 count, HSAuint32 *nodes) {
    return hsaKmtMapMemoryToGPU(address, bytes, gpu_address);
}
