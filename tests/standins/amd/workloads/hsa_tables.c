// hsa_tables TOOL ROOT_MAJOR EXTENSION_BYTES: loads a tool as a runtime with such tables would, and
// says whether the tool changed them. Every slot holds a function that aborts.
#include <dlfcn.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "../../say.h"
#include "../../workload.h"
#include "../ok.h"

struct table {
    uint32_t major, bytes, step, reserved;
    void *slots[200];
};

int main(int argc, char **argv) {
    struct table tables[] = {{.major = atoi(argv[2]), .bytes = 64},
                             {.major = 2, .bytes = 1016},
                             {.major = 2, .bytes = atoi(argv[3])}},
                 before[3];
    for (int table = 1; table < 3; table++) {
        tables[0].slots[table - 1] = &tables[table];
        for (int slot = 0; slot < 200; slot++) tables[table].slots[slot] = abort;
    }
    memcpy(before, tables, sizeof tables);
    void *tool = dlopen(argv[1], RTLD_NOW);
    OK(!tool);
    bool (*on_load)(void *, uint64_t, uint64_t, void *) = dlsym(tool, "OnLoad");
    void (*on_unload)(void) = dlsym(tool, "OnUnload");
    bool stays = on_load(tables, tables[0].major, 0, NULL);
    bool changed = memcmp(before, tables, sizeof tables);
    EXPECT("tables", "'stays':%d,'changed':%d", stays, changed);
    gate();
    on_unload();
}
