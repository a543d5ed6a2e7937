# The ACL stand-in, in the layouts of CANN before 8.5 (classic) and since (split).
ACL := $(OUT)/acl
ACL_SOURCES := $(wildcard acl/runtime/*.c)
ACL_INPUTS := $(ACL_SOURCES) acl/runtime/objects.h acl/acl.h
ACL_NAMES := sed -nE 's/^(aclError |void |const char \*)([A-Za-z0-9]+)\(.*/\2/p' acl/acl.h
ACL_LIBRARY = mkdir -p $(@D) && $(CC) $(CFLAGS) -shared -Wl,-soname,$(@F) -o $@
# Each entry point stays a function of its own, with its own `ret`, and lets exceptions pass.
ACL_FLAGS := -fvisibility=hidden -fno-ipa-icf -fno-optimize-sibling-calls -fexceptions
# CANN has a stack protector, and functions so large that they start by saving a register.
AS_CANN := -fstack-protector-all -fno-omit-frame-pointer
ACL_NEEDS = -L$(@D) -Wl,--no-as-needed,-rpath,'$$ORIGIN'

$(ACL)/classic/libascendcl.so: $(ACL_INPUTS)
	$(ACL_LIBRARY) $(ACL_FLAGS) $(ACL_SOURCES)

$(ACL)/generated/rename.h: acl/acl.h
	mkdir -p $(@D) && $(ACL_NAMES) | sed 's/.*/#define & &Impl/' >$@

$(ACL)/generated/forward.inc: acl/acl.h
	mkdir -p $(@D) && $(ACL_NAMES) | sed 's/^/forward /' >$@

$(ACL)/split/libacl_rt_impl.so: $(ACL_INPUTS) $(ACL)/generated/rename.h
	$(ACL_LIBRARY) $(ACL_FLAGS) $(AS_CANN) -include $(ACL)/generated/rename.h $(ACL_SOURCES)

$(ACL)/split/libacl_rt.so: acl/runtime/forwarders.S $(ACL)/generated/forward.inc \
		$(ACL)/split/libacl_rt_impl.so
	$(ACL_LIBRARY) -I$(ACL)/generated $< $(ACL_NEEDS) -lacl_rt_impl

$(ACL)/split/libascendcl.so: $(ACL)/split/libacl_rt.so
	$(ACL_LIBRARY) -x c /dev/null $(ACL_NEEDS) -lacl_rt

ACL_ALL := $(ACL)/classic/libascendcl.so $(ACL)/split/libascendcl.so

# A program linked against the classic layout runs over either; LD_LIBRARY_PATH chooses.
ACL_PROGRAM = $(CC) $(CFLAGS) -o $@ $< -L$(ACL)/classic -lascendcl

$(ACL)/demo: ../../demo/demo.c acl/acl.h $(ACL_ALL)
	$(ACL_PROGRAM) -Wl,-rpath,'$$ORIGIN/split'

# The workloads of e2e/basics.
ACL_LINKED := $(addprefix $(ACL)/,ledger steps threads tour)
ACL_LOADING := $(addprefix $(ACL)/,family sites)
ACL_HEADERS := acl/workloads/check.h acl/acl.h workload.h

$(ACL_LINKED): $(ACL)/%: acl/workloads/%.c $(ACL_HEADERS) $(ACL)/classic/libascendcl.so
	$(ACL_PROGRAM)

$(ACL_LOADING): $(ACL)/%: acl/workloads/%.c $(ACL_HEADERS)
	mkdir -p $(@D) && $(CC) $(CFLAGS) -o $@ $< -ldl

$(ACL)/libplugin.so: acl/workloads/plugin.c $(ACL_HEADERS) $(ACL)/classic/libascendcl.so
	$(ACL_PROGRAM) -shared

$(ACL)/libprologues.so: acl/workloads/prologues.S
	$(ACL_LIBRARY) $<

ACL_ALL += $(ACL)/demo $(ACL_LINKED) $(ACL_LOADING) $(ACL)/libplugin.so $(ACL)/libprologues.so

.PHONY: acl
acl: $(ACL_ALL)
ALL += $(ACL_ALL)
