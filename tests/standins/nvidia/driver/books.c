#include "books.h"

#include <stdio.h>
#include <string.h>

#include "../standin.h"

static struct {
    size_t allocations, frees, live, peak;
} memory[MEMORY_KINDS][DEVICES];
static struct {
    size_t count, bytes;
} copies[DIRECTIONS];
static struct {
    char *name;
    size_t launches;
} kernels[64];

void (*standin_during_call)(void);

CUresult observed(void) {
    if (standin_during_call) standin_during_call();
    return CUDA_SUCCESS;
}

void book_allocation(enum memory kind, int device, size_t bytes) {
    typeof(**memory) *account = &memory[kind][device];
    account->allocations++;
    account->live += bytes;
    if (account->live > account->peak) account->peak = account->live;
}

void book_free(enum memory kind, int device) { memory[kind][device].frees++; }

void book_bytes_gone(enum memory kind, int device, size_t bytes) {
    memory[kind][device].live -= bytes;
}

void book_copy(enum direction direction, size_t bytes) {
    copies[direction].count++;
    copies[direction].bytes += bytes;
}

void book_launch(const char *name) {
    typeof(*kernels) *kernel = kernels;
    while (kernel->name && strcmp(kernel->name, name) != 0) kernel++;
    if (!kernel->name) kernel->name = strdup(name);
    kernel->launches++;
}

void standin_print_books(void) {
    static const char *kinds[] = {"device", "host", "managed", "reserved"};
    static const char *directions[] = {"host_to_host", "host_to_device", "device_to_host",
                                       "device_to_device", "unknown"};
    const char *comma = "";
    printf("{\"type\":\"books\",\"memory\":[");
    for (int kind = 0; kind < MEMORY_KINDS; kind++) {
        for (int device = 0; device < DEVICES; device++) {
            typeof(**memory) *account = &memory[kind][device];
            if (!account->allocations) continue;
            printf("%s{\"kind\":\"%s\",", comma, kinds[kind]);
            if (kind == DEVICE) printf("\"device\":%d,", device);
            printf("\"allocations\":%zu,\"frees\":%zu,\"live_bytes\":%zu,\"peak_bytes\":%zu}",
                   account->allocations, account->frees, account->live, account->peak);
            comma = ",";
        }
    }
    comma = "";
    printf("],\"copies\":[");
    for (int direction = 0; direction < DIRECTIONS; direction++) {
        if (!copies[direction].count) continue;
        printf("%s{\"direction\":\"%s\",\"count\":%zu,\"bytes\":%zu}", comma, directions[direction],
               copies[direction].count, copies[direction].bytes);
        comma = ",";
    }
    printf("],\"kernels\":[");
    for (int index = 0; kernels[index].name; index++) {
        printf("%s{\"name\":\"%s\",\"launches\":%zu}", index ? "," : "", kernels[index].name,
               kernels[index].launches);
    }
    puts("]}");
    fflush(stdout);
}
