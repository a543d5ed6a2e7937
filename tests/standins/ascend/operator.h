// The two phases of an aclnn operator, for the libraries that define one and for their callers.
#pragma once
#include <stdint.h>

enum { ACLNN_ERR_PARAM_NULLPTR = 161001 };

typedef struct Executor Executor;

// libnnopbase
int plan_operator(const char *kernel, const void *operand, uint64_t *workspace_bytes,
                  Executor **executor);
int run_operator(Executor *executor, void *stream);

// The number of operands varies, and with it the place of the first phase's two outputs.
#define PHASE_1(name, ...)                                                                        \
    int aclnn##name##GetWorkspaceSize(const void *self, ##__VA_ARGS__, uint64_t *workspace_bytes, \
                                      Executor **executor)
#define PHASE_2(name) \
    int aclnn##name(void *workspace, uint64_t workspace_bytes, Executor *executor, void *stream)

#define DECLARE_OPERATOR(name, ...) \
    PHASE_1(name, ##__VA_ARGS__);   \
    PHASE_2(name)

#define DEFINE_OPERATOR(name, ...)                                              \
    PHASE_1(name, ##__VA_ARGS__) {                                              \
        return plan_operator(#name "_kernel", self, workspace_bytes, executor); \
    }                                                                           \
    PHASE_2(name) { return run_operator(executor, stream); }
