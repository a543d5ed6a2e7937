// Stops a workload or the packet processor at the first thing that is wrong.
#pragma once
#include <stdio.h>
#include <stdlib.h>

#define OK(call)                                                                     \
    do {                                                                             \
        int status = (call);                                                         \
        if (!status) break;                                                          \
        fprintf(stderr, "%s:%d: %s gave 0x%x\n", __FILE__, __LINE__, #call, status); \
        abort();                                                                     \
    } while (0)
