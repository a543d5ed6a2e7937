// Usage: launches NAME COUNT [NAME COUNT...]
//
// Launches each kernel that many times, between two gates.
#include "acl/workloads/check.h"

int main(int argc, char **argv) {
    aclrtBinHandle binary;
    aclrtFuncHandle kernel;
    CHECK(aclrtBinaryLoadFromFile("model.o", NULL, &binary));
    gate();
    for (int index = 1; index + 1 < argc; index += 2) {
        CHECK(aclrtBinaryGetFunction(binary, argv[index], &kernel));
        for (int left = atoi(argv[index + 1]); left > 0; left--)
            CHECK(aclrtLaunchKernel(kernel, 1, NULL, 0, NULL));
    }
    gate();
}
