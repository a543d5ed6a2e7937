// Has no runtime at its first gate. Then two grandchildren, one after the other, load libplugin.so:
// the first after only forking, the second after an exec. Each then works on a new thread.
#include <dlfcn.h>
#include <pthread.h>
#include <sys/wait.h>

#include "check.h"

static void load_and_work(void) {
    pthread_t thread;
    void *plugin = dlopen("libplugin.so", RTLD_NOW);
    EXPECT(1, plugin != NULL);
    printf("{\"pid\":%d}\n", getpid());
    gate();
    CHECK(pthread_create(&thread, NULL, dlsym(plugin, "work"), NULL));
    CHECK(pthread_join(thread, NULL));
}

static void exec_self(void) { CHECK(execl("/proc/self/exe", "family", "load", NULL)); }

static void in_child(void (*body)(void)) {
    int status;
    pid_t child = fork();
    if (child == 0) {
        body();
        exit(0);
    }
    EXPECT(child, waitpid(child, &status, 0));
    CHECK(status);
}

static void have_children(void) {
    in_child(load_and_work);
    in_child(exec_self);
}

int main(int argc, char **argv) {
    if (argc > 1) {
        load_and_work();
        return 0;
    }
    gate();
    in_child(have_children);
}
