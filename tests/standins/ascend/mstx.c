// A stand-in for libms_tools_ext.
#include "mstx.h"

#include <stdlib.h>

// With no tool injected, a range's id need not be unique.
static uint64_t next_range(void) {
    static _Atomic uint64_t ranges;
    return getenv("MSTX_INJECTION_PATH") ? ++ranges : 0;
}

void mstxMarkA(const char *text, void *stream) {}
uint64_t mstxRangeStartA(const char *text, void *stream) { return next_range(); }
void mstxRangeEnd(uint64_t range) {}
void *mstxDomainCreateA(const char *name) { return malloc(1); }
void mstxDomainDestroy(void *domain) { free(domain); }
void mstxDomainMarkA(void *domain, const char *text, void *stream) {}
uint64_t mstxDomainRangeStartA(void *domain, const char *text, void *stream) {
    return next_range();
}
void mstxDomainRangeEnd(void *domain, uint64_t range) {}
