#include "device.h"

#include <alloca.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "acl/acl.h"
#include "workload.h"

static _Atomic unsigned *arrivals;
static unsigned ranks, reduces, announced_reduce;
static int way_to_wait;

// libhccl calls this for each all-reduce.
void report_all_reduce(uint64_t count, int type) {
    reduces++;
    ++*arrivals;
    syscall(SYS_futex, arrivals, FUTEX_WAKE, ranks, NULL, NULL, 0);
}

static void wait_for_ranks(void *unused) {
    // A frame of variable size can be unwound only with the frame pointer.
    volatile char *scratch = alloca(ranks);
    scratch[0] = 0;
    if (reduces == announced_reduce && write(STDOUT_FILENO, "ready\n", 6) != 6) abort();
    for (unsigned seen; (seen = *arrivals) < reduces * ranks;) {
        if (way_to_wait == WAIT_BLOCKED) syscall(SYS_futex, arrivals, FUTEX_WAIT, seen, NULL, NULL, 0);
        if (way_to_wait == WAIT_POLLING) usleep(20000);
    }
}

void device_open(int way, unsigned announced) {
    int board = open(getenv("BOARD"), O_RDWR | O_CREAT, 0600);
    if (ftruncate(board, sizeof *arrivals)) abort();
    arrivals = mmap(NULL, sizeof *arrivals, PROT_READ | PROT_WRITE, MAP_SHARED, board, 0);
    ranks = atoi(getenv("WORLD_SIZE"));
    way_to_wait = way;
    announced_reduce = announced;
    standinSetSyncHook(wait_for_ranks, NULL);
}

void device_gate(void) { gate(); }
