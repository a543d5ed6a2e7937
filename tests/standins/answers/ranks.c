// A launcher and four ranks, which join a communicator after the first gate and reduce 40 times.
// `ranks late` has rank 2 arrive last each time; otherwise they take turns at that.
// At the second gate, rank 2 has skipped a broadcast, and the others wait for it in a sync.
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "acl/workloads/check.h"
#include "ascend/hccl.h"

enum { RANKS = 4, STEPS = 40, ODD_RANK = 2 };

static struct {
    pthread_barrier_t ranks, everyone;
} *shared;
static HcclRootInfo root;

static void meet_launcher(void) { pthread_barrier_wait(&shared->everyone); }

static void hang(void *unused) {
    meet_launcher();
    meet_launcher();
}

static void work(int rank, int always_late) {
    float data[1];
    HcclComm comm;
    meet_launcher();
    meet_launcher();
    CHECK(HcclCommInitRootInfo(RANKS, &root, rank, &comm));
    for (int step = 0; step < STEPS; step++) {
        int is_last = rank == (always_late ? ODD_RANK : step % RANKS);
        if (!is_last) CHECK(HcclAllReduce(data, data, 1, HCCL_FP32, HCCL_SUM, comm, NULL));
        pthread_barrier_wait(&shared->ranks);
        if (is_last) {
            usleep(3000);
            CHECK(HcclAllReduce(data, data, 1, HCCL_FP32, HCCL_SUM, comm, NULL));
        }
        pthread_barrier_wait(&shared->ranks);
    }
    if (rank == ODD_RANK) {
        hang(NULL);
        return;
    }
    CHECK(HcclBroadcast(data, 1, HCCL_FP32, 0, comm, NULL));
    standinSetSyncHook(hang, NULL);
    CHECK(aclrtSynchronizeStream(NULL));
}

int main(int argc, char **argv) {
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pthread_barrierattr_t between_processes;
    CHECK(pthread_barrierattr_init(&between_processes));
    CHECK(pthread_barrierattr_setpshared(&between_processes, PTHREAD_PROCESS_SHARED));
    CHECK(pthread_barrier_init(&shared->ranks, &between_processes, RANKS));
    CHECK(pthread_barrier_init(&shared->everyone, &between_processes, RANKS + 1));
    CHECK(HcclGetRootInfo(&root));

    pid_t pids[RANKS];
    for (int rank = 0; rank < RANKS; rank++) {
        if ((pids[rank] = fork())) continue;
        work(rank, argc > 1 && !strcmp(argv[1], "late"));
        return 0;
    }
    for (int gates = 0; gates < 2; gates++) {
        pthread_barrier_wait(&shared->everyone);
        if (gates) printf("{\"pids\":[%d,%d,%d,%d]}\n", pids[0], pids[1], pids[2], pids[3]);
        gate();
        pthread_barrier_wait(&shared->everyone);
    }
    for (int status; wait(&status) > 0;) CHECK(status);
}
