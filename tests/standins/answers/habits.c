// `habits NAME SCALE` has one habit, good or bad, and keeps it up for longer with a larger scale.
#include <string.h>

#include "acl/workloads/check.h"

enum { BUFFER_BYTES = 16 * MIB };

static char host[BUFFER_BYTES];
static void *device;

static void upload(size_t bytes) {
    CHECK(aclrtMemcpyAsync(device, BUFFER_BYTES, host, bytes, ACL_MEMCPY_HOST_TO_DEVICE, NULL));
}

static void download(size_t bytes) {
    CHECK(aclrtMemcpy(host, BUFFER_BYTES, device, bytes, ACL_MEMCPY_DEVICE_TO_HOST));
}

static void *allocate(size_t bytes) {
    void *block;
    CHECK(aclrtMalloc(&block, bytes, 0));
    return block;
}

// Does a little of everything that the others overdo.
static void healthy(int scale) {
    allocate(1024 * MIB);
    for (int step = 0; step < 60; step++) {
        void *scratch = allocate((step + 1) * MIB);
        for (int layer = 0; layer < 10; layer++) upload(64 * KIB);
        upload(8);
        usleep(40000 * scale);
        CHECK(aclrtSynchronizeStream(NULL));
        download(4);
        CHECK(aclrtFree(scratch));
    }
}

static void sync_share(int scale) {
    standinSetSyncMicroseconds(20000 * scale);
    for (int step = 0; step < 50; step++) CHECK(aclrtSynchronizeStream(NULL));
}

static void small_copies(int scale) {
    for (int step = 0; step < 1234; step++) upload(64);
}

static void synchronous_copies(int scale) {
    for (int step = 0; step < 150 * scale; step++) download(BUFFER_BYTES);
}

static void allocation_churn(int scale) {
    for (int step = 0; step < 900 * scale; step++) CHECK(aclrtFree(allocate(MIB)));
}

// The scratch block is larger than all that leaks, so only the floor shows the growth.
static void memory_growth(int scale) {
    for (int step = 0; step < 100; step++) {
        CHECK(aclrtFree(allocate(1024 * MIB)));
        allocate(MIB);
        usleep(30000 * scale);
    }
}

static void dawdle(void *unused) { usleep(60000); }

// Among 300 quick syncs and copies, three syncs on stream 1 and a callback take 60 ms each.
__attribute__((noipa)) static void stalls(int scale) {
    for (int step = 0; step < 300; step++) {
        upload(KIB);
        CHECK(aclrtSynchronizeStream(NULL));
        if (step % 100) continue;
        standinSetSyncMicroseconds(60000);
        CHECK(aclrtSynchronizeStream((void *)1));
        standinSetSyncMicroseconds(0);
    }
    CHECK(aclrtLaunchHostFunc((void *)1, dawdle, NULL));
}

// One job before and after a change for the worse. Each uploads once a step.
static void before(int scale) {
    for (int step = 0; step < 10; step++) {
        upload(MIB);
        CHECK(aclrtMemset(device, KIB, 0, KIB));
        CHECK(aclrtSynchronizeStream(NULL));
    }
}

static void after(int scale) {
    standinSetSyncMicroseconds(2000);
    for (int step = 0; step < 20; step++) {
        upload(MIB);
        for (int metric = 0; metric < 3; metric++) CHECK(aclrtSynchronizeStream(NULL));
        if (step % 2) download(4);
    }
}

#define HABIT(name) {#name, name}
static const struct {
    const char *name;
    void (*keep)(int scale);
} HABITS[] = {
    HABIT(healthy),          HABIT(sync_share),    HABIT(small_copies), HABIT(synchronous_copies),
    HABIT(allocation_churn), HABIT(memory_growth), HABIT(stalls),       HABIT(before),
    HABIT(after),
};

int main(int argc, char **argv) {
    device = allocate(BUFFER_BYTES);
    gate();
    CHECK(aclrtSetDevice(0));
    for (size_t i = 0; argc == 3 && i < sizeof HABITS / sizeof *HABITS; i++) {
        if (strcmp(argv[1], HABITS[i].name)) continue;
        HABITS[i].keep(atoi(argv[2]));
        return 0;
    }
    return 2;
}
