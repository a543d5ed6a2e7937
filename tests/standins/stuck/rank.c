// One rank of a job: rank WAY STEPS. It says "ready" in the sync of its third step.
// After STEPS steps it stands at a gate, and then makes one more.
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "acl/acl.h"
#include "ascend/hccl.h"
#include "device.h"

__attribute__((noipa)) static void step(void) {
    static char data[4];
    HcclAllReduce(data, data, 1, HCCL_FP32, HCCL_SUM, (HcclComm)data, NULL);
    aclrtSynchronizeStream(NULL);
}

int main(int argc, char **argv) {
    unsigned long steps = strtoul(argv[2], NULL, 10);
    // Like a data loader, this child has the runtime and the rank of its parent.
    if (argc > 3 && strcmp(argv[3], "loader") == 0 && fork() == 0) pause();
    device_open(atoi(argv[1]), 3);
    for (unsigned long done = 0; done < steps; done++) step();
    device_gate();
    step();
}
