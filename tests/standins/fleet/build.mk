# The workloads of the budget and the daemon.
FLEET := $(OUT)/fleet
FLEET_LIBRARIES := $(OUT)/ascend/lib/libhccl.so $(OUT)/ascend/lib/libhcomm.so \
	$(OUT)/acl/classic/libascendcl.so

$(FLEET)/rank: fleet/rank.c fleet/spin.h workload.h $(FLEET_LIBRARIES)
	mkdir -p $(@D) && $(CC) $(CFLAGS) -o $@ $< $(FLEET_LIBRARIES)

# With a stack protector, as CANN has.
$(FLEET)/libtimed.so: fleet/timed.c fleet/spin.h fleet/build.mk
	mkdir -p $(@D) && $(CC) $(CFLAGS) -O0 -fstack-protector-all -shared -Wl,-soname,$(@F) -o $@ $<

$(FLEET)/paced: fleet/paced.c fleet/spin.h workload.h $(FLEET)/libtimed.so
	$(CC) $(CFLAGS) -o $@ $< $(FLEET)/libtimed.so -Wl,-rpath,'$$ORIGIN'

.PHONY: fleet
fleet: $(FLEET)/rank $(FLEET)/paced
ALL += $(FLEET)/rank
