// What every workload shares with the tests.
#pragma once
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

// Says "ready", and waits for one byte on stdin or for its end.
static inline void gate(void) {
    char byte;
    fputs("ready\n", stdout);
    fflush(stdout);
    while (read(STDIN_FILENO, &byte, 1) < 0 && errno == EINTR) {
    }
}
