# What `cargo xtask bench` measures. The tests use none of it, so it is not in ALL.
BENCH := $(OUT)/bench
BENCH_LIBRARY = mkdir -p $(@D) && $(CC) $(CFLAGS) -O0 -fstack-protector-all -shared -o $@

# Without optimisation a function starts by saving the frame pointer: a `push` on x86-64.
# The stack protector is there because CANN is built with one.
$(BENCH)/libpush.so: bench/copy.c
	$(BENCH_LIBRARY) -fcf-protection=none $<

$(BENCH)/libendbr64.so: bench/copy.c
	$(BENCH_LIBRARY) -fcf-protection=branch $<

$(BENCH)/libunprotected.so: bench/copy.c
	$(BENCH_LIBRARY) -fcf-protection=none -fno-stack-protector $<

$(BENCH)/liboperators%.so: bench/operator.h
	mkdir -p $(@D) && seq -f 'OPERATOR(aclnnOperator%g)' $* >$@.c
	$(BENCH_LIBRARY) -fcf-protection=none -include $< $@.c

$(BENCH)/loop: bench/loop.c
	mkdir -p $(@D) && $(CC) $(CFLAGS) -o $@ $< -ldl

.PHONY: bench
bench: $(addprefix $(BENCH)/,loop libpush.so libendbr64.so libunprotected.so \
	liboperators100.so liboperators1000.so)
