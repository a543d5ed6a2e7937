// The runtime binds every import as it loads, so these must exist although they do nothing.
#define SUCCEEDS(name) \
    int name(void) { return 0; }
#define UNSUPPORTED(name) \
    int name(void) { return 11; }

SUCCEEDS(hsaKmtOpenKFD)
SUCCEEDS(hsaKmtCloseKFD)
SUCCEEDS(hsaKmtReleaseSystemProperties)
SUCCEEDS(hsaKmtSetTrapHandler)
SUCCEEDS(hsaKmtUnmapMemoryToGPU)
SUCCEEDS(hsaKmtUpdateQueue)
SUCCEEDS(hsaKmtSetQueueCUMask)
SUCCEEDS(hsaKmtSetMemoryPolicy)
SUCCEEDS(hsaKmtRuntimeDisable)
SUCCEEDS(hsaKmtGetTileConfig)
SUCCEEDS(hsaKmtAllocQueueGWS)

UNSUPPORTED(hsaKmtRegisterGraphicsHandleToNodes)
UNSUPPORTED(hsaKmtRegisterSharedHandle)
UNSUPPORTED(hsaKmtRegisterSharedHandleToNodes)
UNSUPPORTED(hsaKmtShareMemory)
UNSUPPORTED(hsaKmtRuntimeEnable)
UNSUPPORTED(hsaKmtSVMGetAttr)
UNSUPPORTED(hsaKmtSVMSetAttr)
UNSUPPORTED(hsaKmtSetXNACKMode)
UNSUPPORTED(hsaKmtOpenSMI)
UNSUPPORTED(hsaKmtReplaceAsanHeaderPage)
UNSUPPORTED(hsaKmtSPMAcquire)
UNSUPPORTED(hsaKmtSPMRelease)
UNSUPPORTED(hsaKmtSPMSetDestBuffer)

// ROCr 6.1 gets libdrm_amdgpu only through the real thunk. It maps virtual memory with these.
SUCCEEDS(amdgpu_bo_cpu_map)
SUCCEEDS(amdgpu_bo_export)
SUCCEEDS(amdgpu_bo_free)
SUCCEEDS(amdgpu_bo_va_op)
SUCCEEDS(amdgpu_query_gpu_info)
SUCCEEDS(amdgpu_device_get_fd)
SUCCEEDS(drmCommandWriteRead)

int hsaKmtExportDMABufHandle(void *address, long bytes, int *file, long *offset) {
    *file = -1;
    *offset = 0;
    return 0;
}

int amdgpu_bo_import(void *device, int type, int file, void **buffer) {
    *buffer = device;
    return 0;
}
