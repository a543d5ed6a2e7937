// A stand-in libhsa-amd-aqlprofile64, with the habits of the real one that a caller can trip over.
#pragma once
#include <hsa/hsa_ven_amd_aqlprofile.h>
#include <string.h>

#include "../pm4.h"

struct chip {
    const char *name;
    int chiplets, engines;
    // Each instance of a block has `registers`, and gives `values` for each chiplet.
    struct block {
        unsigned instances, registers, values;
    } blocks[BLOCKS];
};

// Null, with a reason for `error_string`, if the chip is not supported.
const struct chip *chip_of(hsa_agent_t agent);
hsa_status_t fail(const char *reason);

// Without `words` it only counts them.
struct writer {
    uint32_t *words, length;
};

static inline void put(struct writer *writer, uint32_t word) {
    if (writer->words) writer->words[writer->length] = word;
    writer->length++;
}

static inline void begin(struct writer *writer, int opcode, int words) {
    put(writer, 0xC0000000 | (words - 2) << 16 | opcode << 8);
}

static inline void set_register(struct writer *writer, uint32_t number, uint32_t value) {
    begin(writer, SET_REGISTER, 3);
    put(writer, number - FIRST_REGISTER);
    put(writer, value);
}

static inline void store_register(struct writer *writer, uint32_t number, uint64_t address) {
    begin(writer, STORE_REGISTER, 6);
    put(writer, 5 << 8);
    put(writer, number);
    put(writer, 0);
    put(writer, address);
    put(writer, address >> 32);
}

// The header and the signal are the caller's business.
static inline void point_at(void *packet, const uint32_t *words, uint32_t length) {
    uint64_t address = (uint64_t)words;
    struct pm4_packet filled = {
        0, PM4_FORMAT, 0xC0023F00, address, address >> 32, length | 1 << 23, {10}, 0};
    memcpy((char *)packet + 2, (char *)&filled + 2, 54);
}
