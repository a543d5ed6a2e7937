// Unwinds and switches stacks inside calls. A replaced return address would abort it, skip its
// destructors or cut its backtrace short.
#include <execinfo.h>
#include <pthread.h>
#include <semaphore.h>
#include <ucontext.h>

#include <csetjmp>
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

void jump_out() {
    static jmp_buf landing;
    static int ticket = take_ticket("abandoned");
    if (!setjmp(landing)) aclrtSynchronizeStreamWithTimeout([](int) { longjmp(landing, 1); }, ticket);
    call("ordinary", nullptr);
}

void count_frames(int) {
    void *addresses[64];
    frames = backtrace(addresses, 64);
}

}  // namespace

int main() {
    gate();
    throw_through(process_report);
    throw_through(call);
    end_threads_inside();
    switch_stacks();
    jump_out();
    call("ordinary", count_frames);
    printf("{\"caught\":%d,\"destroyed\":%d,\"frames\":%d}\n", caught, destroyed, frames);
}
