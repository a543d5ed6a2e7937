// A doorbell that nothing listens to, for kernels and processors that the real runtime is not tried
// on.
#include "api.h"

int hsa_init(void) { return 0; }

void hsa_signal_store_screlease(void *signal, int64_t value) { ((int64_t *)signal)[1] = value; }
