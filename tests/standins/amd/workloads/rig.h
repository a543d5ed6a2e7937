// What the HSA workloads share: agents, pools, code objects and packets.
#pragma once
#include <fcntl.h>
#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>
#include <string.h>
#include <sys/stat.h>

#include "../../say.h"
#include "../../workload.h"
#include "../ok.h"
#include "../standin.h"

// Each agent with its first global pool.
struct node {
    hsa_agent_t agent;
    hsa_amd_memory_pool_t pool;
};
static struct node nodes[3], *const cpu = &nodes[0], *const gpus = &nodes[1];

static inline hsa_status_t found_pool(hsa_amd_memory_pool_t pool, void *node) {
    hsa_amd_segment_t segment;
    OK(hsa_amd_memory_pool_get_info(pool, HSA_AMD_MEMORY_POOL_INFO_SEGMENT, &segment));
    if (segment != HSA_AMD_SEGMENT_GLOBAL) return HSA_STATUS_SUCCESS;
    ((struct node *)node)->pool = pool;
    return HSA_STATUS_INFO_BREAK;
}

static inline hsa_status_t found_agent(hsa_agent_t agent, void *unused) {
    uint32_t node;
    OK(hsa_agent_get_info(agent, HSA_AGENT_INFO_NODE, &node));
    nodes[node].agent = agent;
    hsa_amd_agent_iterate_memory_pools(agent, found_pool, &nodes[node]);
    return HSA_STATUS_SUCCESS;
}

static inline void start_runtime(void) {
    OK(hsa_init());
    OK(hsa_iterate_agents(found_agent, NULL));
}

static inline hsa_queue_t *new_queue(int gpu, uint32_t slots) {
    hsa_queue_t *queue;
    OK(hsa_queue_create(gpus[gpu].agent, slots, HSA_QUEUE_TYPE_MULTI, NULL, NULL, 0, 0, &queue));
    return queue;
}

static inline hsa_signal_t new_signal(void) {
    hsa_signal_t signal;
    OK(hsa_signal_create(1, 0, NULL, &signal));
    return signal;
}

// The signal must fall from 1 to 0, and no further.
static inline void await(hsa_signal_t signal) {
    hsa_signal_value_t value;
    do
        value = hsa_signal_wait_scacquire(signal, HSA_SIGNAL_CONDITION_LT, 1, UINT64_MAX,
                                          HSA_WAIT_STATE_BLOCKED);
    while (value > 0);
    OK(value);
}

// Code objects lie in code/ beside the program.
static inline int open_code(const char *name) {
    char path[4096] = "";
    OK(readlink("/proc/self/exe", path, sizeof path - 100) < 0);
    sprintf(strrchr(path, '/'), "/code/%s.co", name);
    int file = open(path, O_RDONLY);
    OK(file < 0);
    return file;
}

static inline char *read_code(const char *name, size_t *bytes) {
    int file = open_code(name);
    struct stat about;
    OK(fstat(file, &about));
    char *image = malloc(*bytes = about.st_size);
    OK(read(file, image, *bytes) != about.st_size);
    close(file);
    return image;
}

static inline hsa_executable_t load(int gpu, hsa_code_object_reader_t reader) {
    hsa_executable_t executable;
    OK(hsa_executable_create_alt(HSA_PROFILE_BASE, HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT, NULL,
                                 &executable));
    OK(hsa_executable_load_agent_code_object(executable, gpus[gpu].agent, reader, NULL, NULL));
    OK(hsa_executable_freeze(executable, NULL));
    return executable;
}

static inline hsa_executable_t load_file(int gpu, const char *name) {
    hsa_code_object_reader_t reader;
    OK(hsa_code_object_reader_create_from_file(open_code(name), &reader));
    return load(gpu, reader);
}

static inline hsa_executable_t load_image(int gpu, const char *image, size_t bytes) {
    hsa_code_object_reader_t reader;
    OK(hsa_code_object_reader_create_from_memory(image, bytes, &reader));
    return load(gpu, reader);
}

// The kernel's object, or 0 if the executable has no such kernel.
static inline uint64_t find_kernel(int gpu, hsa_executable_t executable, const char *name) {
    char descriptor[100];
    hsa_executable_symbol_t symbol;
    uint64_t object;
    snprintf(descriptor, sizeof descriptor, "%s.kd", name);
    if (hsa_executable_get_symbol_by_name(executable, descriptor, &gpus[gpu].agent, &symbol))
        return 0;
    OK(hsa_executable_symbol_get_info(symbol, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT, &object));
    return object;
}

static inline hsa_kernel_dispatch_packet_t dispatch_of(uint64_t object, uint32_t items) {
    return (hsa_kernel_dispatch_packet_t){
        .header = HSA_PACKET_TYPE_KERNEL_DISPATCH,
        .setup = 3,
        .workgroup_size_x = 64,
        .workgroup_size_y = 1,
        .workgroup_size_z = 1,
        .grid_size_x = items,
        .grid_size_y = 1,
        .grid_size_z = 1,
        .kernel_object = object,
    };
}

static inline hsa_barrier_and_packet_t barrier_of(hsa_signal_t completion) {
    return (hsa_barrier_and_packet_t){
        .header = HSA_PACKET_TYPE_BARRIER_AND | 1 << HSA_PACKET_HEADER_BARRIER,
        .completion_signal = completion,
    };
}

// Writes a packet of any type without ringing the doorbell, and gives its index.
static inline uint64_t enqueue(hsa_queue_t *queue, const void *packet) {
    uint64_t index = hsa_queue_add_write_index_relaxed(queue, 1);
    while (index - hsa_queue_load_read_index_scacquire(queue) >= queue->size) usleep(200);
    uint32_t *slot = (uint32_t *)queue->base_address + 16 * (index % queue->size), first_word;
    memcpy(slot + 1, (const char *)packet + 4, 60);
    memcpy(&first_word, packet, 4);
    __atomic_store_n(slot, first_word, __ATOMIC_RELEASE);
    return index;
}

static inline uint64_t submit(hsa_queue_t *queue, const void *packet) {
    uint64_t index = enqueue(queue, packet);
    hsa_signal_store_screlease(queue->doorbell_signal, index);
    return index;
}

static inline void drain(hsa_queue_t *queue) {
    hsa_barrier_and_packet_t barrier = barrier_of(new_signal());
    submit(queue, &barrier);
    await(barrier.completion_signal);
    OK(hsa_signal_destroy(barrier.completion_signal));
}

static inline void expect_dispatch(const char *name, int gpu, const hsa_queue_t *queue,
                                   uint64_t index, const hsa_kernel_dispatch_packet_t *packet) {
    EXPECT(
        "kernel",
        "'name':'%s','tid':%d,'device':%d,'queue':%lu,'queue_index':%lu,'global_size':[%u,%u,%u],"
        "'block':[%u,%u,%u],'shared_bytes':%u,'scratch_bytes':%u",
        name, gettid(), gpu, queue->id, index, packet->grid_size_x, packet->grid_size_y,
        packet->grid_size_z, packet->workgroup_size_x, packet->workgroup_size_y,
        packet->workgroup_size_z, packet->group_segment_size, packet->private_segment_size);
}
