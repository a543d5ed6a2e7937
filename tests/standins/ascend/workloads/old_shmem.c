// Calls the same two names in the older ACL SHMEM and in an OpenSHMEM.
#include <dlfcn.h>

#include "check.h"
#include "workload.h"

static void use(void *library, size_t bytes) {
    void *(*allocate)(size_t) = dlsym(library, "shmem_malloc");
    void (*release)(void *) = dlsym(library, "shmem_free");
    release(allocate(bytes));
}

int main(void) {
    void *ascend = dlopen("libold_shmem.so", RTLD_NOW),
         *other = dlopen("libopenshmem.so", RTLD_NOW);
    CHECK(ascend && other);
    gate();
    int (*init)(const int *) = dlsym(ascend, "shmem_init_attr");
    OK(init((int[]){1, 2}));
    use(ascend, 500);
    use(other, 70000);
}
