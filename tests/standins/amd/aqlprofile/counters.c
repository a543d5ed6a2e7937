// The functions of the runtime's extension table.
#include "library.h"

typedef hsa_ven_amd_aqlprofile_profile_t profile_t;
typedef hsa_ven_amd_aqlprofile_event_t event_t;

static const struct chip CHIPS[] = {
    {"gfx90a", 1, 8, {[GRBM] = {1, 2, 1}, [SQ] = {1, 8, 8}, [TA] = {16, 2, 8}, [TCC] = {32, 4, 1}}},
    {"gfx942",
     8,
     32,
     {[GRBM] = {1, 2, 1}, [SQ] = {1, 8, 4}, [TA] = {16, 2, 4}, [TCC] = {16, 4, 1}}},
    {"gfx1100",
     1,
     6,
     {[GRBM] = {1, 2, 1}, [SQ] = {1, 8, 48}, [TA] = {16, 2, 6}, [GL2C] = {32, 4, 1}}},
};

// The command buffer starts with the words of start and stop. Those of read follow.
enum { START_AT = 0, STOP_AT = 6, READ_AT = 9 };

static __thread const char *last_error = "";

hsa_status_t fail(const char *reason) {
    last_error = reason;
    return HSA_STATUS_ERROR;
}

const struct chip *chip_of(hsa_agent_t agent) {
    char name[64];
    hsa_agent_get_info(agent, HSA_AGENT_INFO_NAME, name);
    for (size_t index = 0; index < sizeof CHIPS / sizeof *CHIPS; index++)
        if (!strcmp(CHIPS[index].name, name)) return &CHIPS[index];
    fail("GPU id error");
    return NULL;
}

uint32_t hsa_ven_amd_aqlprofile_version_major(void) { return 2; }

hsa_status_t hsa_ven_amd_aqlprofile_error_string(const char **text) {
    *text = last_error;
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_ven_amd_aqlprofile_get_info(const profile_t *profile,
                                             hsa_ven_amd_aqlprofile_info_type_t attribute,
                                             void *value) {
    const struct chip *chip = chip_of(profile->agent);
    if (!chip) return HSA_STATUS_ERROR;
    // These two are constants, and too small for a large set.
    if (attribute <= HSA_VEN_AMD_AQLPROFILE_INFO_PMC_DATA_SIZE) {
        *(uint32_t *)value = attribute ? 6144 : 8192;
        return HSA_STATUS_SUCCESS;
    }
    if (attribute != HSA_VEN_AMD_AQLPROFILE_INFO_BLOCK_ID) return HSA_STATUS_ERROR_INVALID_ARGUMENT;
    hsa_ven_amd_aqlprofile_id_query_t *query = value;
    for (int block = 0; block < BLOCKS; block++)
        if (chip->blocks[block].instances && !strcmp(BLOCK_NAMES[block], query->name)) {
            query->id = block;
            query->instance_count = chip->blocks[block].instances;
            return HSA_STATUS_SUCCESS;
        }
    return HSA_STATUS_ERROR;
}

// In the order of the output.
#define FOR_EACH_VALUE(profile, chip)                                 \
    for (int chiplet = 0; chiplet < chip->chiplets; chiplet++)        \
        for (const event_t *event = profile->events;                  \
             event < profile->events + profile->event_count; event++) \
            for (unsigned unit = 0; unit < chip->blocks[event->block_name].values; unit++)

// Gives the bytes of output.
static uint32_t write_read(struct writer *writer, const profile_t *profile,
                           const struct chip *chip) {
    uint64_t first = (uint64_t)profile->output_buffer.ptr, address = first;
    set_register(writer, COUNTER_CONTROL, SAMPLE_AND_RUN);
    FOR_EACH_VALUE (profile, chip) {
        int halves = (int)event->block_name == SQ && !strcmp(chip->name, "gfx1100") ? 1 : 2;
        begin(writer, ONLY_ON_CHIPLET, 2);
        put(writer, 1u << (24 + chiplet) | (3 + 6 * halves));
        set_register(writer, UNIT, unit << 16);
        for (int half = 0; half < halves; half++) {
            union counter_register counter = {.is_high = half,
                                              .id = event->counter_id,
                                              .instance = event->block_index,
                                              .block = event->block_name,
                                              .is_counter = 1};
            store_register(writer, counter.number, address + 4 * half);
        }
        address += 8;
    }
    return address - first;
}

hsa_status_t hsa_ven_amd_aqlprofile_start(profile_t *profile,
                                          hsa_ext_amd_aql_pm4_packet_t *packet) {
    const struct chip *chip = chip_of(profile->agent);
    if (!chip) return HSA_STATUS_ERROR;
    unsigned used[BLOCKS][32] = {0};
    for (const event_t *it = profile->events; it < profile->events + profile->event_count; it++) {
        const struct block *block = &chip->blocks[it->block_name];
        if (it->block_index >= block->instances) return fail("Bad event index");
        if (++used[it->block_name][it->block_index] > block->registers)
            return fail("Event is out of block counter registers number limit");
    }
    struct writer writer = {NULL, READ_AT};
    uint32_t output_bytes = write_read(&writer, profile, chip), command_bytes = 4 * writer.length;
    bool fits = profile->output_buffer.size >= output_bytes &&
                profile->command_buffer.size >= command_bytes;
    if (!fits) {
        profile->output_buffer.size = output_bytes;
        profile->command_buffer.size = command_bytes;
    }
    if (!profile->command_buffer.ptr) return HSA_STATUS_SUCCESS;
    if (!fits) return HSA_STATUS_ERROR_INVALID_ARGUMENT;
    writer = (struct writer){profile->command_buffer.ptr, START_AT};
    set_register(&writer, COUNTER_CONTROL, RESET);
    set_register(&writer, COUNTER_CONTROL, RUN);
    set_register(&writer, COUNTER_CONTROL, STOP);
    write_read(&writer, profile, chip);
    point_at(packet, writer.words + START_AT, STOP_AT - START_AT);
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_ven_amd_aqlprofile_stop(const profile_t *profile,
                                         hsa_ext_amd_aql_pm4_packet_t *packet) {
    point_at(packet, (uint32_t *)profile->command_buffer.ptr + STOP_AT, READ_AT - STOP_AT);
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_ven_amd_aqlprofile_read(const profile_t *profile,
                                         hsa_ext_amd_aql_pm4_packet_t *packet) {
    struct writer writer = {0};
    write_read(&writer, profile, chip_of(profile->agent));
    point_at(packet, (uint32_t *)profile->command_buffer.ptr + READ_AT, writer.length);
    return HSA_STATUS_SUCCESS;
}

// `sample_id` starts again for every chiplet and instance.
hsa_status_t hsa_ven_amd_aqlprofile_iterate_data(const profile_t *profile,
                                                 hsa_ven_amd_aqlprofile_data_callback_t callback,
                                                 void *data) {
    const struct chip *chip = chip_of(profile->agent);
    const uint64_t *value = profile->output_buffer.ptr;
    FOR_EACH_VALUE (profile, chip) {
        hsa_ven_amd_aqlprofile_info_data_t sample = {.sample_id = unit,
                                                     .pmc_data = {*event, *value++}};
        hsa_status_t status = callback(HSA_VEN_AMD_AQLPROFILE_INFO_PMC_DATA, &sample, data);
        if (status) return status;
    }
    return HSA_STATUS_SUCCESS;
}
