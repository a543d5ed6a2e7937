// calls_by_name LIBRARY NAME...: calls each function three times, with a place for its first output
// and zeroes for the rest, and says what it returned.
#include <dlfcn.h>
#include <err.h>

#include "../standins/workload.h"

int main(int argc, char **argv) {
    void *library = dlopen(argv[1], RTLD_NOW);
    if (!library) errx(1, "%s", dlerror());
    gate();
    for (int call = 0; call < 3 * (argc - 2); call++) {
        const char *name = argv[2 + call % (argc - 2)];
        int (*function)(void *, ...) = dlsym(library, name);
        long output[64] = {0};
        int result = function(output, 0L, 0L, 0L, 0L, 0L, 0L, 0L, 0L, 0L, 0L, 0L);
        printf("{\"name\":\"%s\",\"result\":%d}\n", name, result);
    }
    gate();
    // A runtime's exit handlers would make calls of their own.
    _exit(0);
}
