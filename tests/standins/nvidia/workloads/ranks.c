// ranks RANK: one of two ranks of an NCCL job.
#include <nccl.h>
#include <stdlib.h>

#include "expect.h"

static void *const stream = (void *)0x5700;
static int rank;

static void expect_collective(const char *name, ncclComm_t communicator, int sequence, int bytes) {
    EXPECT("collective",
           "'name':'%s','communicator':" HEX ",'sequence':%d,'bytes':%d,'stream':" HEX, name,
           hex(communicator), sequence, bytes, hex(stream));
}

static ncclComm_t join(char last_id_byte) {
    ncclUniqueId id = {"job"};
    ncclComm_t communicator;
    id.bytes[sizeof id.bytes - 1] = last_id_byte;
    CALL(ncclCommInitRank, (&communicator, 2, id, rank),
         "'communicator':" HEX ",'ranks':2,'rank':%d", hex(communicator), rank);
    return communicator;
}

static void exchange(ncclComm_t world) {
    CALL(ncclAllReduce, (NULL, NULL, 1000, ncclFloat32, ncclSum, world, stream),
         "'count':1000,'type':'fp32','op':'sum'");
    expect_collective("ncclAllReduce", world, 1, 4000);
    CALL(ncclAllReduce, (NULL, NULL, 1000, ncclFloat32, ncclSum, NULL, stream), "");
    CALL(ncclReduce, (NULL, NULL, 30, ncclInt64, ncclMax, 1, world, stream), "'root':1,'op':'max'");
    expect_collective("ncclReduce", world, 2, 240);
    CALL(ncclGroupStart, (), "");
    CALL(ncclSend, (NULL, 70, ncclBfloat16, 1 - rank, world, stream), "'peer':%d", 1 - rank);
    expect_collective("ncclSend", world, 3, 140);
    CALL(ncclRecv, (NULL, 70, ncclBfloat16, 1 - rank, world, stream), "'peer':%d", 1 - rank);
    expect_collective("ncclRecv", world, 4, 140);
    CALL(ncclGroupEnd, (), "");
}

static void gather(ncclComm_t communicator, int count) {
    CALL(ncclAllGather, (NULL, NULL, count, ncclUint8, communicator, stream), "");
    expect_collective("ncclAllGather", communicator, 1, count);
}

int main(int argc, char **argv) {
    ncclComm_t early, split;
    int seen, non_blocking;
    rank = atoi(argv[1]);
    ncclCommInitRank(&early, 2, (ncclUniqueId){"early"}, rank);
    gate();

    ncclComm_t world = join('a');
    exchange(world);
    CALL(ncclCommSplit, (world, 9, 1 - rank, &split, &non_blocking), "'color':9");
    CALL(ncclCommUserRank, (split, &seen), "'rank':%d", 1 - rank);
    gather(split, 1);
    CALL(ncclCommUserRank, (early, &seen), "'rank':%d", rank);
    gather(early, 2);
    // The allocator gives the next communicator the same handle.
    CALL(ncclCommDestroy, (world), "");
    gather(join('b'), 3);
    standin_print_books();
}
