// Rings doorbells of queues that are laid out as the HSA runtime's, some of them damaged.
#include <sys/mman.h>

#include "../../say.h"
#include "../../workload.h"
#include "../ok.h"
#include "api.h"

enum { SLOTS = 1024, DOORBELL = -1, USER_SIGNAL = 1, INVALID = 1, DISPATCH = 2, BARRIER = 3 };

struct packet {
    uint16_t header, setup, block[3], reserved;
    uint32_t items[3], scratch_bytes, shared_bytes;
    uint64_t kernel_object, rest[3];
};

struct queue {
    uint32_t type, features;
    struct packet *ring;
    struct signal *doorbell;
    uint32_t slots, reserved;
    uint64_t id, unused[2], write_index, more[8], read_index, rest[15];
};

struct signal {
    int64_t kind, value, unused[4];
    struct queue *queue;
    uint64_t reserved;
};

static struct queue *new_queue(uint64_t id, uint64_t first_index) {
    struct queue *queue = malloc(sizeof *queue);
    *queue = (struct queue){
        .slots = SLOTS, .id = id, .write_index = first_index, .read_index = first_index};
    queue->ring =
        mmap(NULL, SLOTS * 64, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (int slot = 0; slot < SLOTS; slot++) queue->ring[slot].header = INVALID;
    queue->doorbell = malloc(sizeof *queue->doorbell);
    *queue->doorbell = (struct signal){.kind = DOORBELL, .queue = queue};
    return queue;
}

static void write_packets(struct queue *queue, uint16_t type, int count) {
    while (count--) {
        uint64_t index = queue->write_index++;
        uint32_t items = 1 + index % 100000;
        queue->ring[index % SLOTS] =
            (struct packet){type, 3, {64, 2, 1}, 0, {items, 6, 1 << 31}, 16, 512, 0x7000, {0}};
        if (type != DISPATCH) continue;
        EXPECT("kernel",
               "'name':'0x7000','queue':%lu,'queue_index':%lu,'global_size':[%u,6,2147483648],"
               "'grid':[%u,3,2147483648],'block':[64,2,1],'scratch_bytes':16,'shared_bytes':512",
               queue->id, index, items, (items + 63) / 64);
    }
}

static void ring(struct queue *queue) {
    hsa_signal_store_screlease(queue->doorbell, queue->write_index - 1);
    queue->read_index = queue->write_index;
}

static void send(struct queue *queue, uint16_t type, int count) {
    write_packets(queue, type, count);
    ring(queue);
}

int main(void) {
    // The first has been in use for long, and is about to wrap.
    struct queue *old = new_queue(7, (1ull << 33) - 3), *unreadable = new_queue(8, 0);
    struct signal ordinary = {.kind = USER_SIGNAL};
    OK(hsa_init());
    gate();
    send(old, DISPATCH, 1);
    write_packets(old, DISPATCH, 3);
    write_packets(old, BARRIER, 1);
    send(old, DISPATCH, 2);
    ring(old);
    send(old, DISPATCH, 300);
    hsa_signal_store_screlease(&ordinary, 5);

    // Five packets that the GPU took before the doorbell rang, as it may when threads share a
    // queue.
    send(old, INVALID, 5);
    send(old, DISPATCH, 1);

    // The packet behind a failed read is one more gap.
    send(unreadable, DISPATCH, 1);
    OK(munmap(unreadable->ring, SLOTS * 64));
    unreadable->write_index++;
    ring(unreadable);
    EXPECT("dispatches", "'queues':2,'decoded':308,'gaps':6,'failed_reads':1");
}
