// A function of the catalog that takes a nanosecond for each byte, and says how long it really took.
#include "spin.h"

#define TIMED(name)                                                                                \
    int name(long *took_ns, long dst_max, const void *src, long bytes, int direction,              \
             void *stream) {                                                                       \
        long start = now_ns();                                                                     \
        *took_ns = spin_until(start + bytes) - start;                                              \
        return 0;                                                                                  \
    }

TIMED(aclrtMemcpyAsync)
// The same under a name that no tracer knows, which gives the untraced figure in the same run.
TIMED(twin)
