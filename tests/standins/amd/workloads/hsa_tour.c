// hsa_tour [shut_down]: memory, copies and dispatches of every shape, straight on the HSA runtime.
// It stops at a gate once it is set up, and again when it is done.
#include "rig.h"

static hsa_queue_t *queues[2];
static hsa_executable_t from_file, from_memory;

static void *allocate(const struct node *node, size_t bytes) {
    void *address;
    OK(hsa_amd_memory_pool_allocate(node->pool, bytes, 0, &address));
    EXPECT("memory", "'operation':'allocate','address':" HEX ",'bytes':%zu", hex(address), bytes);
    return address;
}

static void release(void *address, size_t bytes) {
    OK(hsa_amd_memory_pool_free(address));
    EXPECT("memory", "'operation':'free','address':" HEX ",'bytes':%zu", hex(address), bytes);
}

static void copy(void *to, const struct node *to_node, void *from, const struct node *from_node,
                 size_t bytes) {
    hsa_signal_t done = new_signal();
    OK(hsa_amd_memory_async_copy(to, to_node->agent, from, from_node->agent, bytes, 0, NULL, done));
    await(done);
    EXPECT("copy", "'bytes':%zu,'async':true", bytes);
}

static void use_memory(void) {
    static char pageable[8192];
    void *host = allocate(cpu, 1 << 20), *device = allocate(gpus, 3 << 20), *locked, *refused;
    allocate(gpus, 5000);
    OK(!hsa_amd_memory_pool_allocate(gpus->pool, 1ull << 50, 0, &refused));
    OK(hsa_amd_agents_allow_access(1, &gpus->agent, NULL, host));
    copy(device, gpus, host, cpu, 4096);
    copy(host, cpu, device, gpus, 512);
    OK(hsa_amd_memory_fill(device, 7, 100));
    EXPECT("memset", "'bytes':400,'value':7");
    OK(hsa_amd_memory_lock(pageable, sizeof pageable, NULL, 0, &locked));
    OK(hsa_amd_memory_unlock(pageable));
    release(device, 3 << 20);
    release(host, 1 << 20);
}

static void run(const char *name, int gpu, hsa_kernel_dispatch_packet_t packet) {
    expect_dispatch(name, gpu, queues[gpu], submit(queues[gpu], &packet), &packet);
}

static void dispatch_shapes(void) {
    uint64_t plain = find_kernel(0, from_file, "plain");
    hsa_kernel_dispatch_packet_t packet = dispatch_of(plain, 1000);
    packet.completion_signal = new_signal();
    run("plain", 0, packet);
    await(packet.completion_signal);

    packet = dispatch_of(find_kernel(0, from_file, "wide"), 1 << 30);
    packet.grid_size_y = 60;
    packet.grid_size_z = 14;
    packet.workgroup_size_y = 4;
    packet.workgroup_size_z = 2;
    packet.group_segment_size = 2048;
    packet.private_segment_size = 48;
    run("wide", 0, packet);
    run("other_matrix", 1, dispatch_of(find_kernel(1, from_memory, "other_matrix"), UINT32_MAX));

    // One ring for several packets, with a barrier among them.
    hsa_barrier_and_packet_t barrier = barrier_of((hsa_signal_t){0});
    uint64_t index = 0;
    for (int step = 1; step <= 3; step++) {
        if (step == 2) enqueue(queues[0], &barrier);
        packet = dispatch_of(plain, 64 * step);
        index = enqueue(queues[0], &packet);
        expect_dispatch("plain", 0, queues[0], index, &packet);
    }
    hsa_signal_store_relaxed(queues[0]->doorbell_signal, index);

    // Twice around the ring, without filling it.
    for (int step = 0; step < 130; step++) {
        if (step % 32 == 0) drain(queues[0]);
        run("plain", 0, dispatch_of(plain, 2000 + step));
    }
}

int main(int argc, char **argv) {
    size_t bytes;
    const char *image = read_code("other", &bytes);
    start_runtime();
    from_file = load_file(0, "kernels");
    from_memory = load_image(1, image, bytes);
    queues[0] = new_queue(0, 64);
    hsa_kernel_dispatch_packet_t early = dispatch_of(find_kernel(0, from_file, "plain"), 7);
    submit(queues[0], &early);
    drain(queues[0]);
    standin_forget_executed();
    gate();

    queues[1] = new_queue(1, 64);
    use_memory();
    dispatch_shapes();
    run("late_wide", 0, dispatch_of(find_kernel(0, load_file(0, "late"), "late_wide"), 99));
    drain(queues[0]);
    drain(queues[1]);
    standin_print_executed();
    gate();

    OK(hsa_queue_destroy(queues[1]));
    OK(hsa_executable_destroy(from_memory));
    if (argc > 1) OK(hsa_shut_down());
}
