// The packet processor: a thread for each queue. It runs no kernel code, and copies only traces.
#include <hsa/amd_hsa_queue.h>
#include <hsa/amd_hsa_signal.h>
#include <pthread.h>
#include <stddef.h>
#include <unistd.h>

#include "../../say.h"
#include "../ok.h"
#include "../standin.h"
#include "monitor.h"
#include "thunk.h"

#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)
#define STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELEASE)

enum { BARRIER_VALUE_FORMAT = 2, LONGEST_NAP_US = 4000, LONGEST_NAP_WHEN_MEASURING_US = 200 };

union packet {
    uint16_t header;
    hsa_kernel_dispatch_packet_t dispatch;
    hsa_barrier_and_packet_t barrier;
    struct {
        uint16_t header;
        uint8_t format;
        hsa_signal_t signal;
        int64_t value, mask;
        uint32_t condition;
    } vendor;
};

struct execution {
    hsa_kernel_dispatch_packet_t packet;
    int gpu;
    bool is_internal, is_rewritten;
    uint64_t start, end;
};

struct queue {
    int64_t doorbell;
    amd_queue_t *shared;
    union packet *ring;
    uint64_t slots;
    int gpu;
    bool is_destroyed, is_running;
    struct execution running;
    struct monitor monitor;
    pthread_t thread;
};

static pthread_mutex_t ledger_lock = PTHREAD_MUTEX_INITIALIZER;
static struct execution ledger[1 << 16];
static size_t ledger_length;

void standin_forget_executed(void) {
    pthread_mutex_lock(&ledger_lock);
    ledger_length = 0;
    pthread_mutex_unlock(&ledger_lock);
}

void standin_print_executed(void) {
    pthread_mutex_lock(&ledger_lock);
    for (const struct execution *it = ledger; it < ledger + ledger_length; it++) {
        const hsa_kernel_dispatch_packet_t *packet = &it->packet;
        EXPECT("executed",
               "'device':%d,'internal':%d,'rewritten':%d,'global_size':[%u,%u,%u],"
               "'block':[%u,%u,%u],'shared_bytes':%u,'scratch_bytes':%u,'start_boot_ns':%lu,"
               "'end_boot_ns':%lu",
               it->gpu, it->is_internal, it->is_rewritten, packet->grid_size_x, packet->grid_size_y,
               packet->grid_size_z, packet->workgroup_size_x, packet->workgroup_size_y,
               packet->workgroup_size_z, packet->group_segment_size, packet->private_segment_size,
               boot_ns(it->start), boot_ns(it->end));
    }
    ledger_length = 0;
    pthread_mutex_unlock(&ledger_lock);
}

static int64_t value_of(uint64_t signal) { return LOAD(((amd_signal_t *)signal)->value); }

static void complete(struct queue *queue, hsa_signal_t handle, uint64_t start, uint64_t end) {
    amd_signal_t *signal = (amd_signal_t *)handle.handle;
    if (!signal) return;
    if (queue->shared->queue_properties & AMD_QUEUE_PROPERTIES_ENABLE_PROFILING) {
        signal->start_ts = start;
        signal->end_ts = end;
    }
    // Its owner may destroy the signal as soon as the value changes.
    uint32_t event = signal->event_mailbox_ptr ? signal->event_id : 0;
    __atomic_sub_fetch(&signal->value, 1, __ATOMIC_SEQ_CST);
    if (event) fire_event(event);
}

static void run_job(const struct standin_job *job) {
    if (job->microseconds) usleep(job->microseconds);
    bool signal_fired_early = job->signal && value_of(job->signal) != 1;
    bool ran_out_of_turn = __atomic_fetch_add(job->finished, 1, __ATOMIC_SEQ_CST) != job->turn;
    OK(signal_fired_early);
    OK(ran_out_of_turn);
}

static void finish_kernel(struct queue *queue) {
    if (!queue->is_running) return;
    queue->is_running = false;
    struct execution *kernel = &queue->running;
    const struct standin_job *job = kernel->packet.kernarg_address;
    if (job && job->magic == STANDIN_JOB) {
        kernel->is_rewritten = job->signal != kernel->packet.completion_signal.handle;
        run_job(job);
    }
    if (job && kernel->is_internal) copy_if_trace(kernel->packet.kernarg_address);
    monitor_kernel_end(&queue->monitor, &kernel->packet);
    do kernel->end = gpu_ticks();
    while (kernel->end == kernel->start);
    pthread_mutex_lock(&ledger_lock);
    if (ledger_length < sizeof ledger / sizeof *ledger) ledger[ledger_length++] = *kernel;
    pthread_mutex_unlock(&ledger_lock);
    complete(queue, kernel->packet.completion_signal, kernel->start, kernel->end);
}

static void start_kernel(struct queue *queue, const hsa_kernel_dispatch_packet_t *packet) {
    // The runtime keeps its own copy and fill kernels in host memory, and loaded ones on the GPU.
    HsaPointerInfo code;
    hsaKmtQueryPointerInfo((void *)packet->kernel_object, &code);
    queue->running = (struct execution){
        .packet = *packet, .gpu = queue->gpu, .is_internal = code.Node == 0, .start = gpu_ticks()};
    queue->is_running = true;
}

static int type_of(uint16_t header) { return header & 0xff; }

static bool dependencies_are_met(const union packet *packet) {
    int type = type_of(packet->header), waiting = 0, met = 0;
    if (type == HSA_PACKET_TYPE_KERNEL_DISPATCH) return true;
    if (type == HSA_PACKET_TYPE_VENDOR_SPECIFIC) {
        if (packet->vendor.format != BARRIER_VALUE_FORMAT || !packet->vendor.signal.handle)
            return true;
        int64_t found = value_of(packet->vendor.signal.handle) & packet->vendor.mask;
        int64_t wanted = packet->vendor.value;
        // In the order of hsa_signal_condition_t.
        bool outcomes[] = {found == wanted, found != wanted, found < wanted, found >= wanted};
        return outcomes[packet->vendor.condition];
    }
    for (int index = 0; index < 5; index++) {
        uint64_t signal = packet->barrier.dep_signal[index].handle;
        if (signal) ++*(value_of(signal) == 0 ? &met : &waiting);
    }
    return waiting == 0 || (type == HSA_PACKET_TYPE_BARRIER_OR && met > 0);
}

// Takes the next packet, if there is one that can go ahead.
static bool step(struct queue *queue) {
    uint64_t index = LOAD(queue->shared->read_dispatch_id);
    union packet *slot = &queue->ring[index % queue->slots];
    if (LOAD(queue->doorbell) < (int64_t)index) return false;
    if (type_of(LOAD(slot->header)) == HSA_PACKET_TYPE_INVALID) return false;
    union packet packet = *slot;
    bool is_kernel = type_of(packet.header) == HSA_PACKET_TYPE_KERNEL_DISPATCH;
    // As on hardware, a barrier packet without the barrier bit overtakes a running kernel.
    if (is_kernel || packet.header >> HSA_PACKET_HEADER_BARRIER & 1) finish_kernel(queue);
    if (!dependencies_are_met(&packet)) return false;
    STORE(slot->header, HSA_PACKET_TYPE_INVALID);
    STORE(queue->shared->read_dispatch_id, index + 1);
    monitor_packet(&queue->monitor, &packet);
    if (is_kernel) {
        start_kernel(queue, &packet.dispatch);
    } else {
        uint64_t now = gpu_ticks();
        complete(queue, packet.barrier.completion_signal, now, now + 1);
    }
    return true;
}

// A doorbell is a plain store that wakes nobody, so an idle queue polls, ever more slowly.
static void *process(void *argument) {
    struct queue *queue = argument;
    for (unsigned nap_us = 0; !LOAD(queue->is_destroyed);) {
        if (step(queue)) {
            nap_us = 0;
            continue;
        }
        finish_kernel(queue);
        // Queues that take turns would otherwise wait for each other's naps.
        unsigned longest = queue->monitor.was_used ? LONGEST_NAP_WHEN_MEASURING_US : LONGEST_NAP_US;
        nap_us = nap_us < longest / 2 ? 2 * nap_us + 50 : longest;
        usleep(nap_us);
    }
    return NULL;
}

HSAKMT_STATUS hsaKmtCreateQueue(HSAuint32 node, HSA_QUEUE_TYPE type, HSAuint32 percentage,
                                HSA_QUEUE_PRIORITY priority, void *ring, HSAuint64 ring_bytes,
                                HsaEvent *event, HsaQueueResource *resource) {
    if (type != HSA_QUEUE_COMPUTE_AQL) return HSAKMT_STATUS_NOT_SUPPORTED;
    struct queue *queue = malloc(sizeof *queue);
    *queue = (struct queue){
        .doorbell = -1,
        .shared =
            (amd_queue_t *)(resource->QueueRptrValue - offsetof(amd_queue_t, read_dispatch_id)),
        .ring = ring,
        .slots = ring_bytes / sizeof(union packet),
        .gpu = node - 1,
        .monitor.gpu = node - 1,
    };
    resource->QueueId = (uint64_t)queue;
    resource->QueueDoorBell = (uint64_t)&queue->doorbell;
    OK(pthread_create(&queue->thread, NULL, process, queue));
    pthread_setname_np(queue->thread, "processor");
    return SUCCESS;
}

HSAKMT_STATUS hsaKmtDestroyQueue(HSA_QUEUEID id) {
    struct queue *queue = (struct queue *)id;
    STORE(queue->is_destroyed, true);
    pthread_join(queue->thread, NULL);
    free(queue);
    return SUCCESS;
}
