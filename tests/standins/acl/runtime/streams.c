// Streams, events and syncs. No work is ever pending, so a sync takes as long as the workload says.
#include <errno.h>
#include <time.h>

#include "objects.h"

static _Atomic uint64_t sync_microseconds;
static _Atomic uint32_t streams_made;
static _Thread_local aclrtCallback sync_hook;
static _Thread_local void *sync_hook_data;

void standinSetSyncMicroseconds(uint64_t microseconds) { sync_microseconds = microseconds; }

void standinSetSyncHook(aclrtCallback hook, void *user_data) {
    sync_hook = hook;
    sync_hook_data = user_data;
}

static aclError synchronize(int32_t timeout, aclError timeout_error) {
    if (sync_hook) sync_hook(sync_hook_data);
    uint64_t microseconds = sync_microseconds;
    bool times_out = timeout > 0 && microseconds > timeout * 1000ull;
    if (times_out) microseconds = timeout * 1000ull;
    struct timespec left = {microseconds / 1000000, microseconds % 1000000 * 1000};
    while (microseconds && nanosleep(&left, &left) < 0 && errno == EINTR) {
    }
    return times_out ? timeout_error : ACL_SUCCESS;
}

aclError aclrtSynchronizeStream(aclrtStream stream) { return synchronize(-1, 0); }
aclError aclrtSynchronizeEvent(aclrtEvent event) { return synchronize(-1, 0); }
aclError aclrtSynchronizeDevice(void) { return synchronize(-1, 0); }

aclError aclrtSynchronizeStreamWithTimeout(aclrtStream stream, int32_t timeout) {
    return synchronize(timeout, ACL_ERROR_RT_STREAM_SYNC_TIMEOUT);
}

aclError aclrtSynchronizeEventWithTimeout(aclrtEvent event, int32_t timeout) {
    return synchronize(timeout, ACL_ERROR_RT_EVENT_SYNC_TIMEOUT);
}

aclError aclrtSynchronizeDeviceWithTimeout(int32_t timeout) {
    return synchronize(timeout, ACL_ERROR_RT_STREAM_SYNC_TIMEOUT);
}

aclError aclrtCreateStream(aclrtStream *stream) {
    return handle_create(STREAM, stream, ++streams_made);
}

aclError aclrtCreateStreamWithConfig(aclrtStream *stream, uint32_t priority, uint32_t flags) {
    return handle_create(STREAM, stream, ++streams_made);
}

aclError aclrtDestroyStream(aclrtStream stream) { return handle_destroy(STREAM, stream); }
aclError aclrtDestroyStreamForce(aclrtStream stream) { return handle_destroy(STREAM, stream); }

aclError aclrtStreamGetId(aclrtStream stream, int32_t *id) {
    uint64_t value = 0;
    if (!id || (stream && !object_get(STREAM, stream, &value))) return ACL_ERROR_INVALID_PARAM;
    *id = value;
    return ACL_SUCCESS;
}

aclError aclrtCreateEvent(aclrtEvent *event) { return handle_create(EVENT, event, 0); }

aclError aclrtCreateEventWithFlag(aclrtEvent *event, uint32_t flags) {
    return handle_create(EVENT, event, 0);
}

aclError aclrtCreateEventExWithFlag(aclrtEvent *event, uint32_t flags) {
    return handle_create(EVENT, event, 0);
}

aclError aclrtDestroyEvent(aclrtEvent event) { return handle_destroy(EVENT, event); }

aclError aclrtRecordEvent(aclrtEvent event, aclrtStream stream) {
    struct timespec now;
    if (handle_check(EVENT, event)) return ACL_ERROR_INVALID_PARAM;
    clock_gettime(CLOCK_MONOTONIC, &now);
    object_put(EVENT, event, now.tv_sec * 1000000ull + now.tv_nsec / 1000);
    return ACL_SUCCESS;
}

aclError aclrtResetEvent(aclrtEvent event, aclrtStream stream) { return handle_check(EVENT, event); }

aclError aclrtStreamWaitEvent(aclrtStream stream, aclrtEvent event) {
    return handle_check(EVENT, event);
}

aclError aclrtQueryEventStatus(aclrtEvent event, int32_t *status) {
    if (!status || handle_check(EVENT, event)) return ACL_ERROR_INVALID_PARAM;
    *status = 1; // Complete.
    return ACL_SUCCESS;
}

aclError aclrtEventGetTimestamp(aclrtEvent event, uint64_t *timestamp) {
    return require(timestamp && object_get(EVENT, event, timestamp));
}

aclError aclrtEventElapsedTime(float *milliseconds, aclrtEvent start, aclrtEvent end) {
    uint64_t from, to;
    if (!milliseconds || !object_get(EVENT, start, &from) || !object_get(EVENT, end, &to))
        return ACL_ERROR_INVALID_PARAM;
    *milliseconds = (int64_t)(to - from) / 1000.0f;
    return ACL_SUCCESS;
}
