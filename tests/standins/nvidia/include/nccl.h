// Our own declarations of the part of NCCL that the stand-in has.
#pragma once
#include <stddef.h>

typedef int ncclResult_t;
typedef struct communicator *ncclComm_t;
typedef struct {
    char bytes[128];
} ncclUniqueId;

enum { ncclSuccess = 0, ncclInvalidArgument = 4, ncclInProgress = 7 };
enum { ncclUint8 = 1, ncclInt64 = 4, ncclFloat16 = 6, ncclFloat32 = 7, ncclBfloat16 = 9 };
enum { ncclSum = 0, ncclMax = 2 };

ncclResult_t ncclCommInitRank(ncclComm_t *communicator, int ranks, ncclUniqueId id, int rank);
ncclResult_t ncclCommSplit(ncclComm_t parent, int color, int key, ncclComm_t *communicator,
                           void *config);
ncclResult_t ncclCommUserRank(ncclComm_t communicator, int *rank);
ncclResult_t ncclCommDestroy(ncclComm_t communicator);
ncclResult_t ncclGroupStart(void);
ncclResult_t ncclGroupEnd(void);
ncclResult_t ncclAllReduce(const void *src, void *dst, size_t count, int type, int op,
                           ncclComm_t communicator, void *stream);
ncclResult_t ncclAllGather(const void *src, void *dst, size_t count, int type,
                           ncclComm_t communicator, void *stream);
ncclResult_t ncclReduce(const void *src, void *dst, size_t count, int type, int op, int root,
                        ncclComm_t communicator, void *stream);
ncclResult_t ncclSend(const void *src, size_t count, int type, int peer, ncclComm_t communicator,
                      void *stream);
ncclResult_t ncclRecv(void *dst, size_t count, int type, int peer, ncclComm_t communicator,
                      void *stream);
