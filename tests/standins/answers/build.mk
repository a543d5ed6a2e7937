# The workloads of e2e/answers, over the ACL and HCCL stand-ins.
ANSWERS := $(OUT)/answers
ANSWERS_HEADERS := $(wildcard answers/*.h) $(ACL_HEADERS)
ANSWERS_ACL := $(ACL)/classic/libascendcl.so
# No frame pointers, and on arm64 signed return addresses, as distributions build their libraries.
ANSWERS_FLAGS := -fomit-frame-pointer -fno-optimize-sibling-calls -fno-ipa-icf \
	$(if $(filter aarch64,$(ARCH)),-mbranch-protection=standard)
ANSWERS_BUILD = mkdir -p $(@D) && $(if $(filter %.cpp,$^),$(CXX),$(CC)) $(CFLAGS) $(ANSWERS_FLAGS) \
	-o $@ $(filter-out %.h,$^) -Wl,-rpath-link,$(ASCEND_LIB)

$(ANSWERS)/libleaky.so: answers/leaky.c $(ANSWERS_HEADERS) $(ANSWERS_ACL)
	$(ANSWERS_BUILD) -g -shared -Wl,-soname,$(@F)

$(ANSWERS)/libpool.so: answers/pool.cpp $(ANSWERS_HEADERS) $(ANSWERS_ACL)
	$(ANSWERS_BUILD) -shared -Wl,-soname,$(@F)

# The same runtime as another build.
$(ANSWERS)/newer/libascendcl.so: $(ACL_INPUTS)
	$(ACL_LIBRARY) $(ACL_FLAGS) $(ACL_SOURCES) -Wl,--build-id=0x0123456789abcdef0123456789abcdef01234567

ANSWERS_PROGRAMS := $(addprefix $(ANSWERS)/,cpython embedded habits job ranks)
$(ANSWERS_PROGRAMS): $(ANSWERS)/%: answers/%.c $(ANSWERS_HEADERS) $(ANSWERS_ACL)
	$(ANSWERS_BUILD) -g -rdynamic
$(ANSWERS)/job: $(ANSWERS)/libleaky.so $(ANSWERS)/libpool.so
$(ANSWERS)/ranks: $(OUT)/ascend/lib/libhccl.so $(OUT)/ascend/lib/libhcomm.so

ANSWERS_ALL := $(ANSWERS_PROGRAMS) $(ANSWERS)/newer/libascendcl.so

.PHONY: answers
answers: $(ANSWERS_ALL)
ALL += $(ANSWERS_ALL)
