// A stand-in for libhcomm, which holds HCCL's communicator calls since CANN 8.5.
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "hccl.h"

struct Communicator {
    uint32_t ranks, rank;
};

// Each process takes its handles from another place, whether or not addresses are randomised.
static struct Communicator pool[4096];
static unsigned made;

static int join(uint32_t ranks, uint32_t rank, HcclComm *comm) {
    if (rank >= ranks) return HCCL_E_PARA;
    *comm = &pool[((unsigned)getpid() * 16 + made++) % 4096];
    **comm = (struct Communicator){ranks, rank};
    return HCCL_SUCCESS;
}

// As in the real one, the roots of one host differ only in a name that follows its address.
int HcclGetRootInfo(HcclRootInfo *root) {
    static unsigned roots;
    memset(root, 0, sizeof *root);
    strcpy(root->bytes, "stand-in host");
    sprintf(root->bytes + 160, "%d_%u", getpid(), roots++);
    return HCCL_SUCCESS;
}

int HcclCommInitRootInfo(uint32_t ranks, const HcclRootInfo *root, uint32_t rank, HcclComm *comm) {
    return join(ranks, rank, comm);
}

int HcclCommInitRootInfoConfig(uint32_t ranks, const HcclRootInfo *root, uint32_t rank,
                               const void *config, HcclComm *comm) {
    return join(ranks, rank, comm);
}

int HcclCreateSubCommConfig(HcclComm *parent, uint32_t ranks, const uint32_t *members, uint64_t id,
                            uint32_t rank, const void *config, HcclComm *comm) {
    return join(ranks, rank, comm);
}

int HcclGetRankSize(HcclComm comm, uint32_t *ranks) {
    *ranks = comm->ranks;
    return HCCL_SUCCESS;
}

int HcclGetRankId(HcclComm comm, uint32_t *rank) {
    *rank = comm->rank;
    return HCCL_SUCCESS;
}

int HcclGetCommName(HcclComm comm, char *name) {
    strcpy(name, "stand-in");
    return HCCL_SUCCESS;
}

int HcclGetCommAsyncError(HcclComm comm, int *error) {
    *error = HCCL_SUCCESS;
    return HCCL_SUCCESS;
}

// A bit for each field of the configuration that the library understands.
uint32_t HcclGetCommConfigCapability(void) { return 0; }

int HcclSetConfig(int key, int value) { return HCCL_SUCCESS; }
int HcclGroupStart(void) { return HCCL_SUCCESS; }
int HcclGroupEnd(void) { return HCCL_SUCCESS; }
int HcclCommDestroy(HcclComm comm) { return comm ? HCCL_SUCCESS : HCCL_E_PTR; }
int HcclBarrier(HcclComm comm, void *stream) { return comm ? HCCL_SUCCESS : HCCL_E_PTR; }
