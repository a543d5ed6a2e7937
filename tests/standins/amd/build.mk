# Stand-ins for RCCL, ROCTx and the runtime's doorbell, which need nothing of AMD's.
AMD := $(OUT)/amd
AMD_LIBRARIES := $(addprefix $(AMD)/lib/lib,$(addsuffix .so,hsa-runtime64 rccl roctx64))
AMD_HEADERS := amd/portable/api.h amd/ok.h say.h workload.h

$(AMD_LIBRARIES): $(AMD)/lib/lib%.so: amd/portable/%.c $(AMD_HEADERS)
	mkdir -p $(@D) && $(CC) $(CFLAGS) -fno-ipa-icf -shared -Wl,-soname,$(@F) -o $@ $<

$(AMD)/doorbells $(AMD)/ranges: $(AMD)/%: amd/portable/%.c $(AMD_LIBRARIES)
	$(CC) $(CFLAGS) -o $@ $< -Wl,--as-needed $(AMD_LIBRARIES)

ALL += $(AMD)/doorbells $(AMD)/ranges

# `make rocm` builds what runs on AMD's real runtimes. It needs their headers and clang, so it is no
# part of `all`: the tests that need it ask for it.
ROCM := $(or $(NPU_TRACE_CACHE),$(HOME)/.cache/npu-trace)/rocm
RIG := $(dir $(OUT))rocm
RIG_HEADERS := $(wildcard amd/*.h amd/workloads/*.h) say.h workload.h amd/build.mk
THUNK := $(RIG)/lib/libhsakmt.so.1
RIG_LINK = -o $@ $(THUNK) -L$(ROCM)/5.2.3/lib -Wl,-rpath-link,$(ROCM)/5.2.3/lib:$(RIG)/lib

$(THUNK): $(wildcard amd/thunk/*) $(RIG_HEADERS)
	mkdir -p $(@D) && $(CC) $(CFLAGS) -isystem $(ROCM)/5.2.3/include -shared -o $@ $(filter %.c,$^) \
		-Wl,-soname,$(@F),--version-script,amd/thunk/exports.map

# AMD's header defines a constant in every C file that includes it.
AQLPROFILE := $(RIG)/aqlprofile/libhsa-amd-aqlprofile64.so
OLD_AQLPROFILE := $(RIG)/old-aqlprofile/libhsa-amd-aqlprofile64.so
$(AQLPROFILE): amd/aqlprofile/thread_trace.c
$(AQLPROFILE) $(OLD_AQLPROFILE): amd/aqlprofile/counters.c amd/aqlprofile/library.h $(RIG_HEADERS)
	mkdir -p $(@D) && $(CC) $(CFLAGS) -isystem $(ROCM)/6.1.0/include -shared -o $@ \
		$(filter %.c,$^) -Wl,--allow-multiple-definition

HSA_PROGRAMS := $(patsubst amd/workloads/%.c,$(RIG)/%,$(wildcard amd/workloads/hsa_*.c))
$(HSA_PROGRAMS): $(RIG)/%: amd/workloads/%.c $(THUNK)
	$(CC) $(CFLAGS) -isystem $(ROCM)/6.1.0/include $< $(RIG_LINK) \
		-Wl,--no-as-needed -lhsa-runtime64

$(RIG)/libother_tool.so: amd/workloads/other_tool.cpp $(THUNK)
	$(CXX) $(CFLAGS) -isystem $(ROCM)/5.2.3/include -isystem $(ROCM)/5.2.3/include/hsa \
		-DAMD_INTERNAL_BUILD -shared -o $@ $<

$(RIG)/libunloading.so: amd/workloads/unloading.c $(THUNK)
	$(CC) $(CFLAGS) -shared -o $@ $<

# ROCr 5.2.3 refuses the code objects that clang writes by default.
FOR_GPU := -O2 -nogpulib -mcode-object-version=4

HIP_PROGRAMS := $(RIG)/hip_tour $(RIG)/hip_launches
$(HIP_PROGRAMS): $(RIG)/%: amd/workloads/%.hip $(THUNK)
	clang++-22 $(FOR_GPU) -Wall -Werror -nogpuinc --offload-arch=gfx90a --no-offload-new-driver \
		-fhip-new-launch-api -D__HIP_PLATFORM_AMD__ -isystem $(ROCM)/5.2.3/include -c $< -o $@.o
	$(CXX) $@.o $(RIG_LINK) -lamdhip64

GPU_TARGETS := gfx900 gfx908 gfx90a gfx942 gfx950 gfx1030 gfx1030-wave64 gfx1100 gfx1201 gfx1250
CODE_OBJECTS := $(patsubst %,$(RIG)/code/%.co,kernels other late $(GPU_TARGETS))
CODE_FLAGS = -mcpu=$*
$(RIG)/code/kernels.co: CODE_FLAGS = -mcpu=gfx90a
$(RIG)/code/other.co $(RIG)/code/late.co: CODE_FLAGS = -mcpu=gfx90a -DPREFIX=$*_
$(RIG)/code/gfx1030-wave64.co: CODE_FLAGS = -mcpu=gfx1030 -mwavefrontsize64
$(CODE_OBJECTS): $(RIG)/code/%.co: amd/workloads/kernels.cl
	mkdir -p $(@D) && clang-22 -target amdgcn-amd-amdhsa $(FOR_GPU) $(CODE_FLAGS) $< -o $@

MEASURED := $(patsubst %,$(RIG)/code/measured-%.co,gfx908 gfx90a gfx942 gfx1100)
$(MEASURED): $(RIG)/code/measured-%.co: amd/workloads/measured.cl
	mkdir -p $(@D) && clang-22 -target amdgcn-amd-amdhsa $(FOR_GPU) -mcpu=$* $< -o $@

.PHONY: rocm
rocm: $(HSA_PROGRAMS) $(HIP_PROGRAMS) $(RIG)/libother_tool.so $(CODE_OBJECTS)
rocm: $(AQLPROFILE) $(OLD_AQLPROFILE) $(MEASURED) $(RIG)/libunloading.so
