// Copies and memsets. They are counted, and move no data.
#include "books.h"

static CUresult copy(enum direction direction, size_t bytes, CUstream stream) {
    if (!is_capturing(stream)) book_copy(direction, bytes);
    return observed();
}

static enum direction between(bool to_device, bool from_device) {
    if (from_device) return to_device ? DEVICE_TO_DEVICE : DEVICE_TO_HOST;
    return to_device ? HOST_TO_DEVICE : HOST_TO_HOST;
}

static enum direction between_types(int dst, int src) {
    return between(dst == CU_MEMORYTYPE_DEVICE, src == CU_MEMORYTYPE_DEVICE);
}

CUresult cuMemcpy(CUdeviceptr dst, CUdeviceptr src, size_t bytes) {
    return copy(between(is_on_device(dst), is_on_device(src)), bytes, NULL);
}

CUresult cuMemcpyAsync(CUdeviceptr dst, CUdeviceptr src, size_t bytes, CUstream stream) {
    return copy(between(is_on_device(dst), is_on_device(src)), bytes, stream);
}

CUresult cuMemcpyHtoD_v2(CUdeviceptr dst, const void *src, size_t bytes) {
    return dst ? copy(HOST_TO_DEVICE, bytes, NULL) : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemcpyHtoDAsync_v2(CUdeviceptr dst, const void *src, size_t bytes, CUstream stream) {
    return copy(HOST_TO_DEVICE, bytes, stream);
}

CUresult cuMemcpyDtoH_v2(void *dst, CUdeviceptr src, size_t bytes) {
    return copy(DEVICE_TO_HOST, bytes, NULL);
}

CUresult cuMemcpyDtoH_v2_ptds(void *dst, CUdeviceptr src, size_t bytes) {
    return copy(DEVICE_TO_HOST, bytes, CU_STREAM_PER_THREAD);
}

CUresult cuMemcpyDtoDAsync_v2(CUdeviceptr dst, CUdeviceptr src, size_t bytes, CUstream stream) {
    return copy(DEVICE_TO_DEVICE, bytes, stream);
}

CUresult cuMemcpy2D_v2(const CUDA_MEMCPY2D *what) {
    return copy(between_types(what->dst.type, what->src.type), what->width * what->height, NULL);
}

CUresult cuMemcpy3DAsync_v2(const CUDA_MEMCPY3D *what, CUstream stream) {
    size_t bytes = what->width * what->height * what->depth;
    return copy(between_types(what->dst.type, what->src.type), bytes, stream);
}

CUresult cuMemcpyBatchAsync_v2(CUdeviceptr *dsts, CUdeviceptr *srcs, size_t *sizes, size_t count,
                               void *attributes, size_t *starts, size_t attribute_count,
                               CUstream stream) {
    for (size_t index = 0; index < count; index++) copy(BATCH, sizes[index], stream);
    return CUDA_SUCCESS;
}

CUresult cuMemsetD8Async(CUdeviceptr address, unsigned char value, size_t count, CUstream stream) {
    return observed();
}

CUresult cuMemsetD32_v2(CUdeviceptr address, unsigned value, size_t count) { return observed(); }

CUresult cuMemsetD2D16_v2(CUdeviceptr address, size_t pitch, unsigned short value, size_t width,
                          size_t height) {
    return observed();
}
