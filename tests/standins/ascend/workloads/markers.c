// mstx marks and ranges. When ids are unique, one range also ends on another thread.
#include <pthread.h>

#include "../mstx.h"
#include "check.h"
#include "workload.h"

static void *end_range(void *range) {
    mstxRangeEnd(*(uint64_t *)range);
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
    if (step == forward) return 0;

    uint64_t first = mstxRangeStartA("first", NULL), second = mstxRangeStartA("second", NULL);
    pthread_t thread;
    OK(pthread_create(&thread, NULL, end_range, &first));
    OK(pthread_join(thread, NULL));
    mstxRangeEnd(second);
}
