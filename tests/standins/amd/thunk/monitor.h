// A GPU's counters and thread trace, as one of its queues drives them.
#pragma once
#include <hsa/hsa.h>

#include "../pm4.h"

enum { REMEMBERED_PACKETS = 7 };

struct monitor {
    int gpu;
    bool was_used, is_on, has_stopped;
    // The latest packets, oldest first.
    char packets[REMEMBERED_PACKETS][12];
    uint32_t unit, trace_header, marker[4];
    struct engine {
        uint64_t page;
        uint32_t pages, length, status;
    } engines[MAX_ENGINES];
    struct measurement {
        int kernels, event_count;
        hsa_kernel_dispatch_packet_t kernel;
        struct event {
            uint32_t block, id;
            uint64_t sum, max, min, count;
        } events[16];
    } measurement;
};

// Each packet comes here as it is taken. The one after a stop prints a `measured` line.
void monitor_packet(struct monitor *monitor, const void *packet);
void monitor_kernel_end(struct monitor *monitor, const hsa_kernel_dispatch_packet_t *packet);
// Does the work of the runtime's copy kernel, if its source is a thread trace.
void copy_if_trace(const uint64_t *arguments);
