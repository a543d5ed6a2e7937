// One CPU and two GPUs without copy engines, so that copies run as kernels. They are gfx90a, or
// what STANDIN_CHIP says.
#include <stdlib.h>

#include "thunk.h"

// The first version with which ROCr 6 offers virtual memory.
HSAKMT_STATUS hsaKmtGetVersion(HsaVersionInfo *version) {
    *version = (HsaVersionInfo){1, 15};
    return SUCCESS;
}

HSAKMT_STATUS hsaKmtAcquireSystemProperties(HsaSystemProperties *system) {
    *system = (HsaSystemProperties){.NumNodes = 1 + GPUS};
    return SUCCESS;
}

HSAKMT_STATUS hsaKmtGetNodeProperties(HSAuint32 node, HsaNodeProperties *properties) {
    if (node == 0) {
        *properties = (HsaNodeProperties){
            .NumCPUCores = 2, .NumMemoryBanks = 1, .NumCaches = 2, .NumIOLinks = GPUS};
        return SUCCESS;
    }
    *properties = (HsaNodeProperties){
        .NumFComputeCores = 416,
        .NumMemoryBanks = 3,
        .NumCaches = 2,
        .NumIOLinks = 1,
        .Capability.ui32.DoorbellType = 2,
        .MaxWavesPerSIMD = 8,
        .LDSSizeInKB = 64,
        .WaveFrontSize = 64,
        .NumShaderBanks = 8,
        .NumArrays = 1,
        .NumCUPerArray = 13,
        .NumSIMDPerCU = 4,
        .MaxSlotsScratchCU = 32,
        .EngineId.ui32 = {.uCode = 1000, .Major = 9, .Minor = 0, .Stepping = 10},
        .VendorId = 0x1002,
        .DeviceId = 0x740f,
        // No real host has this PCI domain, so its files in sysfs are never taken for ours.
        .Domain = 0xfa4e,
        .LocationId = node << 8,
        .MaxEngineClockMhzFCompute = 1700,
        .NumCpQueues = 24,
        .NumGws = 64,
        .UniqueID = node,
        .VGPRSizePerCU = 512 << 10,
        .SGPRSizePerCU = 16 << 10,
    };
    if (getenv("STANDIN_CHIP")) {
        // The major version is decimal, and the last two digits are hexadecimal.
        unsigned digits = strtoul(getenv("STANDIN_CHIP") + strlen("gfx"), NULL, 16);
        properties->EngineId.ui32.Major = (digits >> 12) * 10 + (digits >> 8 & 15);
        properties->EngineId.ui32.Minor = digits >> 4 & 15;
        properties->EngineId.ui32.Stepping = digits & 15;
    }
    // ROCm 6 gave these bytes a meaning: compute dies, the driver's id and the chip family.
    const uint32_t later[] = {1, node, 141};
    memcpy(properties->Reserved, later, sizeof later);
    return SUCCESS;
}

HSAKMT_STATUS hsaKmtGetNodeMemoryProperties(HSAuint32 node, HSAuint32 count,
                                            HsaMemoryProperties *banks) {
    HsaMemoryProperties all[] = {
        {.HeapType = node ? HSA_HEAPTYPE_FRAME_BUFFER_PUBLIC : HSA_HEAPTYPE_SYSTEM,
         .SizeInBytes = 16ull << 30},
        {.HeapType = HSA_HEAPTYPE_GPU_LDS,
         .SizeInBytes = 64 << 10,
         .VirtualBaseAddress = 1ull << 48},
        {.HeapType = HSA_HEAPTYPE_GPU_SCRATCH,
         .SizeInBytes = 4ull << 30,
         .VirtualBaseAddress = 2ull << 48},
    };
    memcpy(banks, all, count * sizeof *banks);
    return SUCCESS;
}

HSAKMT_STATUS hsaKmtGetNodeCacheProperties(HSAuint32 node, HSAuint32 processor, HSAuint32 count,
                                           HsaCacheProperties *caches) {
    for (uint32_t index = 0; index < count; index++)
        caches[index] = (HsaCacheProperties){
            .ProcessorIdLow = processor,
            .CacheLevel = index + 1,
            .CacheSize = 16 << (8 * index),
            .CacheLineSize = 64,
            .CacheType.ui32 = {.Data = 1, .CPU = node == 0, .HSACU = node != 0},
        };
    return SUCCESS;
}

HSAKMT_STATUS hsaKmtGetNodeIoLinkProperties(HSAuint32 node, HSAuint32 count,
                                            HsaIoLinkProperties *links) {
    for (uint32_t index = 0; index < count; index++)
        links[index] = (HsaIoLinkProperties){.IoLinkType = HSA_IOLINKTYPE_PCIEXPRESS,
                                             .NodeFrom = node,
                                             .NodeTo = node ? 0 : index + 1,
                                             .Weight = 20};
    return SUCCESS;
}

// Both counters come from one reading, which makes the runtime's interpolation exact.
HSAKMT_STATUS hsaKmtGetClockCounters(HSAuint32 node, HsaClockCounters *counters) {
    uint64_t ticks = gpu_ticks();
    *counters = (HsaClockCounters){ticks, boot_ns(ticks), boot_ns(ticks), 1000000000};
    return SUCCESS;
}

HSAKMT_STATUS hsaKmtGetXNACKMode(HSAint32 *enabled) {
    *enabled = 0;
    return SUCCESS;
}

HSAKMT_STATUS hsaKmtGetRuntimeCapabilities(HSAuint32 *capabilities) {
    *capabilities = 0;
    return SUCCESS;
}

HSAKMT_STATUS hsaKmtAvailableMemory(HSAuint32 node, HSAuint64 *bytes) {
    *bytes = 16ull << 30;
    return SUCCESS;
}

HSAKMT_STATUS hsaKmtGetAMDGPUDeviceHandle(HSAuint32 node, void **handle) {
    static char device;
    *handle = &device;
    return SUCCESS;
}
