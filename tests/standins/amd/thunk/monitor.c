// Runs the commands of vendor packets, makes up values, and prints what it handed out.
#include "monitor.h"

#include "../../say.h"
#include "../ok.h"
#include "thunk.h"

// The queue that is measuring on each GPU.
static struct monitor *owners[GPUS];
static void *trace_buffers[GPUS];

static uint64_t noise(const struct monitor *it, uint64_t seed) {
    const hsa_kernel_dispatch_packet_t *kernel = &it->measurement.kernel;
    uint64_t parts[] = {seed, kernel->grid_size_x, kernel->grid_size_y, it->unit}, value = 1;
    for (int index = 0; index < 4; index++) {
        value = (value ^ parts[index]) * 0x9e3779b97f4a7c15;
        value ^= value >> 29;
    }
    return value;
}

static void switch_on(struct monitor *it) {
    struct monitor *other = __atomic_exchange_n(&owners[it->gpu], it, __ATOMIC_SEQ_CST);
    bool is_already_measuring = other != NULL;
    OK(is_already_measuring);
    it->measurement = (struct measurement){0};
    it->was_used = it->is_on = true;
}

static void switch_off(struct monitor *it) {
    OK(!it->is_on);
    it->is_on = false;
    it->has_stopped = true;
    __atomic_store_n(&owners[it->gpu], NULL, __ATOMIC_SEQ_CST);
}

// Each engine gets a 32-byte unit a few times over, or for a kernel with a deep grid, to its brim.
static void write_traces(struct monitor *it) {
    const hsa_kernel_dispatch_packet_t *kernel = &it->measurement.kernel;
    for (it->unit = 0; it->unit < MAX_ENGINES; it->unit++) {
        struct engine *engine = &it->engines[it->unit];
        if (!engine->pages) continue;
        uint64_t *words = (uint64_t *)(engine->page * PAGE);
        bool is_full = kernel->grid_size_z > 1;
        engine->length = is_full ? engine->pages * PAGE / TRACE_UNIT_BYTES : noise(it, 4) % 40;
        engine->status = is_full ? TRACE_IS_FULL : 0;
        for (uint32_t index = 0; index < 4 * engine->length; index++)
            words[index] = noise(it, index % 4);
        HsaPointerInfo buffer;
        OK(hsaKmtQueryPointerInfo(words, &buffer) || buffer.Node != it->gpu + 1u);
        trace_buffers[it->gpu] = buffer.CPUAddress;
        EXPECT(
            "traced",
            "'global_size':[%u,%u,%u],'engine':%u,'header':%u,'unit':[%lu,%lu,%lu,%lu],'units':%u",
            kernel->grid_size_x, kernel->grid_size_y, kernel->grid_size_z, it->unit,
            it->trace_header | it->unit << 26, noise(it, 0), noise(it, 1), noise(it, 2),
            noise(it, 3), engine->length);
    }
}

void copy_if_trace(const uint64_t *arguments) {
    // Those of the aligned copy: source and destination for each of four phases, then the ends.
    uint64_t from = arguments[0], to = arguments[1] % REGISTERED_OFFSET;
    HsaPointerInfo source;
    hsaKmtQueryPointerInfo((void *)from, &source);
    if (source.Node > 0 && source.CPUAddress == trace_buffers[source.Node - 1])
        memcpy((void *)to, (void *)from, arguments[8] - from);
}

// Gives a name to the packet, if this register decides what it is.
static const char *set_register(struct monitor *it, uint32_t number, uint32_t value) {
    struct engine *engine = &it->engines[it->unit % MAX_ENGINES];
    switch (number) {
    case UNIT: it->unit = value >> 16; return NULL;
    case TRACE_ADDRESS_LOW: engine->page = value; return NULL;
    case TRACE_ADDRESS_HIGH: engine->page |= (uint64_t)value << 32; return NULL;
    case TRACE_PAGES: engine->pages = value; return NULL;
    case MARKER ... MARKER + 3: it->marker[number - MARKER] = value; return "marker";
    case TRACE_MODE:
        if (!value) write_traces(it);
        it->trace_header = value;
        (value ? switch_on : switch_off)(it);
        return value ? "start" : "stop";
    case COUNTER_CONTROL:
        if (value == RUN) switch_on(it);
        if (value == STOP) switch_off(it);
        if (value == SAMPLE_AND_RUN) OK(!it->is_on);
        return value == STOP ? "stop" : value == SAMPLE_AND_RUN ? "read" : "start";
    default: return NULL;
    }
}

static uint32_t read_counter(struct monitor *it, union counter_register counter,
                             uint64_t chiplets) {
    bool is_high = counter.is_high;
    counter.is_high = 0;
    // gfx11 has only the low half of an SQ counter.
    uint64_t value = noise(it, chiplets << 32 | counter.number) >> (counter.block == SQ ? 32 : 24);
    if (getenv("STANDIN_COUNTS_NOTHING")) value = 0;
    if (is_high) return value >> 32;
    struct event *event = it->measurement.events, *end = event + it->measurement.event_count;
    while (event < end && (event->block != counter.block || event->id != counter.id)) event++;
    if (event == end) {
        OK(++it->measurement.event_count > 16);
        *event = (struct event){.block = counter.block, .id = counter.id, .min = value};
    }
    event->sum += value;
    event->count++;
    if (value > event->max) event->max = value;
    if (value < event->min) event->min = value;
    return value;
}

static void *known_to_gpu(uint32_t low, uint64_t high) {
    HsaPointerInfo info;
    OK(hsaKmtQueryPointerInfo((void *)(high << 32 | low), &info));
    return (void *)(high << 32 | low);
}

// The runtime's own commands have no name.
static const char *run_commands(struct monitor *it, const struct pm4_packet *packet) {
    const uint32_t *word = known_to_gpu(packet->address_low, packet->address_high);
    const uint32_t *end = word + (packet->words & 0xfffff);
    const char *name = NULL;
    for (uint32_t chiplets = 0; word < end; word += (*word >> 16 & 0x3fff) + 2) {
        int opcode = *word >> 8 & 0xff;
        if (opcode == ONLY_ON_CHIPLET) chiplets = word[1] >> 24;
        if (opcode == SET_REGISTER)
            name = set_register(it, FIRST_REGISTER + word[1], word[2]) ?: name;
        if (opcode != STORE_REGISTER) continue;
        const struct engine *engine = &it->engines[it->unit % MAX_ENGINES];
        *(uint32_t *)((uint64_t)word[5] << 32 | word[4]) =
            word[2] == TRACE_LENGTH ? engine->length
            : word[2] == TRACE_STATUS
                ? engine->status
                : read_counter(it, (union counter_register){word[2]}, chiplets);
    }
    return name ?: "vendor";
}

static void print_measurement(const struct monitor *it) {
    const struct measurement *seen = &it->measurement;
    char packets[100], events[1500] = "", *end = packets;
    for (int index = 0; index < REMEMBERED_PACKETS; index++)
        end += sprintf(end, "%s%s", index ? " " : "", it->packets[index]);
    end = events;
    for (const struct event *event = seen->events; event < seen->events + seen->event_count;
         event++)
        end += sprintf(end, "%s'%s:%u':{'sum':%lu,'max':%lu,'min':%lu,'count':%lu}",
                       end > events ? "," : "", BLOCK_NAMES[event->block], event->id, event->sum,
                       event->max, event->min, event->count);
    uint64_t marked = (uint64_t)it->marker[2] << 32 | it->marker[1];
    bool is_marked = seen->kernel.kernel_object - marked < it->marker[3];
    EXPECT("measured",
           "'global_size':[%u,%u,%u],'kernels':%d,'packets':'%s','code_object':%u,'events':{%s}",
           seen->kernel.grid_size_x, seen->kernel.grid_size_y, seen->kernel.grid_size_z,
           seen->kernels, packets, is_marked ? it->marker[0] : 0, events);
}

void monitor_packet(struct monitor *it, const void *bytes) {
    const struct pm4_packet *packet = bytes;
    int type = packet->header & 0xff;
    bool follows_stop = it->has_stopped;
    it->has_stopped = false;
    const char *name = type == HSA_PACKET_TYPE_KERNEL_DISPATCH ? "kernel" : "barrier";
    if (type == HSA_PACKET_TYPE_VENDOR_SPECIFIC && packet->format == PM4_FORMAT)
        name = run_commands(it, packet);
    // A ! stands for the barrier bit.
    memmove(it->packets, it->packets + 1, sizeof it->packets - sizeof *it->packets);
    snprintf(it->packets[REMEMBERED_PACKETS - 1], sizeof *it->packets, "%s%s", name,
             packet->header >> HSA_PACKET_HEADER_BARRIER & 1 ? "!" : "");
    if (follows_stop) print_measurement(it);
}

void monitor_kernel_end(struct monitor *it, const hsa_kernel_dispatch_packet_t *packet) {
    if (!it->is_on) return;
    it->measurement.kernels++;
    it->measurement.kernel = *packet;
}
