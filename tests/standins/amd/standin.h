// What the stand-in thunk offers to workloads beyond the real one's interface.
#pragma once
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

// No kernel code runs, but the packet processor acts on kernel arguments of this shape.
#define STANDIN_JOB 0x626f6a2d75706e00
struct standin_job {
    uint64_t magic;
    uint64_t microseconds;
    // The kernel adds one as it ends, and so also finds out whether it ran in its turn.
    uint64_t *finished;
    uint64_t turn;
    // The application's completion signal, if any. It must still be 1 as the kernel ends.
    uint64_t signal;
};

// Prints an `executed` line for each dispatch that ended since the last call of either function.
void standin_print_executed(void);
void standin_forget_executed(void);

unsigned standin_live_buffers(void);
// The runtime makes an event for each signal, and reuses those of destroyed ones.
unsigned standin_peak_signals(void);

#ifdef __cplusplus
}
#endif
