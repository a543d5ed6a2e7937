// The stand-in driver's own accounts, which the tests compare with the tracer's.
// No workload calls the driver from two threads at once, so nothing is locked.
#pragma once
#include <cuda.h>
#include <stdbool.h>

#pragma GCC visibility push(hidden)

enum { DEVICES = 2 };
enum memory { DEVICE, HOST, MANAGED, RESERVED, MEMORY_KINDS };
enum direction { HOST_TO_HOST, HOST_TO_DEVICE, DEVICE_TO_HOST, DEVICE_TO_DEVICE, BATCH };
enum { DIRECTIONS = BATCH + 1 };

void book_allocation(enum memory kind, int device, size_t bytes);
void book_free(enum memory kind, int device);
void book_bytes_gone(enum memory kind, int device, size_t bytes);
void book_copy(enum direction direction, size_t bytes);
void book_launch(const char *name);

int current_device(void);
bool is_on_device(CUdeviceptr address);
bool is_capturing(CUstream stream);
// Gives the profiler its turn, and returns success.
CUresult observed(void);

#pragma GCC visibility pop
