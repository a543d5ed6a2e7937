// Unwinds and switches stacks inside calls. A uretprobe would abort it or skip its destructors.
//
// `unwinder report` only throws through aclrtProcessReport; `unwinder all` spares no call.
#include <execinfo.h>
#include <pthread.h>
#include <semaphore.h>
#include <ucontext.h>

#include <cstring>
#include <thread>

#include "runtime.h"
#include "tickets.h"
#include "workload.h"

namespace {

constexpr int THROWS = 40;
int caught, destroyed, frames;
sem_t blocked;
ucontext_t scheduler, coroutines[2], *running;

struct Guard {
    ~Guard() { destroyed++; }
};

void call(const char *scene, inside_fn inside) {
    Guard guard;
    int ticket = take_ticket(scene);
    returned(ticket, aclrtSynchronizeStreamWithTimeout(inside, ticket));
}

void process_report(const char *scene, inside_fn inside) {
    Guard guard;
    aclrtLaunchCallback(inside, nullptr, 0, nullptr);
    int ticket = take_ticket(scene);
    returned(ticket, aclrtProcessReport(ticket));
}

void throw_through(void (*api)(const char *, inside_fn)) {
    for (int i = 0; i < THROWS; i++) {
        try {
            api("abandoned", [](int ticket) { throw ticket; });
        } catch (int ticket) {
            caught += ticket == last_ticket;
        }
    }
    api("ordinary", nullptr);
    call("ordinary", nullptr);
}

void *wait_for_cancellation(void *) {
    call("abandoned", [](int) {
        sem_post(&blocked);
        for (;;) pause();
    });
    return nullptr;
}

void *exit_inside(void *) {
    call("abandoned", [](int) { pthread_exit(nullptr); });
    return nullptr;
}

void end_threads_inside() {
    pthread_t thread;
    sem_init(&blocked, 0, 0);
    pthread_create(&thread, nullptr, wait_for_cancellation, nullptr);
    while (sem_wait(&blocked) != 0) {
    }
    pthread_cancel(thread);
    pthread_join(thread, nullptr);
    pthread_create(&thread, nullptr, exit_inside, nullptr);
    pthread_join(thread, nullptr);
}

void resume(ucontext_t *coroutine) { swapcontext(&scheduler, running = coroutine); }

void yield_inside() {
    call("switched", [](int) { swapcontext(running, &scheduler); });
}

// Two calls are open at once on different stacks. The older ends first, the other on a new thread.
void switch_stacks() {
    alignas(16) static char stacks[2][1 << 18];
    for (int i = 0; i < 2; i++) {
        getcontext(&coroutines[i]);
        coroutines[i].uc_stack.ss_sp = stacks[i];
        coroutines[i].uc_stack.ss_size = sizeof stacks[i];
        coroutines[i].uc_link = &scheduler;
        makecontext(&coroutines[i], yield_inside, 0);
        resume(&coroutines[i]);
    }
    call("ordinary", nullptr);
    resume(&coroutines[0]);
    std::thread(resume, &coroutines[1]).join();
    call("ordinary", nullptr);
}

void count_frames(int) {
    void *addresses[64];
    frames = backtrace(addresses, 64);
}

}  // namespace

int main(int argc, char **argv) {
    gate();
    throw_through(process_report);
    if (argc > 1 && !strcmp(argv[1], "all")) {
        throw_through(call);
        end_threads_inside();
        switch_stacks();
        call("ordinary", count_frames);
    }
    printf("{\"caught\":%d,\"destroyed\":%d,\"frames\":%d}\n", caught, destroyed, frames);
}
