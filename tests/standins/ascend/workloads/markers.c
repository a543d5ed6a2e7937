// mstx marks and ranges: nested, on two threads and, when ids are unique, overlapping on one.
#include <pthread.h>

#include "../mstx.h"
#include "check.h"
#include "workload.h"

static void *start_range(void *range) {
    *(uint64_t *)range = mstxRangeStartA("theirs", NULL);
    return NULL;
}

int main(void) {
    gate();
    void *domain = mstxDomainCreateA("communication");
    uint64_t step = mstxRangeStartA("step", NULL);
    uint64_t forward = mstxDomainRangeStartA(domain, "forward", NULL);
    mstxMarkA("loss \"é\"", NULL);
    mstxDomainRangeEnd(domain, forward);
    mstxDomainMarkA(domain, "reduced", NULL);
    mstxRangeEnd(step);
    mstxDomainDestroy(domain);

    uint64_t ours = mstxRangeStartA("ours", NULL), theirs;
    pthread_t thread;
    OK(pthread_create(&thread, NULL, start_range, &theirs));
    OK(pthread_join(thread, NULL));
    mstxRangeEnd(ours);
    mstxRangeEnd(theirs);
    if (ours == theirs) return 0;

    uint64_t first = mstxRangeStartA("first", NULL), second = mstxRangeStartA("second", NULL);
    mstxRangeEnd(first);
    mstxRangeEnd(second);
}
