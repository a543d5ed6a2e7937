// A stand-in libhsakmt: the layer between AMD's real runtime and the kernel driver.
#pragma once
#include <hsakmt.h>
#include <string.h>
#include <time.h>

#define SUCCESS HSAKMT_STATUS_SUCCESS

// Node 0 is the CPU.
enum { GPUS = 2 };

// HIP aborts in hipHostUnregister if registered memory has the same address on the GPU.
static const uint64_t REGISTERED_OFFSET = 1ull << 47;

// The GPUs' clock has a rate and an origin of its own, so a missed conversion shows.
enum { NS_PER_TICK = 10, FIRST_TICK = 123456789 };

static inline uint64_t gpu_ticks(void) {
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    return (now.tv_sec * 1000000000ull + now.tv_nsec) / NS_PER_TICK + FIRST_TICK;
}

static inline uint64_t boot_ns(uint64_t ticks) { return (ticks - FIRST_TICK) * NS_PER_TICK; }

void fire_event(uint32_t id);
