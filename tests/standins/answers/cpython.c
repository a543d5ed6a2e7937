// Looks to a tracer like CPython 3.12 with two threads, and prints what answers_frames.py would.
#include "cpython.h"

#include <pthread.h>
#include <string.h>

#include "acl/workloads/check.h"

#define SCRIPT "/srv/job/train.py"
#define FRAMEWORK "/srv/env/lib/python3.12/site-packages/torch/_tensor.py"

static Interpreter interpreter;
Runtime _PyRuntime = {.main_interpreter = &interpreter};
const unsigned long Py_Version = 0x030c04f0;

static Code *log_metrics, *item, *module, *prefetch, *trampoline;
static _Thread_local Frame *innermost;
static void *device;

static Text *text(const char *characters) {
    Text *text = calloc(1, sizeof *text);
    text->length = strlen(characters);
    text->state = COMPACT_ASCII;
    strcpy(text->characters, characters);
    return text;
}

// Instruction N of every function is on the Nth line after its first.
static Code *function(const char *file, int first_line, const char *name) {
    enum { SAME_LINE = 0x80 | 10 << 3, NEXT_LINE = 0x80 | 11 << 3 };
    const uint8_t entries[] = {SAME_LINE, 0, 0, NEXT_LINE, 0, 0, NEXT_LINE, 0, 0};
    Code *code = calloc(1, sizeof *code);
    code->file = text(file);
    code->name = text(name);
    code->first_line = first_line;
    code->line_table = calloc(1, sizeof(Bytes));
    code->line_table->length = sizeof entries;
    memcpy(code->line_table->data, entries, sizeof entries);
    return code;
}

static void enter(Code *code, int instruction) {
    Frame *frame = calloc(1, sizeof *frame);
    frame->code = code;
    frame->previous = innermost;
    frame->instruction = &code->instructions[instruction];
    frame->owner = code == trampoline ? OWNED_BY_C_STACK : 0;
    innermost = frame;
}

static void leave(void) { innermost = innermost->previous; }

static void start_thread(void) {
    Thread *thread = calloc(1, sizeof *thread);
    thread->next = interpreter.threads;
    thread->innermost = &innermost;
    thread->id = pthread_self();
    thread->native_id = gettid();
    interpreter.threads = thread;
    enter(trampoline, 0);
}

static size_t noted(const char *kind, size_t bytes) {
    static int calls;
    printf("%s{\"kind\":\"%s\",\"bytes\":%zu,\"tid\":%d,\"stack\":[", calls++ ? "," : "", kind,
           bytes, gettid());
    for (Frame *frame = innermost; frame; frame = frame->previous) {
        Code *code = frame->code;
        if (code == trampoline) continue;
        printf("%s[\"%s\",%td,\"%s\"]", frame == innermost ? "" : ",", code->file->characters,
               code->first_line + (frame->instruction - code->instructions), code->name->characters);
    }
    fputs("]}", stdout);
    return bytes;
}

static void call_item(void) {
    char host[4];
    enter(trampoline, 0);
    enter(item, 1);
    CHECK(aclrtSynchronizeStream((void *)noted("sync", 0)));
    CHECK(aclrtMemcpy(host, 4, device, noted("copy", 4), ACL_MEMCPY_DEVICE_TO_HOST));
    leave();
    leave();
}

static void *loader(void *unused) {
    start_thread();
    enter(prefetch, 1);
    for (int batch = 0; batch < 3; batch++) call_item();
    return NULL;
}

int main(void) {
    trampoline = function("<shim>", 1, "<interpreter trampoline>");
    item = function(FRAMEWORK, 1000, "item");
    module = function(SCRIPT, 30, "<module>");
    log_metrics = function(SCRIPT, 8, "log_metrics");
    prefetch = function(SCRIPT, 20, "prefetch");
    start_thread();
    gate();

    fputs("{\"script\":\"" SCRIPT "\",\"calls\":[", stdout);
    enter(module, 1);
    CHECK(aclrtMalloc(&device, noted("allocate", MIB), 0));
    // Each thread must get its own frames, though the other's are in the list too.
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, loader, NULL) || pthread_join(thread, NULL));
    enter(log_metrics, 2);
    for (int step = 0; step < 10; step++) call_item();
    puts("]}");
}
