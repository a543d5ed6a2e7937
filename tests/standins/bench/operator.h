// The two functions of an Ascend operator.
#include <stdint.h>

#define OPERATOR(name)                                                                             \
    int name##GetWorkspaceSize(void *in, void *out, uint64_t *bytes, void **executor) {            \
        return 0;                                                                                  \
    }                                                                                              \
    int name(void *workspace, uint64_t bytes, void *executor, void *stream) { return 0; }
