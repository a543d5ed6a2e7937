// Sixteen threads repeat one computation whose every step passes through the runtime.
//
// After each gate it lets every thread do a whole round, and says how many calls that took.
#include <err.h>
#include <pthread.h>
#include <stdatomic.h>
#include <time.h>

#include "runtime.h"
#include "workload.h"

enum { THREADS = 16, STEPS = 4 };

static atomic_bool stopping;
static atomic_long rounds[THREADS];
static uint64_t digests[THREADS];

// Sleeping inside the call leaves calls open at every attach and detach. The sleep grows with the
// work since the last one, so that the threads together take half a core even under emulation.
static void nap(int ticket) {
    static _Thread_local long last_us;
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    long used_us = used.tv_sec * 1000000 + used.tv_nsec / 1000;
    long nap_us = 5000 + 2 * THREADS * (used_us - last_us);
    last_us = used_us;
    usleep(nap_us < 900000 ? nap_us : 900000);
}

static uint64_t one_round(long thread) {
    uint64_t digest = thread;
    for (int step = 0; step < STEPS; step++) {
        int ticket = digest % 7;
        int result = aclrtSynchronizeEventWithTimeout(step ? NULL : nap, ticket);
        digest = digest * 1000003 + result + aclrtProcessReport(step) + aclrtSynchronizeDevice();
    }
    return digest;
}

static void *work(void *argument) {
    long thread = (long)argument;
    digests[thread] = one_round(thread);
    while (!stopping) {
        if (one_round(thread) != digests[thread]) errx(1, "thread %ld computed wrongly", thread);
        rounds[thread]++;
    }
    return NULL;
}

static void await_whole_rounds(void) {
    long before[THREADS];
    for (int i = 0; i < THREADS; i++) before[i] = rounds[i];
    for (int i = 0; i < THREADS; i++) {
        while (rounds[i] < before[i] + 2) usleep(1000);
    }
}

int main(int argc, char **argv) {
    pthread_t threads[THREADS];
    int gates = 0;
    if (argc != 2 || sscanf(argv[1], "%d", &gates) != 1) errx(2, "usage: busy GATES");
    for (long i = 0; i < THREADS; i++) {
        if (pthread_create(&threads[i], NULL, work, (void *)i)) errx(1, "pthread_create");
    }
    while (gates--) {
        gate();
        await_whole_rounds();
        printf("{\"name\":\"aclrtSynchronizeDevice\",\"at_least\":%d}\n", THREADS * STEPS);
    }
    stopping = 1;
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
        printf("{\"digest\":%lu}\n", digests[i]);
    }
}
