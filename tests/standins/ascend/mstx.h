// Our own declarations of mstx.
#pragma once
#include <stdint.h>

void mstxMarkA(const char *text, void *stream);
uint64_t mstxRangeStartA(const char *text, void *stream);
void mstxRangeEnd(uint64_t range);
void *mstxDomainCreateA(const char *name);
void mstxDomainDestroy(void *domain);
void mstxDomainMarkA(void *domain, const char *text, void *stream);
uint64_t mstxDomainRangeStartA(void *domain, const char *text, void *stream);
void mstxDomainRangeEnd(void *domain, uint64_t range);
