// The newer functions, which only dlsym finds. The library of older releases is built without them.
#include <stdlib.h>

#include "library.h"

enum { FOR_GPU = 1, FOR_HOST = 2 };

typedef hsa_status_t (*allocate_t)(void **address, uint64_t bytes, uint32_t flags, void *data);
typedef void (*free_t)(void *address, void *data);
typedef hsa_status_t (*copy_t)(void *to, const void *from, size_t bytes, void *data);

struct profile {
    hsa_agent_t agent;
    const hsa_ven_amd_aqlprofile_parameter_t *parameters;
    uint32_t parameter_count;
};

struct code_object {
    uint64_t id, bias, bytes;
    hsa_agent_t agent;
    uint32_t flags;
};

struct handle {
    free_t free;
    copy_t copy;
    void *data;
    struct shared {
        struct {
            uint32_t length, status;
        } results[MAX_ENGINES];
        uint32_t words[1024];
    } *shared;
    char *buffer;
    uint32_t engines, bytes_each, header;
    bool has_header;
};

static struct handle *new_handle(allocate_t allocate, free_t release, void *data) {
    struct handle *it = malloc(sizeof *it);
    *it = (struct handle){.free = release, .data = data};
    if (allocate((void **)&it->shared, sizeof *it->shared, FOR_GPU | FOR_HOST, data)) abort();
    return it;
}

#define FOR_EACH_ENGINE(it)                                        \
    for (uint64_t engine = 0, offset = 0; engine < MAX_ENGINES;    \
         offset += (it->engines >> engine++ & 1) * it->bytes_each) \
        if (it->engines >> engine & 1)

hsa_status_t aqlprofile_att_create_packets(struct handle **handle, struct pm4_packet packets[2],
                                           struct profile profile, allocate_t allocate,
                                           free_t release, copy_t copy, void *data) {
    const struct chip *chip = chip_of(profile.agent);
    if (!chip) return HSA_STATUS_ERROR;
    enum { UNIT_AT = 0, ENGINES_AT = 5, SIMDS_AT = 8, BYTES_AT = 10, PARAMETERS };
    uint32_t values[PARAMETERS] = {
        [ENGINES_AT] = 0x11111111, [SIMDS_AT] = 0xF, [BYTES_AT] = 3 << 26};
    for (uint32_t index = 0; index < profile.parameter_count; index++) {
        if ((int)profile.parameters[index].parameter_name >= PARAMETERS)
            return HSA_STATUS_ERROR_INVALID_ARGUMENT;
        values[profile.parameters[index].parameter_name] = profile.parameters[index].value;
    }
    struct handle *it = *handle = new_handle(allocate, release, data);
    if (allocate((void **)&it->buffer, values[BYTES_AT], FOR_GPU, data)) abort();
    it->copy = copy;
    it->engines = values[ENGINES_AT] & ((1ull << chip->engines) - 1);
    int chosen = __builtin_popcount(it->engines);
    it->bytes_each = (values[BYTES_AT] - (64 - chosen) * PAGE) / chosen & -PAGE;
    it->header = 0x8011 | values[SIMDS_AT] << 16 | values[UNIT_AT] << 20;
    it->has_header = !strncmp(chip->name, "gfx9", 4);

    uint32_t words[1024];
    struct writer writer = {words, 0};
    FOR_EACH_ENGINE (it) {
        uint64_t page = (uint64_t)(it->buffer + offset) / PAGE;
        set_register(&writer, UNIT, engine << 16);
        set_register(&writer, TRACE_ADDRESS_LOW, page);
        set_register(&writer, TRACE_ADDRESS_HIGH, page >> 32);
        set_register(&writer, TRACE_PAGES, it->bytes_each / PAGE);
    }
    set_register(&writer, TRACE_MODE, it->header);
    uint32_t stop_at = writer.length;
    set_register(&writer, TRACE_MODE, 0);
    FOR_EACH_ENGINE (it) {
        set_register(&writer, UNIT, engine << 16);
        store_register(&writer, TRACE_LENGTH, (uint64_t)&it->shared->results[engine].length);
        store_register(&writer, TRACE_STATUS, (uint64_t)&it->shared->results[engine].status);
    }
    point_at(&packets[0], it->shared->words, stop_at);
    point_at(&packets[1], it->shared->words + stop_at, writer.length - stop_at);
    return copy(it->shared->words, words, 4 * writer.length, data);
}

hsa_status_t aqlprofile_att_codeobj_marker(struct pm4_packet *packet, struct handle **handle,
                                           struct code_object code, allocate_t allocate,
                                           free_t release, void *data) {
    *handle = new_handle(allocate, release, data);
    struct writer writer = {(*handle)->shared->words, 0};
    uint32_t fields[] = {code.id, code.bias, code.bias >> 32, code.bytes};
    for (int index = 0; index < 4; index++) set_register(&writer, MARKER + index, fields[index]);
    point_at(packet, writer.words, writer.length);
    return HSA_STATUS_SUCCESS;
}

// A full buffer is an error, but its data is still delivered.
hsa_status_t aqlprofile_att_iterate_data(
    struct handle *it, hsa_status_t (*callback)(uint32_t, void *, uint64_t, void *), void *data) {
    hsa_status_t status = HSA_STATUS_SUCCESS;
    FOR_EACH_ENGINE (it) {
        if (it->shared->results[engine].status & TRACE_IS_FULL)
            status = HSA_STATUS_ERROR_OUT_OF_RESOURCES;
        size_t bytes = it->shared->results[engine].length * TRACE_UNIT_BYTES;
        uint64_t *host = calloc(1, 8 + bytes);
        if (it->has_header) *host = it->header | engine << 26;
        if (it->copy(host + it->has_header, it->buffer + offset, bytes, it->data)) abort();
        callback(engine, host, 8 * it->has_header + bytes, data);
        free(host);
    }
    return status;
}

void aqlprofile_att_delete_packets(struct handle *it) {
    if (it->buffer) it->free(it->buffer, it->data);
    it->free(it->shared, it->data);
    free(it);
}
