// What the stand-in driver offers beyond the real one, and what NVIDIA's headers leave to nvcc.
#pragma once

// Prints, as one JSON object, the driver's own count of what reached it.
void standin_print_books(void);

// If set, runs inside each driver call that a profiler would record, as CUPTI does.
extern void (*standin_during_call)(void);

void __cudaRegisterFunction(void **module, const char *stub, char *device_function,
                            const char *name, int thread_limit, void *thread_index,
                            void *block_index, void *block_size, void *grid_size, int *warp_size);

static inline void register_kernel(void **module, const void *stub, const char *name) {
    __cudaRegisterFunction(module, stub, (char *)name, name, -1, 0, 0, 0, 0, 0);
}
