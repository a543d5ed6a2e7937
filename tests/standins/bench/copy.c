// A function of the catalog that does nothing, so that all of its time is the probes'.
#include <stddef.h>

int aclrtMemcpyAsync(void *dst, size_t dst_max, const void *src, size_t bytes, int direction,
                     void *stream) {
    return 0;
}
