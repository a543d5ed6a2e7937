// A stand-in RCCL whose ranks do not talk.
#include "api.h"

int ncclCommInitRank(void **communicator, int ranks, ncclUniqueId id, int rank) {
    static char only;
    *communicator = &only;
    return 0;
}

int ncclAllReduce(void *src, void *dst, size_t count, int type, int op, void *communicator,
                  void *stream) {
    return 0;
}

int ncclAllToAll(void *src, void *dst, size_t count, int type, void *communicator, void *stream) {
    return 0;
}

int ncclAllToAllv(void *src, const size_t *src_counts, const size_t *src_offsets, void *dst,
                  const size_t *dst_counts, const size_t *dst_offsets, int type, void *communicator,
                  void *stream) {
    return 0;
}
