// libacl_rt.so: as in CANN 8.5, each entry point is one jump to `<name>Impl`.
    .macro forward name
    .globl \name
    .type \name, %function
    .p2align 4
\name:
    .cfi_startproc
#ifdef __x86_64__
    jmp \name\()Impl@plt
#else
    b \name\()Impl
#endif
    .cfi_endproc
    .size \name, . - \name
    .endm

    .text
#include "forward.inc"

    .section .note.GNU-stack, "", %progbits
