// Functions that start in ways that invite, or forbid, moving a probe past the first instruction.
// Each returns the lowest bit of its first argument.
    .macro function name
    .globl \name
    .type \name, %function
    .p2align 4
\name:
    .cfi_startproc
    .endm

    .macro end name
    .cfi_endproc
    .size \name, . - \name
    .endm

    .text
#ifdef __x86_64__
    .macro finish name
    mov %edi, %eax
    and $1, %eax
    ret
    end \name
    .endm

// The kernel emulates the `push` as it is.
function aclrtHostUnregister
    push %rbx
    pop %rbx
finish aclrtHostUnregister

// Sound to move by 4.
function aclrtSynchronizeStream
    endbr64
    push %rbx
    pop %rbx
finish aclrtSynchronizeStream

// Sound to move by 3, whether the branch is taken or not.
function aclrtSynchronizeEvent
    cmp $50, %edi
    ja 1f
    nop
1:
finish aclrtSynchronizeEvent

// At the `push`, the stack pointer has changed.
function aclrtDestroyContext
    sub $8, %rsp
    push %rbx
    add $16, %rsp
finish aclrtDestroyContext

// At the `push`, the argument has changed.
function aclrtMemFlush
    and $1, %edi
    push %rbx
    pop %rbx
finish aclrtMemFlush

// A loop comes back to the `push`, as often as the second argument says.
function aclrtMemInvalidate
    endbr64
1:  push %rbx
    pop %rbx
    dec %esi
    jnz 1b
finish aclrtMemInvalidate

// A branch that the kernel does not emulate skips the `push` when the fourth argument is zero.
function aclrtResetEvent
    jrcxz 1f
    push %rbx
    pop %rbx
1:
finish aclrtResetEvent

#else
// Moving gains nothing on arm64.
    .irp name, aclrtHostUnregister, aclrtSynchronizeStream, aclrtSynchronizeEvent, \
        aclrtDestroyContext, aclrtMemFlush, aclrtMemInvalidate, aclrtResetEvent
function \name
    hint #25
    b 1f
1:  and w0, w0, #1
    hint #29
    ret
end \name
    .endr
#endif

    .section .note.GNU-stack, "", %progbits
