// Auto-reset events, on which the runtime sleeps while it waits for a signal.
#include <pthread.h>
#include <stdlib.h>

#include "thunk.h"

// The runtime checks its signals after every wait, so a wait may end early.
enum { EVENTS = 1 << 16, LONGEST_WAIT_MS = 100 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static bool fired[EVENTS];
// How often each event has fired. With this, ROCr 6 lets several threads sleep on one event.
static uint64_t firings[EVENTS];
static uint32_t last_id;

unsigned standin_peak_signals(void) { return __atomic_load_n(&last_id, __ATOMIC_RELAXED); }

void fire_event(uint32_t id) {
    pthread_mutex_lock(&lock);
    fired[id] = true;
    firings[id]++;
    pthread_mutex_unlock(&lock);
    pthread_cond_broadcast(&changed);
}

HSAKMT_STATUS hsaKmtCreateEvent(HsaEventDescriptor *descriptor, bool manual_reset, bool is_fired,
                                HsaEvent **created) {
    static uint64_t mailbox;
    uint32_t id = __atomic_add_fetch(&last_id, 1, __ATOMIC_RELAXED);
    if (id >= EVENTS) return HSAKMT_STATUS_OUT_OF_RESOURCES;
    // Twice the size leaves room for what later versions added.
    HsaEvent *event = *created = calloc(2, sizeof *event);
    event->EventId = id;
    event->EventData.EventType = descriptor->EventType;
    event->EventData.HWData2 = (uint64_t)&mailbox;
    return SUCCESS;
}

HSAKMT_STATUS hsaKmtDestroyEvent(HsaEvent *event) {
    free(event);
    return SUCCESS;
}

HSAKMT_STATUS hsaKmtSetEvent(HsaEvent *event) {
    if (!event) return HSAKMT_STATUS_INVALID_HANDLE;
    fire_event(event->EventId);
    return SUCCESS;
}

static bool take_any(HsaEvent *events[], uint32_t count, uint64_t *ages) {
    bool any = false;
    for (uint32_t index = 0; index < count; index++) {
        uint32_t id = events[index]->EventId;
        any |= fired[id];
        fired[id] = false;
        if (!ages || !ages[index]) continue;
        any |= ages[index] != 1 + firings[id];
        ages[index] = 1 + firings[id];
    }
    return any;
}

HSAKMT_STATUS hsaKmtWaitOnMultipleEvents_Ext(HsaEvent *events[], HSAuint32 count, bool all,
                                             HSAuint32 ms, uint64_t *ages) {
    struct timespec deadline;
    clock_gettime(CLOCK_MONOTONIC, &deadline);
    deadline.tv_nsec += (ms < LONGEST_WAIT_MS ? ms : LONGEST_WAIT_MS) * 1000000l;
    deadline.tv_sec += deadline.tv_nsec / 1000000000;
    deadline.tv_nsec %= 1000000000;
    int timed_out = 0;
    pthread_mutex_lock(&lock);
    while (!timed_out && !take_any(events, count, ages))
        timed_out = pthread_cond_clockwait(&changed, &lock, CLOCK_MONOTONIC, &deadline);
    pthread_mutex_unlock(&lock);
    return timed_out ? HSAKMT_STATUS_WAIT_TIMEOUT : SUCCESS;
}

HSAKMT_STATUS hsaKmtWaitOnMultipleEvents(HsaEvent *events[], HSAuint32 count, bool all,
                                         HSAuint32 ms) {
    return hsaKmtWaitOnMultipleEvents_Ext(events, count, all, ms, NULL);
}

HSAKMT_STATUS hsaKmtWaitOnEvent_Ext(HsaEvent *event, HSAuint32 ms, uint64_t *age) {
    if (!event) return HSAKMT_STATUS_INVALID_HANDLE;
    return hsaKmtWaitOnMultipleEvents_Ext(&event, 1, false, ms, age);
}

HSAKMT_STATUS hsaKmtWaitOnEvent(HsaEvent *event, HSAuint32 ms) {
    return hsaKmtWaitOnEvent_Ext(event, ms, NULL);
}
