// hsa_scenes SCENE: short scenes on the HSA runtime, each between two gates.
#include "rig.h"

// ROCr 5.2.3 lacks these.
#pragma weak hsa_amd_vmem_address_reserve
#pragma weak hsa_amd_vmem_address_free
#pragma weak hsa_amd_vmem_handle_create
#pragma weak hsa_amd_vmem_handle_release
#pragma weak hsa_amd_vmem_map
#pragma weak hsa_amd_vmem_unmap

// Two handles are released, but one of them stays mapped and so stays alive.
static void virtual_memory(void) {
    const size_t MiB = 1 << 20;
    hsa_amd_vmem_alloc_handle_t kept, freed;
    char *range, *unused;
    OK(hsa_amd_vmem_address_reserve((void **)&range, 16 * MiB, 0, 0));
    OK(hsa_amd_vmem_address_reserve((void **)&unused, 8 * MiB, 0, 0));
    OK(hsa_amd_vmem_handle_create(gpus->pool, 2 * MiB, MEMORY_TYPE_NONE, 0, &kept));
    OK(hsa_amd_vmem_handle_create(gpus->pool, 4 * MiB, MEMORY_TYPE_NONE, 0, &freed));
    OK(hsa_amd_vmem_map(range, 2 * MiB, 0, kept, 0));
    OK(hsa_amd_vmem_map(range + 2 * MiB, 4 * MiB, 0, freed, 0));
    OK(hsa_amd_vmem_handle_release(kept));
    OK(hsa_amd_vmem_handle_release(freed));
    OK(hsa_amd_vmem_unmap(range + 2 * MiB, 4 * MiB));
    OK(hsa_amd_vmem_address_free(unused, 8 * MiB));
    EXPECT("ledger", "'peak_bytes':%zu,'live_bytes':%zu,'allocations':2", 6 * MiB,
           2 * MiB);
    EXPECT("ledger", "'kind':'reserved','peak_bytes':%zu,'live_bytes':%zu", 24 * MiB, 16 * MiB);
}

// Code objects come and go, and take each other's addresses.
static void reload(void) {
    const char *files[] = {"other", "late"}, *kernels[] = {"other_wide", "late_wide"};
    hsa_queue_t *queue = new_queue(0, 64);
    for (int step = 0; step < 6; step++) {
        hsa_executable_t executable = load_file(0, files[step % 2]);
        uint64_t object = find_kernel(0, executable, kernels[step % 2]);
        hsa_kernel_dispatch_packet_t packet = dispatch_of(object, step + 1);
        expect_dispatch(kernels[step % 2], 0, queue, submit(queue, &packet), &packet);
        drain(queue);
        OK(hsa_executable_destroy(executable));
    }
}

// A kernel waits for a copy, which waits for the host.
static void chain(void) {
    hsa_queue_t *queue = new_queue(0, 64);
    hsa_signal_t go = new_signal(), copied = new_signal();
    uint64_t plain = find_kernel(0, load_file(0, "kernels"), "plain"), finished = 0;
    void *from, *to;
    OK(hsa_amd_memory_pool_allocate(gpus->pool, 4096, 0, &from));
    OK(hsa_amd_memory_pool_allocate(gpus->pool, 4096, 0, &to));
    standin_forget_executed();

    OK(hsa_amd_memory_async_copy(to, gpus->agent, from, gpus->agent, 4096, 1, &go, copied));
    hsa_barrier_and_packet_t barrier = barrier_of((hsa_signal_t){0});
    barrier.dep_signal[0] = copied;
    submit(queue, &barrier);
    hsa_kernel_dispatch_packet_t packet = dispatch_of(plain, 5);
    packet.completion_signal = new_signal();
    struct standin_job job = {STANDIN_JOB, 500, &finished, 0, packet.completion_signal.handle};
    packet.kernarg_address = &job;
    expect_dispatch("plain", 0, queue, submit(queue, &packet), &packet);
    OK(hsa_signal_load_scacquire(copied) != 1);
    hsa_signal_store_screlease(go, 0);
    await(packet.completion_signal);
    await(copied);
    OK(hsa_queue_destroy(queue));
    standin_print_executed();
}

int main(int argc, char **argv) {
    start_runtime();
    gate();
    if (!strcmp(argv[1], "virtual")) virtual_memory();
    if (!strcmp(argv[1], "reload")) reload();
    if (!strcmp(argv[1], "chain")) chain();
    gate();
}
