// Overfills the tracer's tables: with kernel names, or with threads that are all inside a call.
#include <err.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "runtime.h"
#include "workload.h"

static pthread_barrier_t all_inside;

static void answer(const char *name, long calls) {
    printf("{\"pid\":%d,\"name\":\"%s\",\"calls\":%ld}\n", getpid(), name, calls);
}

static void launch_distinct_kernels(long count) {
    for (long i = 1; i <= count; i++) {
        char name[32];
        void *function;
        snprintf(name, sizeof name, "kernel%ld", i);
        if (aclrtBinaryGetFunction((void *)(i * 16), name, &function) ||
            aclrtLaunchKernel(function, 1, NULL, 0, NULL)) {
            errx(1, "a call failed");
        }
    }
    answer("aclrtBinaryGetFunction", count);
    answer("aclrtLaunchKernel", count);
}

static void meet(int ticket) { pthread_barrier_wait(&all_inside); }

static void *call_and_meet(void *unused) {
    if (aclrtSynchronizeStream(meet)) errx(1, "a call failed");
    return NULL;
}

static void call_on_threads(long count) {
    pthread_t *threads = calloc(count, sizeof *threads);
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 128 << 10);
    pthread_barrier_init(&all_inside, NULL, count);
    for (long i = 0; i < count; i++) {
        if (pthread_create(&threads[i], &small, call_and_meet, NULL)) errx(1, "pthread_create");
    }
    for (long i = 0; i < count; i++) pthread_join(threads[i], NULL);
    answer("aclrtSynchronizeStream", count);
}

int main(int argc, char **argv) {
    if (argc != 3) errx(2, "usage: crowd names|threads COUNT");
    gate();
    (strcmp(argv[1], "names") ? call_on_threads : launch_distinct_kernels)(atol(argv[2]));
}
