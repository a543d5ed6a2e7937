// Numbers each call, and prints what became of it: the truth that a trace is compared with.
#pragma once
#include <err.h>
#include <stdio.h>
#include <unistd.h>

static int last_ticket;

// `scene` names the situation that the call is made in.
static inline int take_ticket(const char *scene) {
    printf("{\"pid\":%d,\"entered\":%d,\"scene\":\"%s\"}\n", getpid(), ++last_ticket, scene);
    return last_ticket;
}

static inline void returned(int ticket, int result) {
    if (result != ticket) errx(1, "call %d returned %d", ticket, result);
    printf("{\"pid\":%d,\"returned\":%d}\n", getpid(), ticket);
}
