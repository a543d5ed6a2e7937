// Does what its arguments say, in order. More steps are in isolation.c.
//
//   cd FOLDER          gate               wait for the test
//   load FILE          unload             dlopen and dlclose; calls go to the library in use
//   load-memfd FILE    use N              dlopen a copy in memory; use the Nth library loaded
//   call NAME N        block              call N times; wait at a gate inside one call
//   allocate N         free               allocate N blocks; free them all
//   map FILE           open FILE          map a file as code; create a file and keep it open
//   fork               fork-as PID        go on in a child, which may have a chosen PID
//   ranks N                               go on in N new programs, each with its RANK
//   thread             leave              go on in a new thread, while this one sleeps or exits
//   exec               become PROGRAM...  go on in a new image; run something else
//   mask               unnoticed          block all signals; fail if one is pending or unblocked
//   reload FILE                           dlopen and dlclose until the test's next byte comes
//   raise SIGNAL
//
// Steps that call the runtime print {"pid","name","calls"}, and fail unless every call succeeds.
#include "actor.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <linux/sched.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "runtime.h"
#include "workload.h"

enum { MAX_LIBRARIES = 16, BLOCK_BYTES = 4096 };

static char **script;
static void *libraries[MAX_LIBRARIES], *library;
static int loaded;
static void **blocks;
static long block_count;
static pid_t supervised;

char *word(void) {
    MUST(*script);
    return *script++;
}

static void pass_on(int signal) { kill(supervised, signal); }

void supervise(pid_t child) {
    int status, failure = 0;
    supervised = child;
    signal(SIGINT, pass_on);
    while (wait(&status) > 0) {
        if (status) failure = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    }
    exit(failure);
}

// The child holds back until its PID is printed, so that the lines come in one order.
static void announce(pid_t child, int printed[2]) {
    char byte;
    MUST(child >= 0);
    if (child) printf("{\"child\":%d}\n", child);
    close(printed[1]);
    if (child) supervise(child);
    MUST(read(printed[0], &byte, 1) == 0);
    close(printed[0]);
}

void continue_in_child(void) {
    int printed[2];
    MUST(pipe(printed) == 0);
    announce(fork(), printed);
}

static _Noreturn void exec_rest(void) {
    *--script = "actor";
    execv("/proc/thread-self/exe", script);
    err(1, "exec");
}

static void fork_as(pid_t pid) {
    struct clone_args args = {.exit_signal = SIGCHLD, .set_tid = (uintptr_t)&pid, .set_tid_size = 1};
    int printed[2];
    MUST(pipe(printed) == 0);
    announce(syscall(SYS_clone3, &args, sizeof args), printed);
    // The C library does not know of this fork.
    exec_rest();
}

static void start_ranks(int count) {
    pid_t child = 0;
    for (int rank = 0; rank < count; rank++) {
        MUST((child = fork()) >= 0);
        if (child == 0) {
            char text[16];
            snprintf(text, sizeof text, "%d", rank);
            setenv("RANK", text, 1);
            exec_rest();
        }
        printf("{\"child\":%d,\"rank\":%d}\n", child, rank);
    }
    supervise(child);
}

static void load(const char *path) {
    MUST(loaded < MAX_LIBRARIES);
    library = libraries[loaded++] = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!library) errx(1, "%s", dlerror());
}

static void load_memfd(const char *path) {
    int from = open(path, O_RDONLY), to = memfd_create("runtime", 0);
    char name[32];
    MUST(from >= 0 && to >= 0);
    while (sendfile(to, from, NULL, 1 << 20) > 0) {
    }
    snprintf(name, sizeof name, "/proc/self/fd/%d", to);
    load(name);
    close(from);
    close(to);
}

static void *symbol(const char *name) {
    void *address = dlsym(library, name);
    if (!address) errx(1, "%s", dlerror());
    return address;
}

static void answer(const char *name, long calls) {
    printf("{\"pid\":%d,\"name\":\"%s\",\"calls\":%ld}\n", getpid(), name, calls);
}

static void call(const char *name, long count, inside_fn inside) {
    int (*function)(inside_fn, int) = symbol(name);
    for (long i = 0; i < count; i++) MUST(function(inside, 0) == 0);
    answer(name, count);
}

static void gate_inside(int ticket) { gate(); }

static void allocate(long count) {
    __typeof__(aclrtMalloc) *function = symbol("aclrtMalloc");
    MUST(blocks = calloc(block_count = count, sizeof *blocks));
    for (long i = 0; i < count; i++) MUST(function(&blocks[i], BLOCK_BYTES, 0) == 0);
    answer("aclrtMalloc", count);
}

static void free_all(void) {
    __typeof__(aclrtFree) *function = symbol("aclrtFree");
    for (long i = 0; i < block_count; i++) MUST(function(blocks[i]) == 0);
    answer("aclrtFree", block_count);
}

static void map(const char *path) {
    int file = open(path, O_RDONLY);
    MUST(mmap(NULL, 1 << 16, PROT_READ | PROT_EXEC, MAP_PRIVATE, file, 0) != MAP_FAILED);
    close(file);
}

static void block_signals(void) {
    sigset_t all;
    sigfillset(&all);
    MUST(pthread_sigmask(SIG_BLOCK, &all, NULL) == 0);
}

static void check_signals(void) {
    sigset_t pending, blocked;
    MUST(sigpending(&pending) == 0 && pthread_sigmask(SIG_BLOCK, NULL, &blocked) == 0);
    for (int signal = 1; signal < 32; signal++) {
        MUST(!sigismember(&pending, signal));
        MUST(sigismember(&blocked, signal) || signal == SIGKILL || signal == SIGSTOP);
    }
}

static void reload(const char *path) {
    struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
    while (poll(&input, 1, 0) <= 0) MUST(dlclose(dlopen(path, RTLD_NOW)) == 0);
}

static _Noreturn void perform(void);

static void *take_over(void *predecessor) {
    if (predecessor) MUST(pthread_join((pthread_t)predecessor, NULL) == 0);
    printf("{\"thread\":%d}\n", gettid());
    perform();
}

static void hand_over(bool leaving) {
    pthread_t thread;
    MUST(pthread_create(&thread, NULL, take_over, leaving ? (void *)pthread_self() : NULL) == 0);
    if (leaving) pthread_exit(NULL);
    for (;;) pause();
}

static void perform(void) {
    while (*script) {
        const char *step = word();
        if (!strcmp(step, "cd")) MUST(chdir(word()) == 0);
        else if (!strcmp(step, "gate")) gate();
        else if (!strcmp(step, "load")) load(word());
        else if (!strcmp(step, "load-memfd")) load_memfd(word());
        else if (!strcmp(step, "unload")) MUST(dlclose(library) == 0);
        else if (!strcmp(step, "use")) library = libraries[atoi(word())];
        else if (!strcmp(step, "call")) {
            const char *name = word();
            call(name, atol(word()), NULL);
        } else if (!strcmp(step, "block")) call("aclrtSynchronizeStream", 1, gate_inside);
        else if (!strcmp(step, "allocate")) allocate(atol(word()));
        else if (!strcmp(step, "free")) free_all();
        else if (!strcmp(step, "map")) map(word());
        else if (!strcmp(step, "open")) MUST(open(word(), O_RDWR | O_CREAT, 0600) >= 0);
        else if (!strcmp(step, "fork")) continue_in_child();
        else if (!strcmp(step, "fork-as")) fork_as(atoi(word()));
        else if (!strcmp(step, "ranks")) start_ranks(atoi(word()));
        else if (!strcmp(step, "thread")) hand_over(false);
        else if (!strcmp(step, "leave")) hand_over(true);
        else if (!strcmp(step, "exec")) exec_rest();
        else if (!strcmp(step, "mask")) block_signals();
        else if (!strcmp(step, "unnoticed")) check_signals();
        else if (!strcmp(step, "reload")) reload(word());
        else if (!strcmp(step, "raise")) raise(atoi(word()));
        else if (!strcmp(step, "become")) MUST(execv(script[0], script) == 0);
        else if (!isolation_step(step)) errx(2, "unknown step %s", step);
    }
    exit(0);
}

int main(int argc, char **argv) {
    setvbuf(stdout, NULL, _IOLBF, 0);
    script = argv + 1;
    perform();
}
