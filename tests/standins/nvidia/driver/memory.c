// Allocations of every kind, all in host memory.
#include <stdlib.h>

#include "books.h"

enum { CAPACITY = 1 << 30, PITCH = 512, MAX_BLOCKS = 256 };

// A physical handle is a block too, and lives until it is both released and unmapped.
static struct block {
    CUdeviceptr address, mapped_at;
    size_t bytes;
    enum memory kind;
    int device;
    bool released;
} blocks[MAX_BLOCKS];

static struct block *find(CUdeviceptr address) {
    for (struct block *block = blocks; block < blocks + MAX_BLOCKS; block++) {
        if (block->address == address) return block;
    }
    return NULL;
}

static CUresult allocate(CUdeviceptr *address, size_t bytes, enum memory kind, int device) {
    struct block *block = find(0);
    if (!block || bytes > CAPACITY) return CUDA_ERROR_OUT_OF_MEMORY;
    *address = (CUdeviceptr)calloc(1, bytes);
    *block = (struct block){.address = *address, .bytes = bytes, .kind = kind, .device = device};
    book_allocation(kind, device, bytes);
    return observed();
}

static void drop_if_unused(struct block *block) {
    if (!block->released || block->mapped_at) return;
    book_bytes_gone(block->kind, block->device, block->bytes);
    free((void *)block->address);
    *block = (struct block){0};
}

static CUresult release(CUdeviceptr address) {
    struct block *block = address ? find(address) : NULL;
    if (!block) return CUDA_ERROR_INVALID_VALUE;
    block->released = true;
    book_free(block->kind, block->device);
    drop_if_unused(block);
    return CUDA_SUCCESS;
}

bool is_on_device(CUdeviceptr address) {
    for (struct block *block = blocks; block < blocks + MAX_BLOCKS; block++) {
        if (address - block->address < block->bytes) return block->kind != HOST;
    }
    return false;
}

CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t bytes) {
    return allocate(address, bytes, DEVICE, current_device());
}

CUresult cuMemAllocPitch_v2(CUdeviceptr *address, size_t *pitch, size_t width, size_t height,
                            unsigned element) {
    *pitch = (width + PITCH - 1) / PITCH * PITCH;
    return allocate(address, *pitch * height, DEVICE, current_device());
}

CUresult cuMemAllocAsync(CUdeviceptr *address, size_t bytes, CUstream stream) {
    return allocate(address, bytes, DEVICE, current_device());
}

CUresult cuMemAllocFromPoolAsync_ptsz(CUdeviceptr *address, size_t bytes, CUmemoryPool pool,
                                      CUstream stream) {
    return allocate(address, bytes, DEVICE, current_device());
}

CUresult cuMemAllocManaged(CUdeviceptr *address, size_t bytes, unsigned flags) {
    return allocate(address, bytes, MANAGED, 0);
}

CUresult cuMemHostAlloc(void **address, size_t bytes, unsigned flags) {
    CUdeviceptr made = 0;
    CUresult result = allocate(&made, bytes, HOST, 0);
    *address = (void *)made;
    return result;
}

CUresult cuMemAddressReserve(CUdeviceptr *address, size_t bytes, size_t alignment,
                             CUdeviceptr wanted, unsigned long long flags) {
    return allocate(address, bytes, RESERVED, 0);
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t bytes,
                     const CUmemAllocationProp *properties, unsigned long long flags) {
    bool on_device = properties->location == CU_MEM_LOCATION_TYPE_DEVICE;
    return allocate(handle, bytes, on_device ? DEVICE : HOST, on_device ? properties->id : 0);
}

CUresult cuMemFree_v2(CUdeviceptr address) { return release(address); }
CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream) { return release(address); }
CUresult cuMemFreeHost(void *address) { return release((CUdeviceptr)address); }
CUresult cuMemAddressFree(CUdeviceptr address, size_t bytes) { return release(address); }
CUresult cuMemRelease(CUmemGenericAllocationHandle handle) { return release(handle); }

CUresult cuMemMap(CUdeviceptr address, size_t bytes, size_t offset,
                  CUmemGenericAllocationHandle handle, unsigned long long flags) {
    find(handle)->mapped_at = address;
    return CUDA_SUCCESS;
}

CUresult cuMemUnmap(CUdeviceptr address, size_t bytes) {
    for (struct block *block = blocks; block < blocks + MAX_BLOCKS; block++) {
        if (block->mapped_at - address >= bytes) continue;
        block->mapped_at = 0;
        drop_if_unused(block);
    }
    return CUDA_SUCCESS;
}

CUresult cuMemGetInfo_v2(size_t *free, size_t *total) {
    *free = *total = CAPACITY;
    return CUDA_SUCCESS;
}
