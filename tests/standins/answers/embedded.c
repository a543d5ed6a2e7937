// `embedded LIBPYTHON ARGUMENT...` is Python with its interpreter in a library that it loads late.
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char **argv) {
    void *library = dlopen(argv[1], RTLD_NOW | RTLD_GLOBAL);
    int (*python)(int, char **) = library ? dlsym(library, "Py_BytesMain") : NULL;
    if (python) return python(argc - 1, argv + 1);
    fprintf(stderr, "%s\n", dlerror());
    return 1;
}
