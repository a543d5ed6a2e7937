// Modules, their functions, and launches. Nothing executes.
#include <string.h>

#include "books.h"

struct function {
    const char *name;
};

// An unloaded module's place is used again, and so are the handles of its functions.
static struct module {
    struct function functions[16];
    int count;
    bool loaded;
} modules[32];

static CUresult load(CUmodule *module) {
    for (*module = modules; (*module)->loaded;) ++*module;
    **module = (struct module){.loaded = true};
    return CUDA_SUCCESS;
}

static CUresult look_up(CUfunction *function, CUmodule module, const char *name) {
    *function = &module->functions[module->count++];
    (*function)->name = strdup(name);
    return CUDA_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule *module, const void *image) { return load(module); }

CUresult cuLibraryLoadData(CUlibrary *library, const void *image, void *jit_options,
                           void **jit_values, unsigned jit_count, void *options, void **values,
                           unsigned count) {
    return load(library);
}

CUresult cuModuleUnload(CUmodule module) {
    module->loaded = false;
    return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
    return look_up(function, module, name);
}

CUresult cuLibraryGetKernel(CUkernel *kernel, CUlibrary library, const char *name) {
    return look_up(kernel, library, name);
}

CUresult cuKernelGetFunction(CUfunction *function, CUkernel kernel) {
    static CUmodule in_context;
    if (!in_context) load(&in_context);
    return look_up(function, in_context, kernel->name);
}

static CUresult launch(CUfunction function, unsigned grid_x, CUstream stream) {
    if (!function || grid_x == 0) return CUDA_ERROR_INVALID_VALUE;
    if (!is_capturing(stream)) book_launch(function->name);
    return observed();
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void **arguments, void **extra) {
    return launch(function, grid_x, stream);
}

CUresult cuLaunchKernel_ptsz(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                             unsigned block_x, unsigned block_y, unsigned block_z,
                             unsigned shared_bytes, CUstream stream, void **arguments,
                             void **extra) {
    return launch(function, grid_x, stream ?: CU_STREAM_PER_THREAD);
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function, void **arguments,
                          void **extra) {
    return launch(function, config->grid[0], config->stream);
}
