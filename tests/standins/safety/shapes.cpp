// Functions whose returns are hard to find. Each returns its ticket. On arm64 they sign their
// return address, and so end with `retaa`.
#include "runtime.h"

static volatile int sink;

__attribute__((noipa)) static void work(int kind) { sink = kind; }

__attribute__((noipa)) static void throw_some(int ticket) {
    if (ticket % 3 == 0) throw ticket;
}

// Only the unwinder leads to the second return.
int aclrtSynchronizeStreamWithTimeout(inside_fn inside, int ticket) {
    try {
        throw_some(ticket);
    } catch (int thrown) {
        work(thrown);
        return thrown;
    }
    return ticket;
}

// Only a jump table leads to the cases.
int aclrtSynchronizeEventWithTimeout(inside_fn inside, int ticket) {
#define CASE(n)              \
    case n:                  \
        sink = n * ticket;   \
        if (n % 2) work(n);  \
        return ticket;
    switch (ticket % 32) {
        CASE(0) CASE(1) CASE(2) CASE(3) CASE(4) CASE(5) CASE(6) CASE(7) CASE(8) CASE(9) CASE(10)
        CASE(11) CASE(12) CASE(13) CASE(14) CASE(15) CASE(16) CASE(17) CASE(18) CASE(19) CASE(20)
    }
    return ticket;
}

// Has data that reads as a return instruction, and adds to its result whatever has become of it.
// Its symbol has no size, and no unwind table covers it.
__asm__(".text\n.balign 16\n.globl aclmdlRIExecute\n.type aclmdlRIExecute, %function\n"
        "aclmdlRIExecute:\n"
#if defined(__x86_64__)
        "jmp 2f\n"
        "1: .long 0xc3c3c3c3\n"
        "2: mov 1b(%rip), %eax\n xor $0xc3c3c3c3, %eax\n add %esi, %eax\n ret\n"
#else
        "b 2f\n"
        "1: ret\n"
        "2: ldr w2, 1b\n mov w3, #0x03c0\n movk w3, #0xd65f, lsl #16\n"
        "eor w2, w2, w3\n add w0, w1, w2\n ret\n"
#endif
);
