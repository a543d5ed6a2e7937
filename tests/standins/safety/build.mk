SAFETY := $(OUT)/safety
SAFETY_ALL := $(addprefix $(SAFETY)/,libruntime.so libshifted.so libawkward.so libwide.so \
	libshapes.so libstubs.so libtables.so actor builtin busy crowd hostile pairing ticketed unwinder)
ALL += $(SAFETY_ALL)
# Exceptions pass through these functions.
SAFETY_LIBRARY := $(CFLAGS) -shared -fexceptions
SAFETY_LINK := -L$(SAFETY) -lruntime

.PHONY: safety
safety: $(SAFETY_ALL)
$(SAFETY_ALL): safety/runtime.h safety/tickets.h workload.h safety/build.mk | $(SAFETY)
$(SAFETY):
	mkdir -p $@

$(SAFETY)/lib%.so: safety/%.c
	$(CC) $(SAFETY_LIBRARY) -o $@ $<

# Laid out for 64 KiB pages, stripped, and with addresses that differ from file offsets.
$(SAFETY)/libshifted.so: safety/runtime.c
	$(CC) $(SAFETY_LIBRARY) -s -Wl,-z,max-page-size=65536,-Ttext-segment=0x230000 -o $@ $<

$(SAFETY)/libshapes.so: safety/shapes.cpp
	$(CXX) $(SAFETY_LIBRARY) $(if $(filter aarch64,$(ARCH)),-march=armv8.3-a -mbranch-protection=pac-ret) -o $@ $<

$(SAFETY)/actor: safety/actor.c safety/isolation.c safety/actor.h
	$(CC) $(CFLAGS) -o $@ $(filter %.c,$^) -ldl

$(SAFETY)/builtin: safety/builtin.c safety/runtime.c
	$(CC) $(CFLAGS) -static -no-pie -o $@ $(filter %.c,$^)

$(addprefix $(SAFETY)/,busy crowd hostile pairing ticketed): $(SAFETY)/%: safety/%.c $(SAFETY)/libruntime.so
	$(CC) $(CFLAGS) -o $@ $< -Wl,--as-needed $(SAFETY_LINK) -ldl

$(SAFETY)/unwinder: safety/unwinder.cpp $(SAFETY)/libruntime.so
	$(CXX) $(CFLAGS) -o $@ $< $(SAFETY_LINK)
