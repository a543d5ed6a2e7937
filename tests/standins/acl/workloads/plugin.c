// What `family` loads. Its first call comes before dlopen has returned.
#include "check.h"

__attribute__((constructor)) static void start(void) { CHECK(aclrtSetDevice(0)); }

void *work(void *unused) {
    for (int i = 0; i < 25; i++) CHECK(aclrtSynchronizeDevice());
    return NULL;
}
