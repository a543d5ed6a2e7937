// Operators and kernels: planned on one thread and run on another, failed, captured and replayed.
#include <pthread.h>

#include "../operator.h"
#include "acl/acl.h"
#include "check.h"
#include "workload.h"

DECLARE_OPERATOR(Add, void *other, void *alpha, void *out);
DECLARE_OPERATOR(Relu, void *out);
DECLARE_OPERATOR(FusedRotary, void *key, void *cosines, void *sines, void *positions, int64_t heads,
                 int64_t width, void *query_out, void *key_out);
int aclnnInit(const char *configuration);

enum { QUEUED = 6, REPLAYS = 4 };

static char tensor[1];
static void *stream;
static Executor *queue[QUEUED];

static void add(void) {
    uint64_t bytes;
    Executor *executor;
    OK(aclnnAddGetWorkspaceSize(tensor, tensor, tensor, tensor, &bytes, &executor));
    OK(aclnnAdd(NULL, bytes, executor, stream));
}

// Backwards, so that only the executor can link the two phases.
static void *drain_queue(void *unused) {
    OK(aclrtSetDevice(1));
    for (int i = QUEUED - 1; i >= 0; i--) OK(aclnnFusedRotary(NULL, i, queue[i], stream));
    return NULL;
}

static void queue_for_another_thread(void) {
    for (int i = 0; i < QUEUED; i++) {
        uint64_t bytes;
        Executor *executor;
        void *t = tensor;
        OK(aclnnFusedRotaryGetWorkspaceSize(t, t, t, t, t, 32, 128, t, t, &bytes, &executor));
        queue[i] = executor;
    }
    pthread_t thread;
    OK(pthread_create(&thread, NULL, drain_queue, NULL));
    OK(pthread_join(thread, NULL));
}

static void launch_in_every_way(void *function) {
    OK(aclrtLaunchKernel(function, 24, NULL, 0, stream));
    OK(aclrtLaunchKernelV2(function, 24, NULL, 0, NULL, stream));
    OK(aclrtLaunchKernelWithConfig(function, 24, stream, NULL, NULL, NULL));
    OK(aclrtLaunchKernelWithHostArgs(function, 24, stream, NULL, NULL, 0, NULL, 0));
    OK(aclrtLaunchKernelWithArgsArray(function, 24, stream, NULL, NULL));
}

static void *capture_and_replay(void *function) {
    void *graph;
    OK(aclmdlRICaptureBegin(stream, 0));
    add();
    add();
    OK(aclrtLaunchKernel(function, 24, NULL, 0, stream));
    OK(aclmdlRICaptureEnd(stream, &graph));
    for (int i = 0; i < REPLAYS; i++) OK(aclmdlRIExecuteAsync(graph, stream));
    return graph;
}

int main(void) {
    void *named_early, *named;
    OK(aclrtSetDevice(1));
    OK(aclrtCreateStream(&stream));
    OK(aclrtBinaryGetFunction(tensor, "named_before_attach", &named_early));
    gate();

    OK(aclnnInit(NULL));
    for (int i = 0; i < 3; i++) add();
    queue_for_another_thread();
    uint64_t bytes;
    Executor *executor;
    CHECK(aclnnReluGetWorkspaceSize(NULL, tensor, &bytes, &executor) == ACLNN_ERR_PARAM_NULLPTR);
    CHECK(aclnnRelu(NULL, 0, NULL, stream) == ACLNN_ERR_PARAM_NULLPTR);

    OK(aclrtBinaryGetFunction(tensor, "paged_attention", &named));
    launch_in_every_way(named);
    OK(aclrtLaunchKernel(named_early, 1, NULL, 0, stream));
    void *graph = capture_and_replay(named);
    add();
    printf("{\"stream\":\"%p\",\"graph\":\"%p\",\"unnamed\":\"%p\",\"queued\":%d,\"replays\":%d}\n",
           stream, graph, named_early, QUEUED, REPLAYS);
}
