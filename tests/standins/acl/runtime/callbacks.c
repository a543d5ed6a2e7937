// Calls that run the caller's code. They hold nothing meanwhile, because it may never return.
#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <time.h>

#include "objects.h"

struct task {
    struct task *next;
    aclrtCallback callback;
    void *user_data;
};

static struct task *head, **tail = &head;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static sem_t queued;

__attribute__((constructor)) static void start(void) { sem_init(&queued, 0, 0); }

static bool wait_for_task(int32_t timeout) {
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    int64_t nanoseconds = deadline.tv_nsec + timeout * 1000000ll;
    deadline.tv_sec += nanoseconds / 1000000000;
    deadline.tv_nsec = nanoseconds % 1000000000;
    while ((timeout < 0 ? sem_wait(&queued) : sem_timedwait(&queued, &deadline)) < 0)
        if (errno != EINTR) return false;
    return true;
}

static aclError run_task(int32_t timeout) {
    if (!wait_for_task(timeout)) return ACL_ERROR_RT_REPORT_TIMEOUT;
    pthread_mutex_lock(&mutex);
    struct task task = *head;
    free(head);
    if (!(head = task.next)) tail = &head;
    pthread_mutex_unlock(&mutex);
    task.callback(task.user_data);
    return ACL_SUCCESS;
}

aclError aclrtLaunchHostFunc(aclrtStream stream, aclrtCallback callback, void *user_data) {
    if (!callback) return ACL_ERROR_INVALID_PARAM;
    callback(user_data);
    return ACL_SUCCESS;
}

aclError aclrtLaunchCallback(aclrtCallback callback, void *user_data, int32_t block_type,
                             aclrtStream stream) {
    if (!callback) return ACL_ERROR_INVALID_PARAM;
    struct task *task = malloc(sizeof *task);
    if (!task) abort();
    *task = (struct task){NULL, callback, user_data};
    pthread_mutex_lock(&mutex);
    *tail = task;
    tail = &task->next;
    pthread_mutex_unlock(&mutex);
    sem_post(&queued);
    return ACL_SUCCESS;
}

aclError aclrtProcessReport(int32_t timeout) { return run_task(timeout); }
aclError aclrtProcessHostFunc(int32_t timeout) { return run_task(timeout); }
