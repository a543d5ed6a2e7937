// A workload ends at the first result that it did not expect.
#pragma once
#include <stdlib.h>

#include "acl/acl.h"
#include "workload.h"

#define KIB (1ul << 10)
#define MIB (1ul << 20)
#define TOO_MUCH (1ul << 40)

#define EXPECT(wanted, call) expect(wanted, call, #call)
#define CHECK(call) EXPECT(0, call)

static inline void expect(int wanted, int result, const char *call) {
    if (result == wanted) return;
    fprintf(stderr, "%s gave %d, not %d\n", call, result, wanted);
    exit(1);
}
