// Exports with no return of their own, as ROCm has them. Each call returns its ticket.
#include <dlfcn.h>
#include <stddef.h>

#include "runtime.h"

typedef int Function(inside_fn inside, int ticket);

__attribute__((noipa)) static int synchronize(inside_fn inside, int ticket) {
    if (inside) inside(ticket);
    return ticket;
}

// The runtime's own use of that function is no call of the API.
__attribute__((noipa)) int found_by_name(inside_fn inside, int ticket) {
    return synchronize(inside, ticket - 1) + 1;
}

static Function *volatile filled_at_first_call, *volatile looked_up_at_first_call;

__attribute__((noipa)) static void fill(void) { filled_at_first_call = synchronize; }

// What the loader will answer cannot be worked out from this file's code.
__attribute__((noipa)) static void look_up(void) {
    looked_up_at_first_call = dlsym(RTLD_DEFAULT, "found_by_name");
}

int aclrtSynchronizeStreamWithTimeout(inside_fn inside, int ticket) {
    if (!filled_at_first_call) fill();
    return filled_at_first_call(inside, ticket);
}

int aclrtSynchronizeEventWithTimeout(inside_fn inside, int ticket) {
    if (!looked_up_at_first_call) look_up();
    return looked_up_at_first_call(inside, ticket);
}

// Where this one jumps to depends on its argument, so its return cannot be found.
__attribute__((noipa)) static int echo(inside_fn inside, int ticket) { return ticket; }
Function *choices[2] = {echo, echo};

int aclmdlRIExecute(inside_fn inside, int ticket) { return choices[ticket & 1](inside, ticket); }
