// A stand-in ROCTx.
#include "api.h"

static __thread int depth;
static uint64_t last_id, stopped;
static const char *last_mark;

void roctxMarkA(const char *text) { __atomic_store_n(&last_mark, text, __ATOMIC_RELAXED); }

int roctxRangePushA(const char *text) { return depth++; }

int roctxRangePop(void) { return depth ? --depth : -1; }

uint64_t roctxRangeStartA(const char *text) {
    return __atomic_add_fetch(&last_id, 1, __ATOMIC_RELAXED);
}

void roctxRangeStop(uint64_t id) { __atomic_store_n(&stopped, id, __ATOMIC_RELAXED); }
