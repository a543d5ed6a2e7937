#pragma once
#include <err.h>
#include <stdbool.h>
#include <sys/types.h>

#define MUST(condition) \
    do { \
        if (!(condition)) err(1, "%s", #condition); \
    } while (0)

// The next word of the script.
char *word(void);
// Waits for all children, passing SIGINT on to `child`, and exits with the status of one that failed.
_Noreturn void supervise(pid_t child);
// Forks. The parent prints {"child":PID} and supervises; the child returns.
void continue_in_child(void);
// Performs the step if it is one of isolation.c.
bool isolation_step(const char *step);
