// Leaves calls in every way that C allows, with ordinary calls in between.
#include <setjmp.h>
#include <stdlib.h>
#include <sys/wait.h>

#include "runtime.h"
#include "tickets.h"
#include "workload.h"

enum { JUMPS = 100, DEPTH = 150, KEPT_DEPTH = 16 };

static jmp_buf landing;
static int depth;
static pid_t child;

static __attribute__((noinline)) void call(const char *scene, inside_fn inside) {
    int ticket = take_ticket(scene);
    returned(ticket, aclrtSynchronizeStreamWithTimeout(inside, ticket));
}

static void ordinary_calls(int ticket) {
    for (int i = 0; i < 3; i++) call("ordinary", NULL);
}

static void jump_out(int ticket) { longjmp(landing, 1); }

static void jump_out_of_two(int ticket) { call("abandoned", jump_out); }

static void abandon(inside_fn inside) {
    if (!setjmp(landing)) call(inside ? "abandoned" : "ordinary", inside);
}

static void land_inside(int ticket) { abandon(jump_out_of_two); }

static void recurse(int ticket) {
    if (++depth <= DEPTH) call(depth <= KEPT_DEPTH ? "shallow" : "deep", recurse);
}

static void fork_inside(int ticket) {
    if ((child = fork()) < 0) err(1, "fork");
}

int main(void) {
    int status;
    setvbuf(stdout, NULL, _IOLBF, 0);
    gate();

    // All at one stack depth, which is also how a tail jump looks.
    for (int i = 0; i < JUMPS; i++) abandon(jump_out);
    abandon(NULL);
    ordinary_calls(0);
    call("landed in", land_inside);
    ordinary_calls(0);

    for (int i = 0; i < 20; i++) {
        int ticket = take_ticket("tail jump");
        returned(ticket, aclrtSynchronizeEventWithTimeout(i % 2 ? ordinary_calls : NULL, ticket));
    }
    ordinary_calls(0);

    recurse(0);
    ordinary_calls(0);

    call("forked in", fork_inside);
    if (child == 0) {
        printf("{\"forked\":%d}\n", getpid());
        gate();
    } else if (waitpid(child, &status, 0) != child || status != 0) {
        errx(1, "the child failed");
    }
    ordinary_calls(0);
}
