// One of two ranks of a small CUDA job. It prints each piece of work that it asks for.
//
//   job RANK plain [NAME...]      also launches one kernel of each name
//   job RANK profiled [NAME...]   and its own profiler reads device times, which overlap
//   job RANK hang                 stops at a gate inside a last sync
//   job RANK flood COUNT          also launches that many kernels
#include <cuda_runtime_api.h>
#include <cupti.h>
#include <nccl.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "nvidia/standin.h"
#include "workload.h"

enum { MS = 1000000, MIB = 1 << 20, MAX_KERNELS = 64, COPY_BYTES = 4096, COPY_NS = 4 * MS };

static struct {
    KernelRecord kernels[MAX_KERNELS];
    CopyRecord copy;
} records;
static unsigned launched;
static char stubs[MAX_KERNELS];
static const char *half = "first";

static uint64_t now(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000000ull + time.tv_nsec;
}

// Kernels start a millisecond apart. Its shape is what joins a record to its call.
static void add_record(const char *name, int grid, int block, uint64_t length_ns) {
    unsigned index = launched++;
    records.kernels[index] = (KernelRecord){
        .kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, .correlationId = index + 1, .name = name,
        .start = index * MS, .end = index * MS + length_ns,
        .gridX = grid, .gridY = 1, .gridZ = 1, .blockX = block, .blockY = 1, .blockZ = 1};
}

static void launch(const char *name, cudaStream_t stream, int length_ns) {
    const void *stub = stubs + launched;
    register_kernel(NULL, stub, name);
    cudaLaunchKernel(stub, (dim3){launched + 1, 1, 1}, (dim3){32, 1, 1}, NULL, 0, stream);
    add_record(name, launched + 1, 32, length_ns);
}

static void say_last_kernel(const char *call) {
    const KernelRecord *last = &records.kernels[launched - 1];
    printf("{\"type\":\"kernel\",\"name\":\"%s\",\"call\":\"%s\",\"ns\":%d,\"half\":\"%s\"}\n",
           last->name, call, (int)(last->end - last->start), half);
}

static void repeat(int times, const char *name, cudaStream_t stream, int length_ns) {
    while (times-- > 0) {
        launch(name, stream, length_ns);
        say_last_kernel("cudaLaunchKernel");
    }
}

static void all_reduce(ncclComm_t world, cudaStream_t stream) {
    ncclAllReduce(NULL, NULL, 1000, ncclFloat32, ncclSum, world, stream);
    add_record("ncclDevKernel_Generic", 2, 512, 5 * MS);
    say_last_kernel("cuLaunchKernel");
}

static void walk(void *buffer, size_t bytes) {
    CUpti_Activity *record = NULL;
    while (cuptiActivityGetNextRecord(buffer, bytes, &record) == CUPTI_SUCCESS) {
    }
}

// The device starts well after the last call, and has finished before its records are read.
static void read_device_times(void) {
    uint64_t start = now(CLOCK_REALTIME) + 10 * MS;
    for (unsigned index = 0; index < launched; index++) {
        records.kernels[index].start += start;
        records.kernels[index].end += start;
    }
    records.copy = (CopyRecord){.kind = CUPTI_ACTIVITY_KIND_MEMCPY, .copyKind = 1,
                                .bytes = COPY_BYTES, .correlationId = MAX_KERNELS + 1,
                                .start = start + MS / 2, .end = start + MS / 2 + COPY_NS};
    usleep((20 + launched) * 1000);
    walk(records.kernels, launched * sizeof(KernelRecord));
    walk(&records.copy, sizeof records.copy);
}

int main(int argc, char **argv) {
    static char host[COPY_BYTES];
    int rank = atoi(argv[1]);
    const char *mode = argv[2];
    cudaStream_t compute, other;
    ncclComm_t world;
    void *small, *large;
    gate();

    cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
    cudaSetDevice(0);
    cudaStreamCreate(&compute);
    cudaStreamCreate(&other);
    ncclCommInitRank(&world, 2, (ncclUniqueId){"job"}, rank);
    cudaMalloc(&small, MIB);
    cudaMalloc(&large, 3 * MIB);
    repeat(3 + rank, "gemm", compute, 3 * MS);

    usleep(2000);
    uint64_t middle_ns = now(CLOCK_MONOTONIC);
    usleep(2000);
    half = "second";
    repeat(2, "relu", other, (2 + rank) * MS);
    all_reduce(world, other);
    cudaMemcpyAsync(large, host, COPY_BYTES, cudaMemcpyHostToDevice, compute);
    cudaFree(small);
    if (strcmp(mode, "flood") == 0) {
        for (long left = atol(argv[3]); left > 0; left--) {
            cudaLaunchKernel(stubs, (dim3){1, 1, 1}, (dim3){32, 1, 1}, NULL, 0, compute);
        }
    } else {
        for (int index = 3; index < argc; index++) launch(argv[index], compute, MS);
    }
    printf("{\"type\":\"job\",\"pid\":%d,\"middle_ns\":%llu,\"copy_bytes\":%d,\"copy_ns\":%d,"
           "\"live_bytes\":[%d,%d,%d]}\n",
           getpid(), (unsigned long long)middle_ns, COPY_BYTES, COPY_NS, MIB, 4 * MIB, 3 * MIB);

    if (strcmp(mode, "hang") == 0) standin_during_call = gate;
    cudaStreamSynchronize(compute);
    if (strcmp(mode, "profiled") == 0) read_device_times();
}
