// threads ROUNDS [BURSTS]: after each gate, eight threads make ten calls a round each.
// A burst ends with one device sync. The last line holds the workload's own counts.
#include <pthread.h>
#include <stdbool.h>

#include "check.h"

#define THREADS 8
#define APIS(X)                                                                                   \
    X(aclrtSetDevice) X(aclrtMalloc) X(aclrtFree) X(aclrtMemcpy) X(aclrtMemcpyAsync)              \
    X(aclrtMemset) X(aclrtSynchronizeStream) X(aclrtSynchronizeDevice)
#define COUNTER(name) name##_calls, name##_errors,
static _Atomic unsigned long APIS(COUNTER) live[STANDIN_DEVICES], to_device, to_host;
#define CALL(name, ...) count(&name##_calls, &name##_errors, name(__VA_ARGS__))

static bool count(_Atomic unsigned long *calls, _Atomic unsigned long *errors, aclError result) {
    ++*calls;
    *errors += result != ACL_SUCCESS;
    return result == ACL_SUCCESS;
}

static long rounds;

static void *work(void *argument) {
    unsigned seed = (uintptr_t)argument, device = seed % STANDIN_DEVICES;
    char host[256] = {0};
    void *block = NULL, *kept = NULL, *never;
    size_t kept_bytes = 0;
    CALL(aclrtSetDevice, device);
    for (long round = 0; round < rounds; round++) {
        size_t bytes = 1 + rand_r(&seed) % sizeof host, some = 1 + rand_r(&seed) % sizeof host;
        if (!CALL(aclrtMalloc, &block, bytes, 0)) abort();
        live[device] += bytes;
        CALL(aclrtMalloc, &never, TOO_MUCH, 0);
        CALL(aclrtMemset, block, bytes, 0, bytes);
        // About half of those with `some` bytes fail, because they do not fit.
        if (CALL(aclrtMemcpyAsync, block, bytes, host, some, ACL_MEMCPY_HOST_TO_DEVICE, NULL))
            to_device += some;
        if (CALL(aclrtMemcpy, block, bytes, host, bytes, ACL_MEMCPY_HOST_TO_DEVICE))
            to_device += bytes;
        CALL(aclrtSynchronizeStream, NULL);
        if (CALL(aclrtMemcpy, host, some, block, bytes, ACL_MEMCPY_DEVICE_TO_HOST)) to_host += bytes;
        CALL(aclrtMemset, block, bytes, 1, some);
        CALL(aclrtSynchronizeStream, NULL);
        // The first of these frees null, and the last block stays live.
        if (CALL(aclrtFree, kept)) live[device] -= kept_bytes;
        kept = block;
        kept_bytes = bytes;
    }
    return NULL;
}

int main(int argc, char **argv) {
    rounds = atol(argv[1]);
    for (int bursts = argc > 2 ? atoi(argv[2]) : 1; bursts > 0; bursts--) {
        pthread_t threads[THREADS];
        gate();
        for (uintptr_t i = 0; i < THREADS; i++) CHECK(pthread_create(&threads[i], NULL, work, (void *)i));
        for (int i = 0; i < THREADS; i++) CHECK(pthread_join(threads[i], NULL));
        count(&aclrtSynchronizeDevice_calls, &aclrtSynchronizeDevice_errors, aclrtSynchronizeDevice());
    }
    gate();
    printf("{\"live\":[%lu,%lu],\"host_to_device\":%lu,\"device_to_host\":%lu,\"apis\":[", live[0],
           live[1], to_device, to_host);
    const char *separator = "";
#define PRINT(name)                                                                               \
    printf("%s{\"name\":\"" #name "\",\"calls\":%lu,\"errors\":%lu}", separator, name##_calls,    \
           name##_errors);                                                                        \
    separator = ",";
    APIS(PRINT)
    puts("]}");
}
