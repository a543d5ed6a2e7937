// Runs aclnnOpN once for each N below 1,000, and N % 3 times more.
#include <dlfcn.h>

#include "../operator.h"
#include "acl/acl.h"
#include "check.h"
#include "workload.h"

DECLARE_OPERATOR(Any, void *out);

int main(void) {
    void *library = dlopen("libmany_opapi.so", RTLD_NOW);
    CHECK(library);
    OK(aclrtSetDevice(0));
    gate();
    for (int n = 0; n < 1000; n++) {
        char name[64];
        sprintf(name, "aclnnOp%03dGetWorkspaceSize", n);
        __typeof__(aclnnAnyGetWorkspaceSize) *plan = dlsym(library, name);
        sprintf(name, "aclnnOp%03d", n);
        __typeof__(aclnnAny) *run = dlsym(library, name);
        for (int i = 0; i <= n % 3; i++) {
            uint64_t bytes;
            Executor *executor;
            OK(plan(name, name, &bytes, &executor));
            OK(run(NULL, bytes, executor, NULL));
        }
    }
}
