// Usage: loop LIBRARY SYMBOL
//
// Loads the library, says "ready", and answers each request on stdin with the nanoseconds it took:
//   calls COUNT THREADS   calls the function COUNT times in each thread
//   pipes COUNT 2         sends a byte back and forth COUNT times between two threads on one CPU
#include <dlfcn.h>
#include <err.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

// Enough arguments for cuLaunchKernel, which without a device returns before it reads any.
static int (*function)(long, long, long, long, long, long, long, long, long, long, long);
static long count;
static int pipes[2][2];
static cpu_set_t one_cpu;

static void *make_calls(void *index) {
    for (long call = 0; call < count; call++) {
        // Arguments that never changed would flatter the size of a recording.
        long block = call % 16, bytes = 256 << call % 5;
        function(0x124000000000 + (block << 21), bytes, 0x7f0000000000 + (block << 12), bytes, 1,
                 0x1000, 1, 0, 0, 0, 0);
    }
    return NULL;
}

static void *bounce(void *index) {
    long side = (long)index;
    char byte = 0;
    if (sched_setaffinity(0, sizeof one_cpu, &one_cpu) != 0) err(1, "sched_setaffinity");
    for (long trip = 0; trip < count; trip++) {
        if (side == 0 && write(pipes[0][1], &byte, 1) != 1) err(1, "write");
        if (read(pipes[!side][0], &byte, 1) != 1) err(1, "read");
        if (side == 1 && write(pipes[1][1], &byte, 1) != 1) err(1, "write");
    }
    return NULL;
}

static long now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

static long time_threads(void *(*work)(void *), long thread_count) {
    pthread_t threads[thread_count];
    long start = now_ns();
    for (long index = 0; index < thread_count; index++) {
        if (pthread_create(&threads[index], NULL, work, (void *)index) != 0) errx(1, "no thread");
    }
    for (long index = 0; index < thread_count; index++) pthread_join(threads[index], NULL);
    return now_ns() - start;
}

int main(int argc, char **argv) {
    if (argc != 3) errx(2, "usage: loop LIBRARY SYMBOL");
    void *library = dlopen(argv[1], RTLD_NOW);
    if (!library || !(function = dlsym(library, argv[2]))) errx(1, "%s", dlerror());
    if (pipe(pipes[0]) != 0 || pipe(pipes[1]) != 0) err(1, "pipe");
    CPU_SET(sched_getcpu(), &one_cpu);
    setlinebuf(stdout);
    puts("ready");

    char request[8];
    long threads;
    while (scanf("%7s %ld %ld", request, &count, &threads) == 3) {
        printf("%ld\n", time_threads(strcmp(request, "pipes") == 0 ? bounce : make_calls, threads));
    }
}
