// Usage: paced CALLS_PER_SECOND THREADS
//
// Idle until its first gate. Then busy threads alternate between work and calls, as a program that
// is bound by the host does. For each byte on stdin it prints its totals so far, and goes on.
#include <pthread.h>
#include <stdlib.h>

#include "spin.h"
#include "workload.h"

typedef int Timed(long *took_ns, long dst_max, const void *src, long bytes, int direction,
                  void *stream);
Timed aclrtMemcpyAsync, twin;

static long period_ns;
// `added_ns` is the time inside calls as the caller sees it, less that of the function's body, and
// less the same figure for as many calls of its untraced twin.
static struct {
    _Alignas(128) volatile long calls, added_ns;
} totals[8];

static void *work(void *index) {
    static Timed *const volatile FUNCTIONS[] = {twin, aclrtMemcpyAsync};
    long around_ns[2];
    // The two take turns on the same path, so that only the probes tell them apart.
    for (long turn = 0, end = now_ns();; turn++) {
        // One call in twenty is slow, which gives the 99th percentile a meaning.
        long inside = turn / 2 % 20 ? period_ns * 2 / 10 : period_ns * 22 / 10, took;
        long start = spin_until(end + period_ns * 2 / 10 - 120);
        FUNCTIONS[turn % 2](&took, 0, NULL, inside, 1, NULL);
        end = now_ns();
        around_ns[turn % 2] = end - start - took;
        if (turn % 2) {
            totals[(long)index].calls++;
            totals[(long)index].added_ns += around_ns[1] - around_ns[0];
        }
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
        long calls = 0, added_ns = 0;
        for (long index = 0; index < threads; index++) {
            calls += totals[index].calls;
            added_ns += totals[index].added_ns;
        }
        printf("%ld %ld %ld\n", calls, added_ns, now_ns() - start);
        fflush(stdout);
    }
}
