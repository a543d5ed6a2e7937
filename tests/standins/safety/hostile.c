// Passes the strings and pointers that a careless reader would choke on.
#include <err.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "runtime.h"
#include "workload.h"

enum { HUGE_BYTES = 8 << 20 };

static int launches, wild_calls;

static void must_succeed(int result) {
    if (result != 0) errx(1, "a call returned %d", result);
}

static void launch(const char *name) {
    void *function;
    must_succeed(aclrtBinaryGetFunction((void *)(0x1000L * ++launches), name, &function));
    must_succeed(aclrtLaunchKernel(function, 1, NULL, 0, NULL));
}

// Strings in the binary may not be paged in, and a probe cannot wait for that.
static void launch_copy(const char *name) { launch(strdup(name)); }

static char *repeated(char letter, size_t length) {
    char *text = calloc(length + 1, 1);
    return memset(text, letter, length);
}

// Four letters with no terminator, and nothing readable after them.
static char *at_the_edge(void) {
    long page = sysconf(_SC_PAGESIZE);
    char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED || mprotect(pages + page, page, PROT_NONE)) err(1, "mmap");
    return memset(pages + page - 4, 'e', 4);
}

static void pass_wild(void *wild) {
    launch(wild);
    must_succeed(aclrtBinaryGetFunction(NULL, wild, wild));
    must_succeed(aclrtMallocPhysical(wild, UINT64_MAX, wild, 0));
    must_succeed(aclrtMemcpyBatchV2(wild, wild, wild, wild, UINT64_MAX, wild, wild, UINT64_MAX));
    wild_calls++;
}

static void answer(const char *name, int calls) {
    printf("{\"name\":\"%s\",\"calls\":%d}\n", name, calls);
}

int main(void) {
    prctl(PR_SET_NAME, "\033[2Jname) R \n(");
    gate();
    launch_copy("escape\033]0;title\a\r\b\177\xc2\x9b" "31m");
    launch_copy("bytes\xff\xfe\xc0\x80");
    launch(repeated('h', HUGE_BYTES));
    // A mangled name that nests deeply enough to overflow a recursive demangler's stack.
    launch(memcpy(repeated('P', 4000), "_Z1f", 4));
    pass_wild(NULL);
    pass_wild((void *)1);
    pass_wild((void *)0xdead00000000beef);
    pass_wild((void *)0xffffffff81000000);
    pass_wild(at_the_edge());
    launch_copy("ordinary");

    answer("aclrtBinaryGetFunction", launches + wild_calls);
    answer("aclrtLaunchKernel", launches);
    answer("aclrtMallocPhysical", wild_calls);
    answer("aclrtMemcpyBatchV2", wild_calls);
}
