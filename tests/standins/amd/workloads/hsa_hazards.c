// hsa_hazards SCENE: what a job may do around its measured dispatches.
//   exit    ends with _exit as soon as its kernel has finished
//   fork    has children destroy an executable while the parent's kernels are being measured
//   loader  dispatches while another thread holds the dynamic loader's lock
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/wait.h>

#include "rig.h"

static hsa_executable_t code;
static hsa_queue_t *queue;
static atomic_int is_unloading, has_dispatched;

static void launch(const char *kernel, bool waits) {
    hsa_kernel_dispatch_packet_t packet = dispatch_of(find_kernel(0, code, kernel), 1);
    if (waits) packet.completion_signal = new_signal();
    submit(queue, &packet);
    if (waits) await(packet.completion_signal);
}

static void fork_children(void) {
    hsa_executable_t other = load_file(0, "measured-gfx90a");
    for (int round = 0; round < 30; round++) {
        for (int count = 0; count < 20; count++) launch("first", false);
        usleep(500);
        if (fork() == 0) _exit(hsa_executable_destroy(other));
        int status;
        wait(&status);
        OK(status);
        drain(queue);
    }
}

static void in_destructor(void) {
    for (is_unloading = true; !has_dispatched;) usleep(1000);
}

static void *unload(void *library) { return (void *)(long)dlclose(library); }

static void dispatch_during_unload(const char *path) {
    void *library = dlopen(path, RTLD_NOW);
    *(void (**)(void))dlsym(library, "on_unload") = in_destructor;
    pthread_t thread;
    pthread_create(&thread, NULL, unload, library);
    while (!is_unloading) usleep(1000);
    launch("_Z5scaleIfEvPT_", false);
    has_dispatched = true;
    pthread_join(thread, NULL);
    drain(queue);
}

int main(int argc, char **argv) {
    setlinebuf(stdout);
    setenv("STANDIN_CHIP", "gfx90a", 1);
    start_runtime();
    code = load_file(0, "measured-gfx90a");
    queue = new_queue(0, 1024);
    if (!strcmp(argv[1], "fork")) fork_children();
    if (!strcmp(argv[1], "loader")) dispatch_during_unload(argv[2]);
    if (strcmp(argv[1], "exit")) return 0;
    launch("first", true);
    _exit(0);
}
