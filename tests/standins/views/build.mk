# The workload of e2e/views.
$(OUT)/views/launches: views/launches.c $(ACL_HEADERS) $(OUT)/acl/classic/libascendcl.so
	mkdir -p $(@D) && $(CC) $(CFLAGS) -o $@ $(filter-out %.h,$^)

ALL += $(OUT)/views/launches
