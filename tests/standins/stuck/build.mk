# A job whose collectives really wait for each other, for e2e/stuck.
STUCK := $(OUT)/stuck

$(STUCK)/libdevice.so: stuck/device.c stuck/device.h $(ACL_HEADERS) $(ACL)/classic/libascendcl.so
	mkdir -p $(@D) && $(ACL_PROGRAM) -shared -Wl,-soname,$(@F) -fno-omit-frame-pointer

$(STUCK)/rank: stuck/rank.c $(STUCK)/libdevice.so $(ASCEND_LIB)/libhccl.so
	$(ACL_PROGRAM) -fno-optimize-sibling-calls -L$(STUCK) -ldevice -L$(ASCEND_LIB) -lhccl \
		-Wl,-rpath-link,$(ASCEND_LIB)

.PHONY: stuck
stuck: $(STUCK)/rank
ALL += $(STUCK)/rank
