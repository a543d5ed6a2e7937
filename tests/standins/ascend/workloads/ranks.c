// A launcher and its four ranks. Each rank joins three communicators before the launcher's gate,
// makes every collective on each after it, and prints a line for each call that succeeded.
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "../hccl.h"
#include "check.h"
#include "workload.h"

enum { RANKS = 4 };
// The descriptors that a rank inherits.
enum { ROOTS = 20, JOINED, START };

typedef struct {
    const char *kind;
    // Tells apart the communicators of one kind.
    uint32_t number, ranks, rank, sequence;
    HcclComm handle;
} Group;

static uint32_t world_rank;
static char data[1];
static void *const STREAM = (void *)0x5700;

static void made(Group *group, const char *name, uint64_t bytes, const char *fields,
                 uint32_t value) {
    char extra[64];
    snprintf(extra, sizeof extra, fields, value);
    printf(
        "{\"kind\":\"%s\",\"number\":%u,\"ranks\":%u,\"world_rank\":%u,\"record\":{\"pid\":%d,"
        "\"name\":\"%s\",\"communicator\":\"%p\",\"rank\":%u,\"sequence\":%u,\"bytes\":%" PRIu64
        ",\"stream\":\"%p\"%s}}\n",
        group->kind, group->number, group->ranks, world_rank, getpid(), name, (void *)group->handle,
        group->rank, ++group->sequence, bytes, STREAM, extra);
}

#define TYPE(name) ",\"data_type\":\"" name "\""
#define COLLECTIVE(name, bytes, fields, value, ...) \
    OK(name(__VA_ARGS__, group->handle, STREAM));   \
    made(group, #name, bytes, fields, value)

static void uniform(Group *group, uint64_t n) {
    uint32_t root = group->ranks - 1;
    COLLECTIVE(HcclAllReduce, 4 * n, TYPE("fp32") ",\"count\":%u", n, data, data, n, HCCL_FP32,
               HCCL_MAX);
    CHECK(HcclAllReduce(NULL, data, n, HCCL_FP32, HCCL_SUM, group->handle, STREAM) == HCCL_E_PTR);
    COLLECTIVE(HcclBroadcast, n, TYPE("int8") ",\"root\":%u", root, data, n, HCCL_INT8, root);
    COLLECTIVE(HcclAllGather, 2 * n, TYPE("bf16"), 0, data, data, n, HCCL_BF16);
    COLLECTIVE(HcclReduceScatter, 8 * n, TYPE("int64"), 0, data, data, n, HCCL_INT64, HCCL_SUM);
    COLLECTIVE(HcclReduce, 8 * n, TYPE("fp64") ",\"root\":%u", root, data, data, n, HCCL_FP64,
               HCCL_MIN, root);
    COLLECTIVE(HcclScatter, 2 * n, TYPE("int16") ",\"root\":%u", root, data, data, n, HCCL_INT16,
               root);
    COLLECTIVE(HcclAlltoAll, 4 * n, TYPE("int32"), 0, data, n, HCCL_INT32, data, 4 * n, HCCL_INT8);
    OK(HcclBarrier(group->handle, STREAM));
    made(group, "HcclBarrier", 0, "", 0);
}

static void varying(Group *group, uint64_t n) {
    // What lies past the communicator's size must not be added up.
    uint64_t counts[RANKS], others[RANKS * RANKS], sum = 0;
    for (unsigned i = 0; i < RANKS * RANKS; i++) others[i] = 1;
    for (uint32_t peer = 0; peer < RANKS; peer++) {
        counts[peer] = n + 10 * peer + world_rank;
        sum += peer < group->ranks ? counts[peer] : 0;
    }
    COLLECTIVE(HcclAlltoAllV, 2 * sum, TYPE("fp16"), 0, data, counts, others, HCCL_FP16, data,
               others, others, HCCL_FP32);
    COLLECTIVE(HcclReduceScatterV, 4 * sum, TYPE("fp32"), 0, data, counts, others, data, 1,
               HCCL_FP32, HCCL_SUM);
    COLLECTIVE(HcclAllGatherV, 8 * n, TYPE("int64"), 0, data, n, data, others, others, HCCL_INT64);
    COLLECTIVE(HcclAlltoAllVC, 4 * group->ranks, TYPE("fp32"), 0, data, others, HCCL_FP32, data,
               HCCL_FP32);
}

static void point_to_point(Group *group, uint64_t n) {
    uint32_t next = (group->rank + 1) % group->ranks;
    uint32_t previous = (group->rank + group->ranks - 1) % group->ranks;
    COLLECTIVE(HcclSend, 2 * n, TYPE("fp16") ",\"peer\":%u", next, data, n, HCCL_FP16, next);
    COLLECTIVE(HcclRecv, 2 * n, TYPE("fp16") ",\"peer\":%u", previous, data, n, HCCL_FP16,
               previous);
    HcclItem items[] = {
        {HCCL_SEND, data, n, HCCL_FP32, next},
        {HCCL_RECV, data, 3, HCCL_INT64, previous},
        {HCCL_SEND, data, 5, HCCL_INT8, next},
    };
    COLLECTIVE(HcclBatchSendRecv, 4 * n + 8 * 3 + 5, "", 0, items, 3);
}

static void rank(void) {
    HcclRootInfo roots[3];
    CHECK(pread(ROOTS, roots, sizeof roots, 0) == sizeof roots);
    Group world = {"world", 0, RANKS, world_rank, 0, NULL};
    Group pair = {"pair", world_rank / 2, 2, world_rank % 2, 0, NULL};
    Group split = {"split", world_rank % 2, 2, world_rank / 2, 0, NULL};
    uint32_t members[] = {split.number, split.number + 2};
    OK(HcclCommInitRootInfo(RANKS, &roots[0], world.rank, &world.handle));
    OK(HcclCommInitRootInfoConfig(2, &roots[1 + pair.number], pair.rank, NULL, &pair.handle));
    OK(HcclCreateSubCommConfig(&world.handle, 2, members, split.number, split.rank, NULL,
                               &split.handle));
    close(JOINED);
    char byte;
    CHECK(read(START, &byte, 1) == 0);

    // All that a late tracer learns about any communicator.
    OK(HcclGetRankSize(pair.handle, &pair.ranks));
    OK(HcclGetRankId(pair.handle, &pair.rank));
    Group *turns[] = {&world, &pair, &split, &world};
    for (unsigned turn = 0; turn < 4; turn++) {
        uniform(turns[turn], 1000 + turn);
        varying(turns[turn], 2000 + turn);
        point_to_point(turns[turn], 3000 + turn);
    }
    for (unsigned turn = 0; turn < 3; turn++) OK(HcclCommDestroy(turns[turn]->handle));
}

static void launch(char *program) {
    HcclRootInfo roots[3];
    for (unsigned root = 0; root < 3; root++) OK(HcclGetRootInfo(&roots[root]));
    int joined[2], start[2];
    CHECK(dup2(memfd_create("roots", 0), ROOTS) == ROOTS);
    CHECK(write(ROOTS, roots, sizeof roots) == sizeof roots);
    OK(pipe(joined) || pipe(start));
    CHECK(dup2(joined[1], JOINED) == JOINED && dup2(start[0], START) == START);
    close(joined[1]);
    for (char number[] = "0"; number[0] < '0' + RANKS; number[0]++) {
        if (fork() > 0) continue;
        close(start[1]);
        setenv("RANK", number, 1);
        CHECK(execl(program, program, number, NULL) != -1);
    }
    close(JOINED);
    char byte;
    CHECK(read(joined[0], &byte, 1) == 0);
    gate();
    close(start[1]);
    for (int ended = 0, status; ended < RANKS; ended++) CHECK(wait(&status) > 0 && status == 0);
}

int main(int argc, char **argv) {
    // The ranks share one pipe, so each line must be one write.
    setlinebuf(stdout);
    if (argc == 1) {
        launch(argv[0]);
    } else {
        world_rank = atoi(argv[1]);
        rank();
    }
}
