// RCCL collectives inside ROCTx ranges.
#include <pthread.h>

#include "../../say.h"
#include "../../workload.h"
#include "../ok.h"
#include "api.h"

static void *elsewhere(void *id) {
    // This thread has pushed nothing.
    roctxRangePop();
    roctxRangeStop(*(uint64_t *)id);
    return NULL;
}

int main(void) {
    void *communicator, *stream = (void *)0x5700;
    const size_t counts[] = {10, 30}, offsets[] = {0, 10};
    pthread_t thread;
    gate();
    OK(ncclCommInitRank(&communicator, 2, (ncclUniqueId){"job"}, 1));
    uint64_t epoch = roctxRangeStartA("epoch");
    roctxRangePushA("step");
    roctxRangePushA("=exchange, \"all\"");
    OK(ncclAllReduce(NULL, NULL, 1000, ncclFloat32, 0, communicator, stream));
    EXPECT("collective", "'name':'ncclAllReduce','sequence':1,'rank':1,'bytes':4000");
    OK(ncclAllToAll(NULL, NULL, 50, ncclFloat16, communicator, stream));
    EXPECT("collective", "'name':'ncclAllToAll','sequence':2,'rank':1,'bytes':100");
    OK(ncclAllToAllv(NULL, counts, offsets, NULL, counts, offsets, ncclFloat32, communicator,
                     stream));
    EXPECT("collective", "'name':'ncclAllToAllv','sequence':3,'rank':1,'bytes':160");
    roctxMarkA("sent");
    roctxRangePop();
    OK(pthread_create(&thread, NULL, elsewhere, &epoch));
    pthread_join(thread, NULL);
    roctxRangePop();
}
