// Our own declarations of the few HSA, RCCL and ROCTx functions that the stand-ins have.
#pragma once
#include <stddef.h>
#include <stdint.h>

int hsa_init(void);
void hsa_signal_store_screlease(void *signal, int64_t value);

typedef struct {
    char bytes[128];
} ncclUniqueId;
enum { ncclFloat16 = 6, ncclFloat32 = 7 };

int ncclCommInitRank(void **communicator, int ranks, ncclUniqueId id, int rank);
int ncclAllReduce(void *src, void *dst, size_t count, int type, int op, void *communicator,
                  void *stream);
int ncclAllToAll(void *src, void *dst, size_t count, int type, void *communicator, void *stream);
int ncclAllToAllv(void *src, const size_t *src_counts, const size_t *src_offsets, void *dst,
                  const size_t *dst_counts, const size_t *dst_offsets, int type, void *communicator,
                  void *stream);

void roctxMarkA(const char *text);
int roctxRangePushA(const char *text);
int roctxRangePop(void);
uint64_t roctxRangeStartA(const char *text);
void roctxRangeStop(uint64_t id);
