// Copies and fills, all done before the call returns.
#include <string.h>

#include "objects.h"

static aclError copy(void *dst, size_t dst_max, const void *src, size_t bytes, int32_t kind) {
    if (!bytes) return ACL_SUCCESS;
    if (!dst || !src || bytes > dst_max) return ACL_ERROR_INVALID_PARAM;
    if (kind < 0 || kind > ACL_MEMCPY_INTER_DEVICE_TO_DEVICE) return ACL_ERROR_INVALID_PARAM;
    memmove(dst, src, bytes);
    return ACL_SUCCESS;
}

static aclError copy_rows(char *dst, size_t dst_pitch, const char *src, size_t src_pitch,
                          size_t width, size_t height, int32_t kind) {
    aclError error = require(width <= src_pitch);
    for (size_t row = 0; row < height && !error; row++)
        error = copy(dst + row * dst_pitch, dst_pitch, src + row * src_pitch, width, kind);
    return error;
}

static aclError copy_batch(void **dsts, size_t *dst_maxes, void **srcs, size_t *sizes, size_t count,
                           size_t *failed_index) {
    if (!dsts || !dst_maxes || !srcs || !sizes || !count) return ACL_ERROR_INVALID_PARAM;
    for (size_t i = 0; i < count; i++) {
        aclError error = copy(dsts[i], dst_maxes[i], srcs[i], sizes[i], ACL_MEMCPY_DEFAULT);
        if (failed_index) *failed_index = error ? i : SIZE_MAX;
        if (error) return error;
    }
    return ACL_SUCCESS;
}

static aclError fill(void *address, size_t max_bytes, int32_t value, size_t bytes) {
    if (!address || bytes > max_bytes) return ACL_ERROR_INVALID_PARAM;
    memset(address, value, bytes);
    return ACL_SUCCESS;
}

aclError aclrtMemcpy(void *dst, size_t dst_max, const void *src, size_t bytes, int32_t kind) {
    return copy(dst, dst_max, src, bytes, kind);
}

aclError aclrtMemcpyAsync(void *dst, size_t dst_max, const void *src, size_t bytes, int32_t kind,
                          aclrtStream stream) {
    return copy(dst, dst_max, src, bytes, kind);
}

aclError aclrtMemcpyAsyncWithCondition(void *dst, size_t dst_max, const void *src, size_t bytes,
                                       int32_t kind, aclrtStream stream) {
    return copy(dst, dst_max, src, bytes, kind);
}

aclError aclrtMemcpy2d(void *dst, size_t dst_pitch, const void *src, size_t src_pitch, size_t width,
                       size_t height, int32_t kind) {
    return copy_rows(dst, dst_pitch, src, src_pitch, width, height, kind);
}

aclError aclrtMemcpy2dAsync(void *dst, size_t dst_pitch, const void *src, size_t src_pitch,
                            size_t width, size_t height, int32_t kind, aclrtStream stream) {
    return copy_rows(dst, dst_pitch, src, src_pitch, width, height, kind);
}

aclError aclrtMemcpyBatch(void **dsts, size_t *dst_maxes, void **srcs, size_t *sizes, size_t count,
                          aclrtMemcpyBatchAttr *attributes, size_t *attribute_starts,
                          size_t attribute_count, size_t *failed_index) {
    return copy_batch(dsts, dst_maxes, srcs, sizes, count, failed_index);
}

aclError aclrtMemcpyBatchAsync(void **dsts, size_t *dst_maxes, void **srcs, size_t *sizes,
                               size_t count, aclrtMemcpyBatchAttr *attributes,
                               size_t *attribute_starts, size_t attribute_count,
                               size_t *failed_index, aclrtStream stream) {
    return copy_batch(dsts, dst_maxes, srcs, sizes, count, failed_index);
}

aclError aclrtMemcpyBatchV2(void **dsts, size_t *dst_maxes, void **srcs, size_t *sizes, size_t count,
                            aclrtMemcpyBatchAttr *attributes, size_t *attribute_starts,
                            size_t attribute_count) {
    return copy_batch(dsts, dst_maxes, srcs, sizes, count, NULL);
}

aclError aclrtMemcpyBatchAsyncV2(void **dsts, size_t *dst_maxes, void **srcs, size_t *sizes,
                                 size_t count, aclrtMemcpyBatchAttr *attributes,
                                 size_t *attribute_starts, size_t attribute_count,
                                 aclrtStream stream) {
    return copy_batch(dsts, dst_maxes, srcs, sizes, count, NULL);
}

aclError aclrtMemset(void *address, size_t max_bytes, int32_t value, size_t bytes) {
    return fill(address, max_bytes, value, bytes);
}

aclError aclrtMemsetAsync(void *address, size_t max_bytes, int32_t value, size_t bytes,
                          aclrtStream stream) {
    return fill(address, max_bytes, value, bytes);
}
