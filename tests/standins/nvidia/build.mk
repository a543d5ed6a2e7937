# Stand-ins for libcuda, libcudart, libnccl and libcupti, and the workloads over them.
NVIDIA := $(OUT)/nvidia
NVIDIA_HEADERS := $(wildcard nvidia/*.h nvidia/*/*.h) say.h workload.h
NVIDIA_DRIVER := $(wildcard nvidia/driver/*.c)
# Each entry point stays a function of its own, with its own `ret`.
NVIDIA_CC = mkdir -p $(@D) && \
	$(CC) $(CFLAGS) -Invidia/include -fno-ipa-icf -fno-optimize-sibling-calls
NVIDIA_LINK = $(NVIDIA_CC) -o $@ $(filter-out %.h,$^) -Wl,-rpath-link,$(NVIDIA)/lib
NVIDIA_LIBRARY = $(NVIDIA_LINK) -shared -Wl,-soname,$(@F)
LIBCUDA := $(NVIDIA)/lib/libcuda.so.1
LIBCUDART := $(NVIDIA)/lib/libcudart.so.12

$(LIBCUDA): $(NVIDIA_DRIVER) $(NVIDIA_HEADERS)
	$(NVIDIA_LIBRARY)

$(LIBCUDART): nvidia/cudart.c $(LIBCUDA)
	$(NVIDIA_LIBRARY)

$(NVIDIA)/lib/libnccl.so.2: nvidia/nccl.c $(LIBCUDA)
	$(NVIDIA_LIBRARY)

$(NVIDIA)/lib/libcupti.so.12: nvidia/cupti.c $(NVIDIA_HEADERS)
	$(NVIDIA_LIBRARY)

$(NVIDIA)/lib/libblas.so: nvidia/workloads/blas.c $(LIBCUDA)
	$(NVIDIA_LIBRARY)

# The driver and the runtime in one object, for programs that also load the real libcuda.
$(NVIDIA)/builtin.o: nvidia/cudart.c $(NVIDIA_DRIVER) $(NVIDIA_HEADERS)
	$(NVIDIA_LINK) -r -fvisibility=hidden

# As from nvcc's static runtime, these functions reach only the program's .symtab.
$(NVIDIA)/cudart_static.o: nvidia/cudart.c $(NVIDIA_HEADERS)
	$(NVIDIA_LINK) -r -fvisibility=hidden

$(NVIDIA)/runtime_static: nvidia/workloads/runtime.c $(NVIDIA)/cudart_static.o $(LIBCUDA)
	$(NVIDIA_LINK)

$(NVIDIA)/runtime_stripped: nvidia/workloads/runtime.c $(NVIDIA)/cudart_static.o $(LIBCUDA)
	$(NVIDIA_LINK) -s

NVIDIA_PROGRAMS := $(addprefix $(NVIDIA)/,driver runtime names ranks profiled)
$(NVIDIA_PROGRAMS): $(NVIDIA)/%: nvidia/workloads/%.c $(LIBCUDART) $(LIBCUDA)
	$(NVIDIA_LINK)
$(NVIDIA)/names: $(NVIDIA)/lib/libblas.so
$(NVIDIA)/ranks: $(NVIDIA)/lib/libnccl.so.2
$(NVIDIA)/profiled: $(NVIDIA)/lib/libcupti.so.12

NVIDIA_ALL := $(NVIDIA_PROGRAMS) $(addprefix $(NVIDIA)/,runtime_static runtime_stripped builtin.o)

.PHONY: nvidia
nvidia: $(NVIDIA_ALL)
ALL += $(NVIDIA_ALL)
