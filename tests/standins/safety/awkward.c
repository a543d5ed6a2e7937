// Functions whose first instructions are hard or impossible to probe. All return zero.

#define FUNCTION(name, body)                                                                  \
    __asm__(".text\n.balign 16\n.globl " #name "\n.type " #name ", %function\n" #name ":\n"   \
            body "\n.size " #name ", . - " #name "\n")

#if defined(__x86_64__)
#define TRAP "int3\n"
#define ATOMIC "lock orl $0, (%rsp)\n"
#define GUARDED "endbr64\n push %rbx\n xor %eax, %eax\n pop %rbx\n ret"
#define RETURN_ZERO "xor %eax, %eax\n ret"
#define JUMP "jmp "
#else
#define TRAP "brk #1\n"
#define ATOMIC "ldxr x9, [sp]\n clrex\n"
// The hints are paciasp and autiasp: a changed return address would break the signature.
#define GUARDED "hint #25\n stp x29, x30, [sp, #-16]!\n mov w0, #0\n" \
                "ldp x29, x30, [sp], #16\n hint #29\n ret"
#define RETURN_ZERO "mov w0, #0\n ret"
#define JUMP "b "
#endif

FUNCTION(aclrtSynchronizeStream, RETURN_ZERO);
// Never called. No kernel puts a probe on a trap.
FUNCTION(aclrtResetDevice, TRAP RETURN_ZERO);
FUNCTION(aclrtSynchronizeDevice, ATOMIC RETURN_ZERO);
FUNCTION(aclrtSynchronizeEvent, GUARDED);
FUNCTION(aclrtSynchronizeDeviceWithTimeout, JUMP ".Lelsewhere");
__asm__(".balign 16\n.Lelsewhere:\n" RETURN_ZERO);
