// Usage: rank STEP...
//
// One rank of a job, which does as its arguments say. A step is NAME or NAME=NUMBER:
//   gate         waits for the test
//   join=RANK    joins the job's communicator, of three ranks
//   reduce=N     makes N all-reduces           malloc=N   keeps N blocks of 1 MiB
//   copy=N       copies 64 bytes N times       oom        asks for more memory than there is
//   sleep=US     makes each later sync last    sync=N     synchronises N times
//   timed=N      the same, and prints how long each took
//   hang         stands at a gate inside a sync
//   hot, churn   copy, or allocate and free, without pause until the test says go; print the count
#include <err.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "acl/acl.h"
#include "ascend/hccl.h"
#include "spin.h"
#include "workload.h"

#define OK(call) ((call) == 0 ? (void)0 : errx(1, "%s failed", #call))

static char from[64], to[64];
static HcclComm communicator;

static void copy(void) { OK(aclrtMemcpy(to, sizeof to, from, sizeof from, 0)); }

static void churn(void) {
    void *block;
    OK(aclrtMalloc(&block, 64, 0));
    OK(aclrtFree(block));
}

static void until_told(void (*step)(void)) {
    struct pollfd input = {STDIN_FILENO, POLLIN, 0};
    long calls = 0;
    for (; poll(&input, 1, 0) == 0; calls += 100) {
        for (int call = 0; call < 100; call++) step();
    }
    printf("{\"calls\":%ld}\n", calls);
    gate();
}

static void timed_sync(void) {
    long start = now_ns();
    OK(aclrtSynchronizeStream(NULL));
    printf("{\"ns\":%ld}\n", now_ns() - start);
}

static void stand(void *unused) { gate(); }

// A constant is in memory only by chance, and a probe cannot read it otherwise. This one never is.
static void join(long rank) {
    enum { LARGEST_PAGE = 65536 };
    static const _Alignas(LARGEST_PAGE) HcclRootInfo root = {"one job"};
    OK(madvise((void *)&root, sizeof root, MADV_DONTNEED));
    OK(HcclCommInitRootInfo(3, &root, rank, &communicator));
}

static void take(const char *step, long number) {
    void *block;
    if (!strcmp(step, "gate")) gate();
    else if (!strcmp(step, "join")) join(number);
    else if (!strcmp(step, "sleep")) standinSetSyncMicroseconds(number);
    else if (!strcmp(step, "oom")) OK(!aclrtMalloc(&block, 1ul << 50, 0));
    else if (!strcmp(step, "hot")) until_told(copy);
    else if (!strcmp(step, "churn")) until_told(churn);
    else if (!strcmp(step, "hang")) {
        standinSetSyncHook(stand, NULL);
        OK(aclrtSynchronizeDevice());
        standinSetSyncHook(NULL, NULL);
    } else {
        while (number-- > 0) {
            if (!strcmp(step, "copy")) copy();
            else if (!strcmp(step, "malloc")) OK(aclrtMalloc(&block, 1 << 20, 0));
            else if (!strcmp(step, "sync")) OK(aclrtSynchronizeStream(NULL));
            else if (!strcmp(step, "timed")) timed_sync();
            else if (strcmp(step, "reduce")) errx(2, "no step %s", step);
            else OK(HcclAllReduce(from, to, 16, HCCL_FP32, HCCL_SUM, communicator, NULL));
        }
    }
}

int main(int argc, char **argv) {
    for (int index = 1; index < argc; index++) {
        char step[16] = "";
        long number = 1;
        sscanf(argv[index], "%15[a-z]=%ld", step, &number);
        take(step, number);
    }
}
