// A static executable with the runtime linked in.
#include "runtime.h"
#include "workload.h"

int main(void) {
    int calls = 0;
    gate();
    while (calls < 23 && aclrtSynchronizeDevice() == 0) calls++;
    printf("{\"name\":\"aclrtSynchronizeDevice\",\"calls\":%d}\n", calls);
    return calls != 23;
}
