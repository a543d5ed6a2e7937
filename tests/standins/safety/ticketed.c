// ticketed LIBRARY STEP...: a step is `gate`, `warm:NAME` to call NAME once and say nothing of it,
// or a NAME to call with 24 tickets.
#include <dlfcn.h>
#include <string.h>

#include "runtime.h"
#include "tickets.h"
#include "workload.h"

int main(int argc, char **argv) {
    void *library = dlopen(argv[1], RTLD_NOW | RTLD_GLOBAL);
    if (!library) errx(1, "%s", dlerror());
    for (char **step = argv + 2; *step; step++) {
        const char *warm = strchr(*step, ':');
        int (*function)(inside_fn, int) = dlsym(library, warm ? warm + 1 : *step);
        if (!strcmp(*step, "gate")) gate();
        else if (warm) function(NULL, 0);
        else
            for (int i = 0; i < 24; i++) {
                int ticket = take_ticket(*step);
                returned(ticket, function(NULL, ticket));
            }
    }
}
