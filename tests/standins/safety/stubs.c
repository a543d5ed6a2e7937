// A client with a trampoline for the runtime, as XLA has: a local symbol of no size, which has the
// API's own name and looks it up at its first call.
#include <dlfcn.h>

#include "runtime.h"

__attribute__((visibility("hidden"))) void *table;

__attribute__((visibility("hidden"))) void resolve(void) {
    table = dlsym(dlopen("libruntime.so", RTLD_NOW), "aclrtSynchronizeStreamWithTimeout");
}

__asm__(".text\n.balign 16\n.hidden aclrtSynchronizeStreamWithTimeout\n"
        ".globl aclrtSynchronizeStreamWithTimeout\n"
        ".type aclrtSynchronizeStreamWithTimeout, %function\n"
        "aclrtSynchronizeStreamWithTimeout:\n"
#if defined(__x86_64__)
        "cmpq $0, table(%rip)\n je 2f\n"
        "1: jmp *table(%rip)\n"
        "2: push %rdi\n push %rsi\n push %rsi\n call resolve\n pop %rsi\n pop %rsi\n pop %rdi\n jmp 1b\n"
#else
        "1: adrp x16, table\n ldr x16, [x16, #:lo12:table]\n cbz x16, 2f\n br x16\n"
        "2: stp x0, x1, [sp, #-32]!\n str x30, [sp, #16]\n bl resolve\n"
        "ldr x30, [sp, #16]\n ldp x0, x1, [sp], #32\n b 1b\n"
#endif
);

int through_stub(inside_fn inside, int ticket) {
    return aclrtSynchronizeStreamWithTimeout(inside, ticket);
}
