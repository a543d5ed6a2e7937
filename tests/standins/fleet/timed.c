// A function of the catalog that takes a nanosecond for each byte, and says how long it really took.
#include "spin.h"

int aclrtMemcpyAsync(long *took_ns, long dst_max, const void *src, long bytes, int direction,
                     void *stream) {
    long start = now_ns();
    *took_ns = spin_until(start + bytes) - start;
    return 0;
}
