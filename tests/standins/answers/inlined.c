// Allocates through two inlined functions. e2e/answers/debug_info.rs builds it with its debug
// information in various forms. It brings its own runtime, so that it can run in an empty root.
#include "inlined.h"

__attribute__((noipa)) int aclrtMalloc(void **block, unsigned long bytes, int policy) {
    *block = (void *)0x10000;
    return bytes == 0 || policy != 0;
}

INLINE long reserve(unsigned long rows) {
    return grab(rows << 10) + 1; // in reserve
}

__attribute__((noipa)) static long step(void) {
    return reserve(1024) + 1; // in step
}

int main(void) {
    return step() != 3; // in main
}
