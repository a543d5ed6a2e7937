// hsa_targets TARGET...: dispatches the kernels of each target's code object once, between two
// gates.
#include <elf.h>

#include "rig.h"

// The runtime loads only what suits its GPU, and does not know the newest targets at all. So each
// image passes for gfx90a while it loads, and then is again what the compiler wrote.
static hsa_executable_t load_foreign(const char *target) {
    enum { GFX90A_ANY_FEATURES = 0x53f };
    size_t bytes;
    char *image = read_code(target, &bytes);
    Elf64_Ehdr *header = (Elf64_Ehdr *)image;
    uint32_t flags = header->e_flags;
    header->e_flags = GFX90A_ANY_FEATURES;
    hsa_executable_t executable = load_image(0, image, bytes);
    header->e_flags = flags;
    return executable;
}

int main(int argc, char **argv) {
    const char *kernels[] = {"plain", "wide", "matrix"};
    hsa_executable_t executables[argc];
    start_runtime();
    for (int target = 1; target < argc; target++) executables[target] = load_foreign(argv[target]);
    hsa_queue_t *queue = new_queue(0, 64);
    gate();
    for (int target = 1; target < argc; target++) {
        for (int kernel = 0; kernel < 3; kernel++) {
            uint64_t object = find_kernel(0, executables[target], kernels[kernel]);
            if (!object) continue;
            hsa_kernel_dispatch_packet_t packet = dispatch_of(object, 64);
            submit(queue, &packet);
            EXPECT("kernel", "'name':'%s','code':'%s'", kernels[kernel], argv[target]);
        }
    }
    drain(queue);
    gate();
}
