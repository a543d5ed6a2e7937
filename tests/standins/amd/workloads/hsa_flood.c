// hsa_flood ROUNDS COUNT: in each round, after a gate, four threads send COUNT dispatches each to a
// small queue of their own. The packet processor aborts if one runs out of turn or its signal fires
// early. A dispatch is known by its grid: x counts on the queue, and y names the queue.
#include <pthread.h>

#include "rig.h"

enum { QUEUES = 4, SLOTS = 64, SIGNALS = 256 };

static int count;
static struct lane {
    int number, gpu;
    hsa_queue_t *queue;
    uint64_t kernel, sent, finished, signalled;
    struct standin_job *jobs;
    hsa_signal_t signals[SIGNALS];
    uint64_t signal_turns[SIGNALS];
    pthread_t thread;
} lanes[QUEUES];

static void check_signal(struct lane *lane, int slot) {
    await(lane->signals[slot]);
    bool fired_early =
        __atomic_load_n(&lane->finished, __ATOMIC_ACQUIRE) <= lane->signal_turns[slot];
    OK(fired_early);
}

static hsa_signal_t next_signal(struct lane *lane) {
    int slot = lane->signalled % SIGNALS;
    if (lane->signalled++ >= SIGNALS) {
        check_signal(lane, slot);
        hsa_signal_store_relaxed(lane->signals[slot], 1);
    }
    lane->signal_turns[slot] = lane->sent;
    return lane->signals[slot];
}

static void *send_round(void *argument) {
    struct lane *lane = argument;
    for (int step = 0; step < count; step++, lane->sent++) {
        hsa_kernel_dispatch_packet_t packet = dispatch_of(lane->kernel, lane->sent + 1);
        packet.grid_size_y = lane->number + 1;
        // No dispatch on the first queue has a signal, and every one on the second has.
        if (lane->number && step % lane->number == 0) packet.completion_signal = next_signal(lane);
        // A slow kernel now and then lets the ring fill.
        packet.kernarg_address = &lane->jobs[lane->sent];
        lane->jobs[lane->sent] =
            (struct standin_job){STANDIN_JOB, step % 100 ? 0 : 3000, &lane->finished, lane->sent,
                                 packet.completion_signal.handle};
        expect_dispatch("plain", lane->gpu, lane->queue, submit(lane->queue, &packet), &packet);
    }
    drain(lane->queue);
    OK(lane->finished != lane->sent);
    return NULL;
}

static void print_resources(void) {
    EXPECT("resources", "'buffers':%u,'signals':%u", standin_live_buffers(),
           standin_peak_signals());
}

int main(int argc, char **argv) {
    int rounds = atoi(argv[1]);
    count = atoi(argv[2]);
    start_runtime();
    hsa_executable_t code[] = {load_file(0, "kernels"), load_file(1, "kernels")};
    for (struct lane *lane = lanes; lane < lanes + QUEUES; lane++) {
        lane->number = lane - lanes;
        lane->gpu = lane->number % 2;
        lane->queue = new_queue(lane->gpu, SLOTS);
        lane->kernel = find_kernel(lane->gpu, code[lane->gpu], "plain");
        lane->jobs = calloc(rounds * count, sizeof *lane->jobs);
        for (int slot = 0; slot < SIGNALS; slot++) lane->signals[slot] = new_signal();
    }
    print_resources();
    for (int round = 0; round < rounds; round++) {
        gate();
        for (struct lane *lane = lanes; lane < lanes + QUEUES; lane++)
            OK(pthread_create(&lane->thread, NULL, send_round, lane));
        for (struct lane *lane = lanes; lane < lanes + QUEUES; lane++)
            pthread_join(lane->thread, NULL);
    }
    for (struct lane *lane = lanes; lane < lanes + QUEUES; lane++)
        for (uint64_t slot = 0; slot < SIGNALS && slot < lane->signalled; slot++)
            check_signal(lane, slot);
    print_resources();
    // It leaves at once and without hsa_shut_down, while completion handlers may still be due.
    standin_print_executed();
}
