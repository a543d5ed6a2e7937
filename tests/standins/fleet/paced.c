// Usage: paced CALLS_PER_SECOND THREADS
//
// Idle until its first gate. Then busy threads alternate between work and calls, as a program that
// is bound by the host does. For each byte on stdin it prints its totals so far, and goes on.
#include <pthread.h>
#include <stdlib.h>

#include "spin.h"
#include "workload.h"

int aclrtMemcpyAsync(long *took_ns, long dst_max, const void *src, long bytes, int direction,
                     void *stream);

static long period_ns;
// `around_ns` is the time inside calls as the caller sees it, less that of the function's body.
static struct {
    _Alignas(128) volatile long calls, around_ns;
} totals[8];

static void *work(void *index) {
    for (long call = 0, end = now_ns();; call++) {
        // One call in twenty is slow, which gives the 99th percentile a meaning.
        long inside = call % 20 ? period_ns * 3 / 10 : period_ns * 23 / 10, took;
        long start = spin_until(end + period_ns * 6 / 10 - 100);
        aclrtMemcpyAsync(&took, 0, NULL, inside, 1, NULL);
        end = now_ns();
        totals[(long)index].calls++;
        totals[(long)index].around_ns += end - start - took;
    }
    return NULL;
}

int main(int argc, char **argv) {
    long threads = argc == 3 ? atol(argv[2]) : 0;
    if (threads < 1 || threads > 8) return 2;
    period_ns = threads * 1000000000 / atol(argv[1]);
    gate();
    long start = now_ns();
    pthread_t thread;
    for (long index = 0; index < threads; index++) pthread_create(&thread, NULL, work, (void *)index);
    while (getchar() != EOF) {
        long calls = 0, around_ns = 0;
        for (long index = 0; index < threads; index++) {
            calls += totals[index].calls;
            around_ns += totals[index].around_ns;
        }
        printf("%ld %ld %ld\n", calls, around_ns, now_ns() - start);
        fflush(stdout);
    }
}
