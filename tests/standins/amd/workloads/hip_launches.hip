// Launches on the real HIP runtime, for the benchmark. Answers requests as bench/loop.c does, but
// leaves out the waits, which would only measure the stand-in for the device.
#include <hip/hip_runtime_api.h>
#include <stdio.h>

#include "../../fleet/spin.h"
#include "../standin.h"

// HIP's own headers declare this only along with a device library that is not installed.
#undef __global__
#define __global__ __attribute__((global))

__global__ void scale(float *values) { *values *= 2; }

int main() {
    const long BATCH = 100;
    float *device;
    hipStream_t stream;
    if (hipSetDeviceFlags(hipDeviceScheduleBlockingSync) || hipMalloc((void **)&device, 4096) ||
        hipStreamCreate(&stream))
        return 1;
    setlinebuf(stdout);
    puts("ready");
    for (long count; scanf("%*s %ld %*d", &count) == 1;) {
        long spent_ns = 0;
        for (long done = 0; done < count; done += BATCH) {
            long start = now_ns();
            for (long launch = 0; launch < BATCH; launch++) scale<<<1 + launch, 64, 0, stream>>>(device);
            spent_ns += now_ns() - start;
            if (hipGetLastError() || hipStreamSynchronize(stream)) return 1;
            standin_forget_executed();
        }
        printf("%ld\n", spent_ns);
    }
}
