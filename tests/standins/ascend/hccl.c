// A stand-in for libhccl. The real calls only enqueue, so these check their arguments and return.
#include "hccl.h"

static int enqueue(const void *data, HcclComm comm) {
    return data && comm ? HCCL_SUCCESS : HCCL_E_PTR;
}

int HcclAllReduce(void *src, void *dst, uint64_t count, int type, int op, HcclComm comm,
                  void *stream) {
    if (report_all_reduce) report_all_reduce(count, type);
    return enqueue(src, comm);
}

int HcclReduceScatter(void *src, void *dst, uint64_t count, int type, int op, HcclComm comm,
                      void *stream) {
    return enqueue(src, comm);
}

int HcclBroadcast(void *address, uint64_t count, int type, uint32_t root, HcclComm comm,
                  void *stream) {
    return enqueue(address, comm);
}

int HcclAllGather(void *src, void *dst, uint64_t count, int type, HcclComm comm, void *stream) {
    return enqueue(src, comm);
}

int HcclScatter(void *src, void *dst, uint64_t count, int type, uint32_t root, HcclComm comm,
                void *stream) {
    return enqueue(src, comm);
}

int HcclReduce(void *src, void *dst, uint64_t count, int type, int op, uint32_t root, HcclComm comm,
               void *stream) {
    return enqueue(src, comm);
}

int HcclAlltoAll(void *src, uint64_t count, int type, void *dst, uint64_t dst_count, int dst_type,
                 HcclComm comm, void *stream) {
    return enqueue(src, comm);
}

int HcclAlltoAllV(void *src, const uint64_t *counts, const uint64_t *displacements, int type,
                  void *dst, const uint64_t *dst_counts, const uint64_t *dst_displacements,
                  int dst_type, HcclComm comm, void *stream) {
    return enqueue(src, comm);
}

int HcclAlltoAllVC(void *src, const uint64_t *matrix, int type, void *dst, int dst_type,
                   HcclComm comm, void *stream) {
    return enqueue(src, comm);
}

int HcclAllGatherV(void *src, uint64_t count, void *dst, const uint64_t *dst_counts,
                   const uint64_t *dst_displacements, int type, HcclComm comm, void *stream) {
    return enqueue(src, comm);
}

int HcclReduceScatterV(void *src, const uint64_t *counts, const uint64_t *displacements, void *dst,
                       uint64_t dst_count, int type, int op, HcclComm comm, void *stream) {
    return enqueue(src, comm);
}

int HcclSend(void *address, uint64_t count, int type, uint32_t peer, HcclComm comm, void *stream) {
    return enqueue(address, comm);
}

int HcclRecv(void *address, uint64_t count, int type, uint32_t peer, HcclComm comm, void *stream) {
    return enqueue(address, comm);
}

int HcclBatchSendRecv(HcclItem *items, uint32_t item_count, HcclComm comm, void *stream) {
    return enqueue(items, comm);
}
