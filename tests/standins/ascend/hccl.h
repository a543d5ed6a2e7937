// Our own declarations of HCCL. Types, operations and results are plain integers.
#pragma once
#include <stdint.h>

enum { HCCL_SUCCESS, HCCL_E_PARA, HCCL_E_PTR };
enum { HCCL_INT8, HCCL_INT16, HCCL_INT32, HCCL_FP16, HCCL_FP32, HCCL_INT64 };
enum { HCCL_FP64 = 10, HCCL_BF16 };
enum { HCCL_SUM, HCCL_PROD, HCCL_MAX, HCCL_MIN };
enum { HCCL_SEND, HCCL_RECV };

typedef struct Communicator *HcclComm;
typedef struct {
    char bytes[4108];
} HcclRootInfo;
typedef struct {
    int direction;
    void *address;
    uint64_t count;
    int type;
    uint32_t peer;
} HcclItem;

// Defined by a profiler, if one is loaded. The real library reports through libprofapi.
__attribute__((weak)) void report_all_reduce(uint64_t count, int type);

// libhcomm
int HcclGetRootInfo(HcclRootInfo *root);
int HcclCommInitRootInfo(uint32_t ranks, const HcclRootInfo *root, uint32_t rank, HcclComm *comm);
int HcclCommInitRootInfoConfig(uint32_t ranks, const HcclRootInfo *root, uint32_t rank,
                               const void *config, HcclComm *comm);
int HcclCreateSubCommConfig(HcclComm *parent, uint32_t ranks, const uint32_t *members, uint64_t id,
                            uint32_t rank, const void *config, HcclComm *comm);
int HcclGetRankSize(HcclComm comm, uint32_t *ranks);
int HcclGetRankId(HcclComm comm, uint32_t *rank);
int HcclCommDestroy(HcclComm comm);
int HcclBarrier(HcclComm comm, void *stream);

// libhccl
int HcclAllReduce(void *src, void *dst, uint64_t count, int type, int op, HcclComm comm,
                  void *stream);
int HcclReduceScatter(void *src, void *dst, uint64_t count, int type, int op, HcclComm comm,
                      void *stream);
int HcclBroadcast(void *address, uint64_t count, int type, uint32_t root, HcclComm comm,
                  void *stream);
int HcclAllGather(void *src, void *dst, uint64_t count, int type, HcclComm comm, void *stream);
int HcclScatter(void *src, void *dst, uint64_t count, int type, uint32_t root, HcclComm comm,
                void *stream);
int HcclReduce(void *src, void *dst, uint64_t count, int type, int op, uint32_t root, HcclComm comm,
               void *stream);
int HcclAlltoAll(void *src, uint64_t count, int type, void *dst, uint64_t dst_count, int dst_type,
                 HcclComm comm, void *stream);
int HcclAlltoAllV(void *src, const uint64_t *counts, const uint64_t *displacements, int type,
                  void *dst, const uint64_t *dst_counts, const uint64_t *dst_displacements,
                  int dst_type, HcclComm comm, void *stream);
int HcclAlltoAllVC(void *src, const uint64_t *matrix, int type, void *dst, int dst_type,
                   HcclComm comm, void *stream);
int HcclAllGatherV(void *src, uint64_t count, void *dst, const uint64_t *dst_counts,
                   const uint64_t *dst_displacements, int type, HcclComm comm, void *stream);
int HcclReduceScatterV(void *src, const uint64_t *counts, const uint64_t *displacements, void *dst,
                       uint64_t dst_count, int type, int op, HcclComm comm, void *stream);
int HcclSend(void *address, uint64_t count, int type, uint32_t peer, HcclComm comm, void *stream);
int HcclRecv(void *address, uint64_t count, int type, uint32_t peer, HcclComm comm, void *stream);
int HcclBatchSendRecv(HcclItem *items, uint32_t item_count, HcclComm comm, void *stream);
