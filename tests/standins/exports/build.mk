# The job that the exports are tested with. This file is read before nvidia/build.mk.
$(OUT)/exports/job: exports/job.c workload.h \
		$(addprefix $(OUT)/nvidia/lib/,libcudart.so.12 libnccl.so.2 libcupti.so.12 libcuda.so.1)
	$(NVIDIA_LINK)

ALL += $(OUT)/exports/job
