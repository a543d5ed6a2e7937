# The workload of the library's tests.
$(OUT)/library/rounds: library/rounds.c $(ACL_HEADERS) $(ACL)/classic/libascendcl.so
	mkdir -p $(@D) && $(ACL_PROGRAM)

ALL += $(OUT)/library/rounds
