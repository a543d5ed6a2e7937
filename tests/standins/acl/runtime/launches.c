// Kernels and graphs, which compute nothing.
#include "objects.h"

static aclError launch(aclrtFuncHandle function, uint32_t blocks) {
    return require(function && blocks);
}

// The same binary and key give the same handle.
static aclError find_function(aclrtBinHandle binary, uint64_t key, aclrtFuncHandle *function) {
    if (!function) return ACL_ERROR_INVALID_PARAM;
    uint64_t hash = ((uintptr_t)binary * 31 + key) * 0x9e3779b97f4a7c15;
    *function = (aclrtFuncHandle)(1ull << 44 | hash >> 24 << 4);
    return ACL_SUCCESS;
}

aclError aclrtBinaryLoadFromFile(const char *path, void *options, aclrtBinHandle *binary) {
    return handle_create(BINARY, binary, 0);
}

aclError aclrtBinaryGetFunction(aclrtBinHandle binary, const char *name, aclrtFuncHandle *function) {
    uint64_t key = 0;
    if (!name) return ACL_ERROR_INVALID_PARAM;
    while (*name) key = key * 131 + (unsigned char)*name++;
    return find_function(binary, key, function);
}

aclError aclrtBinaryGetFunctionByEntry(aclrtBinHandle binary, uint64_t entry,
                                       aclrtFuncHandle *function) {
    return find_function(binary, entry, function);
}

aclError aclrtLaunchKernel(aclrtFuncHandle function, uint32_t blocks, const void *arguments,
                           size_t argument_bytes, aclrtStream stream) {
    return launch(function, blocks);
}

aclError aclrtLaunchKernelV2(aclrtFuncHandle function, uint32_t blocks, const void *arguments,
                             size_t argument_bytes, void *config, aclrtStream stream) {
    return launch(function, blocks);
}

aclError aclrtLaunchKernelWithConfig(aclrtFuncHandle function, uint32_t blocks, aclrtStream stream,
                                     void *config, void *arguments, void *reserved) {
    return launch(function, blocks);
}

aclError aclrtLaunchKernelWithHostArgs(aclrtFuncHandle function, uint32_t blocks, aclrtStream stream,
                                       void *config, void *arguments, size_t argument_bytes,
                                       void *placeholders, size_t placeholder_count) {
    return launch(function, blocks);
}

aclError aclrtLaunchKernelWithArgsArray(aclrtFuncHandle function, uint32_t blocks,
                                        aclrtStream stream, void *config, void **arguments) {
    return launch(function, blocks);
}

aclError aclmdlRICaptureBegin(aclrtStream stream, int32_t mode) {
    aclmdlRI graph;
    if (object_get(CAPTURE, stream, NULL)) return ACL_ERROR_INVALID_PARAM;
    handle_create(GRAPH, &graph, 0);
    object_put(CAPTURE, stream, (uintptr_t)graph);
    return ACL_SUCCESS;
}

aclError aclmdlRICaptureGetInfo(aclrtStream stream, int32_t *status, aclmdlRI *graph) {
    uint64_t value = 0;
    bool capturing = object_get(CAPTURE, stream, &value);
    if (status) *status = capturing;
    if (graph) *graph = (aclmdlRI)value;
    return ACL_SUCCESS;
}

aclError aclmdlRICaptureEnd(aclrtStream stream, aclmdlRI *graph) {
    uint64_t value;
    if (!graph || !object_take(CAPTURE, stream, &value)) return ACL_ERROR_INVALID_PARAM;
    *graph = (aclmdlRI)value;
    return ACL_SUCCESS;
}

aclError aclmdlRIExecuteAsync(aclmdlRI graph, aclrtStream stream) {
    return handle_check(GRAPH, graph);
}

aclError aclmdlRIExecute(aclmdlRI graph, int32_t timeout) { return handle_check(GRAPH, graph); }
aclError aclmdlRIDestroy(aclmdlRI graph) { return handle_destroy(GRAPH, graph); }
