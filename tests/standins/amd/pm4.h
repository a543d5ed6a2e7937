// The commands that the stand-in aqlprofile writes and the packet processor runs. Opcodes and
// control registers are gfx9's. A counter's register is made up: its number names the event.
#pragma once
#include <stdint.h>

enum { PM4_FORMAT = 1 };
enum { ONLY_ON_CHIPLET = 0x23, STORE_REGISTER = 0x40, SET_REGISTER = 0x79 };
enum {
    FIRST_REGISTER = 0xC000,
    // From bit 16 up: a shader engine, or a smaller unit.
    UNIT = 0xC200,
    TRACE_ADDRESS_LOW = 0xC330,
    TRACE_PAGES = 0xC331,
    // The trace's header without its shader engine, or zero to stop.
    TRACE_MODE = 0xC336,
    TRACE_ADDRESS_HIGH = 0xC337,
    TRACE_LENGTH = 0xC339,
    TRACE_STATUS = 0xC33A,
    // An id, then the halves of an address, then a size.
    MARKER = 0xC340,
    COUNTER_CONTROL = 0xD808,
};
enum { RESET = 0, RUN = 1, STOP = 2, SAMPLE_AND_RUN = 0x401 };
enum { TRACE_UNIT_BYTES = 32, PAGE = 4096, MAX_ENGINES = 32 };
#define TRACE_IS_FULL (1u << 31)

enum { GRBM = 3, SQ = 6, TA = 10, TCC = 12, GL2C = 29, BLOCKS };
static const char *const BLOCK_NAMES[BLOCKS] = {
    [GRBM] = "GRBM", [SQ] = "SQ", [TA] = "TA", [TCC] = "TCC", [GL2C] = "GL2C"};

union counter_register {
    uint32_t number;
    struct {
        uint32_t is_high : 1, id : 15, instance : 8, block : 7, is_counter : 1;
    };
};

struct pm4_packet {
    uint16_t header, format;
    uint32_t jump, address_low, address_high, words, rest[9];
    uint64_t signal;
};
