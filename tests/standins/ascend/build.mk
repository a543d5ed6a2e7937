# Stand-ins for the Ascend libraries above ACL, in lib/, and the workloads that call them.
ASCEND := $(OUT)/ascend
ASCEND_LIB := $(ASCEND)/lib
ASCEND_ACL := $(OUT)/acl/classic/libascendcl.so
ASCEND_HEADERS := $(wildcard ascend/*.h ascend/workloads/*.h) acl/acl.h workload.h
ascend_libraries = $(patsubst %,$(ASCEND_LIB)/lib%.so,$(1))

# Identical functions stay apart, as the real ones are. A target links the libraries it depends on.
ASCEND_BUILD = mkdir -p $(@D) && $(if $(filter %.cpp,$^),$(CXX),$(CC)) $(CFLAGS) -fno-ipa-icf -o $@ \
	$(filter %.c %.cpp,$^) -Wl,--no-as-needed $(filter %.so,$^) \
	-Wl,-rpath-link,$(ASCEND_LIB):$(dir $(ASCEND_ACL))
ASCEND_LIBRARY = $(ASCEND_BUILD) -shared -Wl,-soname,$(@F)

$(ASCEND_LIB)/lib%.so: ascend/%.c $(ASCEND_HEADERS)
	$(ASCEND_LIBRARY)
$(ASCEND_LIB)/lib%.so: ascend/%.cpp $(ASCEND_HEADERS)
	$(ASCEND_LIBRARY)
$(ASCEND_LIB)/libms_tools_ext.so: ascend/mstx.c $(ASCEND_HEADERS)
	$(ASCEND_LIBRARY)
$(ASCEND_LIB)/libopenshmem.so: ascend/old_shmem.c
	$(ASCEND_LIBRARY) -DOPENSHMEM
$(ASCEND_LIB)/libmf_hybm_core.so: ascend/hybm.cpp $(ASCEND_HEADERS) $(ASCEND_ACL)
	$(ASCEND_LIBRARY) -DMEMFABRIC

$(ASCEND_LIB)/libhccl.so: $(ASCEND_LIB)/libhcomm.so
$(call ascend_libraries,opapi nnopbase): private CFLAGS += $(AS_CANN)
$(ASCEND_LIB)/libnnopbase.so: $(ASCEND_ACL)
$(ASCEND_LIB)/libshmem.so: ascend/hybm.cpp $(ASCEND_ACL)
$(call ascend_libraries,opapi cust_opapi many_opapi): $(ASCEND_LIB)/libnnopbase.so

$(ASCEND)/%: ascend/workloads/%.c $(ASCEND_HEADERS)
	$(ASCEND_BUILD)
$(ASCEND)/%: ascend/workloads/%.cpp $(ASCEND_HEADERS)
	$(ASCEND_BUILD)
$(ASCEND)/memfabric: ascend/workloads/hybm.cpp $(ASCEND_HEADERS) $(ASCEND_LIB)/libmf_hybm_core.so
	$(ASCEND_BUILD) -DMEMFABRIC

$(ASCEND)/beyond_mspti $(ASCEND)/many_operators: $(ASCEND_ACL)
$(ASCEND)/hybm $(ASCEND)/shmem: $(call ascend_libraries,shmem)
$(ASCEND)/markers: $(call ascend_libraries,ms_tools_ext)
$(ASCEND)/operators: $(call ascend_libraries,opapi cust_opapi) $(ASCEND_ACL)
$(ASCEND)/own_library: $(call ascend_libraries,own)
$(ASCEND)/ranks: $(call ascend_libraries,hccl hcomm)
# libmspti comes first, and so interposes as if it were preloaded.
$(ASCEND)/profiled: $(call ascend_libraries,mspti opapi hccl hcomm) $(ASCEND_ACL)

ASCEND_ALL := $(call ascend_libraries,many_opapi old_shmem openshmem) $(addprefix $(ASCEND)/, \
	beyond_mspti hybm many_operators markers memfabric old_shmem operators own_library profiled \
	ranks shmem)

.PHONY: ascend
ascend: $(ASCEND_ALL)
ALL += $(ASCEND_ALL)
