#pragma once
#include <time.h>

static inline long now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

// Gives the time at which it stopped.
static inline long spin_until(long end_ns) {
    long now;
    while ((now = now_ns()) < end_ns) {
    }
    return now;
}
