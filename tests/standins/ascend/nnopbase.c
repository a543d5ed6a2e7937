// A stand-in for libnnopbase, the executor behind every operator. It computes nothing.
#include <stdlib.h>

#include "acl/acl.h"
#include "operator.h"

struct Executor {
    const char *kernel;
};

int plan_operator(const char *kernel, const void *operand, uint64_t *workspace_bytes,
                  Executor **executor) {
    if (!operand) return ACLNN_ERR_PARAM_NULLPTR;
    *workspace_bytes = 0;
    *executor = malloc(sizeof **executor);
    (*executor)->kernel = kernel;
    return 0;
}

// As since CANN 8.5, the launch goes through the public runtime, and the executor is used once.
int run_operator(Executor *executor, void *stream) {
    if (!executor) return ACLNN_ERR_PARAM_NULLPTR;
    void *function = (void *)executor->kernel;
    free(executor);
    return aclrtLaunchKernelWithHostArgs(function, 8, stream, NULL, NULL, 0, NULL, 0);
}
