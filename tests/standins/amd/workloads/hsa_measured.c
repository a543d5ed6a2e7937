// hsa_measured CHIP [restart]: three kernels take turns on four queues of one GPU. A dispatch is
// known by its grid: x counts the dispatches of its kernel, and y names the kernel.
#include "rig.h"

enum { QUEUES = 4, KERNELS = 3, ROUNDS = 3, EACH = QUEUES * ROUNDS };

static void play(const char *chip, int earlier, bool cleans_up) {
    const char *names[KERNELS] = {"first", "second", "_Z5scaleIfEvPT_"};
    static struct standin_job jobs[EACH][KERNELS];
    static uint64_t finished[QUEUES];
    hsa_queue_t *queues[QUEUES];
    hsa_signal_t last[QUEUES];
    char file[32];
    size_t bytes;
    start_runtime();
    load_file(0, chip);
    sprintf(file, "measured-%s", chip);
    char *image = read_code(file, &bytes);
    hsa_executable_t code = load_image(0, image, bytes);
    memset(image, 0, bytes);

    if (cleans_up) {
        // This queue goes with a dispatch that never ran, and leaves its place to the next.
        hsa_queue_t *doomed = new_queue(0, 64);
        hsa_barrier_and_packet_t forever = barrier_of((hsa_signal_t){0});
        forever.dep_signal[0] = new_signal();
        hsa_kernel_dispatch_packet_t packet = dispatch_of(find_kernel(0, code, names[0]), 999);
        submit(doomed, &forever);
        submit(doomed, &packet);
        OK(hsa_queue_destroy(doomed));
        OK(hsa_signal_destroy(forever.dep_signal[0]));
    }
    for (int lane = 0; lane < QUEUES; lane++) {
        queues[lane] = new_queue(0, 1024);
        last[lane] = new_signal();
        finished[lane] = 0;
    }
    // The first queue waits for work that is submitted after its own.
    hsa_barrier_and_packet_t barrier = barrier_of((hsa_signal_t){0});
    barrier.dep_signal[0] = last[1];
    submit(queues[0], &barrier);
    for (int step = 0; step < EACH; step++)
        for (int kernel = 0; kernel < KERNELS; kernel++) {
            int lane = step % QUEUES, turn = step / QUEUES * KERNELS + kernel;
            hsa_kernel_dispatch_packet_t packet =
                dispatch_of(find_kernel(0, code, names[kernel]), earlier + step + 1);
            packet.grid_size_y = kernel + 1;
            // The last kernel fills a trace's buffer.
            packet.grid_size_z = kernel == KERNELS - 1 ? 2 : 1;
            if (turn == ROUNDS * KERNELS - 1) packet.completion_signal = last[lane];
            jobs[step][kernel] = (struct standin_job){STANDIN_JOB, 200, &finished[lane], turn,
                                                      packet.completion_signal.handle};
            packet.kernarg_address = &jobs[step][kernel];
            submit(queues[lane], &packet);
        }
    for (int lane = 0; lane < QUEUES; lane++) await(last[lane]);
    standin_print_executed();
    if (!cleans_up) return;
    for (int lane = 0; lane < QUEUES; lane++) {
        OK(hsa_queue_destroy(queues[lane]));
        OK(hsa_signal_destroy(last[lane]));
    }
    OK(hsa_executable_destroy(code));
    OK(hsa_shut_down());
}

int main(int argc, char **argv) {
    setenv("STANDIN_CHIP", argv[1], 1);
    play(argv[1], 0, argc > 2);
    if (argc > 2) play(argv[1], EACH, false);
}
