// sites NAME...: calls these functions of prologues.S with first arguments from 1 to 100.
#include <dlfcn.h>

#include "check.h"

int main(int argc, char **argv) {
    void *library = dlopen("libprologues.so", RTLD_NOW);
    EXPECT(1, library != NULL);
    gate();
    for (int name = 1; name < argc; name++) {
        int (*function)(long, long, long, long) = dlsym(library, argv[name]);
        for (long i = 1; i <= 100; i++) EXPECT(i & 1, function(i, 3, 0, i & 2));
    }
}
