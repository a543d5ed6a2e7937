// A stand-in NCCL. Ranks do not talk; a collective, or a whole group, launches one kernel.
#include <cuda.h>
#include <nccl.h>
#include <stdlib.h>

// As in the real library, each public name is a weak alias of one that starts with `p`.
#define API(name)                                               \
    typeof(name) name __attribute__((weak, alias("p" #name))); \
    ncclResult_t p##name

struct communicator {
    int rank;
    ncclResult_t accepted;
};

static int group_depth;

static void launch(void *stream) {
    static CUfunction kernel;
    if (!kernel) {
        CUmodule module;
        cuModuleLoadData(&module, "");
        cuModuleGetFunction(&kernel, module, "ncclDevKernel_Generic");
    }
    cuLaunchKernel(kernel, 2, 1, 1, 512, 1, 1, 0, stream, NULL, NULL);
}

static ncclResult_t enqueue(ncclComm_t communicator, void *stream) {
    if (!communicator) return ncclInvalidArgument;
    if (group_depth == 0) launch(stream);
    return communicator->accepted;
}

static ncclResult_t create(ncclComm_t *communicator, int rank, ncclResult_t accepted) {
    *communicator = malloc(sizeof **communicator);
    **communicator = (struct communicator){rank, accepted};
    return accepted;
}

API(ncclCommInitRank)(ncclComm_t *communicator, int ranks, ncclUniqueId id, int rank) {
    return create(communicator, rank, ncclSuccess);
}

// Any configuration makes the new communicator a non-blocking one.
API(ncclCommSplit)(ncclComm_t parent, int color, int key, ncclComm_t *communicator, void *config) {
    create(communicator, key, config ? ncclInProgress : ncclSuccess);
    return ncclSuccess;
}

API(ncclCommUserRank)(ncclComm_t communicator, int *rank) {
    *rank = communicator->rank;
    return ncclSuccess;
}

API(ncclCommDestroy)(ncclComm_t communicator) {
    free(communicator);
    return ncclSuccess;
}

API(ncclGroupStart)(void) {
    group_depth++;
    return ncclSuccess;
}

API(ncclGroupEnd)(void) {
    if (--group_depth == 0) launch(NULL);
    return ncclSuccess;
}

API(ncclAllReduce)(const void *src, void *dst, size_t count, int type, int op,
                   ncclComm_t communicator, void *stream) {
    return enqueue(communicator, stream);
}

API(ncclAllGather)(const void *src, void *dst, size_t count, int type, ncclComm_t communicator,
                   void *stream) {
    return enqueue(communicator, stream);
}

API(ncclReduce)(const void *src, void *dst, size_t count, int type, int op, int root,
                ncclComm_t communicator, void *stream) {
    return enqueue(communicator, stream);
}

API(ncclSend)(const void *src, size_t count, int type, int peer, ncclComm_t communicator,
              void *stream) {
    return enqueue(communicator, stream);
}

API(ncclRecv)(void *dst, size_t count, int type, int peer, ncclComm_t communicator, void *stream) {
    return enqueue(communicator, stream);
}
