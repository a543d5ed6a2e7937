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

UNSUPPORTED(hsaKmtAllocQueueGWS)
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
UNSUPPORTED(hsaKmtExportDMABufHandle)

// ROCr 6.1 gets libdrm_amdgpu only through the real thunk.
SUCCEEDS(amdgpu_bo_cpu_map)
SUCCEEDS(amdgpu_bo_export)
SUCCEEDS(amdgpu_bo_free)
SUCCEEDS(amdgpu_bo_import)
SUCCEEDS(amdgpu_bo_va_op)
SUCCEEDS(amdgpu_query_gpu_info)
