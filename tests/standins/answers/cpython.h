// The fields of CPython 3.12's structures that lead to a thread's frames, at their real offsets.
#pragma once
#include <stdint.h>

#define AT(offset, field)                \
    struct {                             \
        char padding_##offset[(offset)]; \
        field;                           \
    }

enum { COMPACT_ASCII = 1 << 2 | 1 << 5 | 1 << 6, OWNED_BY_C_STACK = 3 };

typedef union {
    AT(16, uint64_t length);
    AT(24, uint64_t hash);
    AT(32, uint32_t state);
    AT(40, char characters[88]);
} Text;

typedef union {
    AT(16, uint64_t length);
    AT(32, uint8_t data[16]);
} Bytes;

typedef union {
    AT(68, int first_line);
    AT(112, Text *file);
    AT(120, Text *name);
    AT(136, Bytes *line_table);
    AT(192, uint16_t instructions[8]);
} Code;

typedef union Frame {
    Code *code;
    AT(8, union Frame *previous);
    AT(56, uint16_t *instruction);
    AT(70, char owner);
} Frame;

typedef union Thread {
    AT(8, union Thread *next);
    AT(56, Frame **innermost);
    AT(136, uint64_t id);
    AT(144, uint64_t native_id);
} Thread;

typedef union {
    AT(72, Thread *threads);
} Interpreter;

typedef union {
    AT(40, Interpreter *interpreters);
    AT(48, Interpreter *main_interpreter);
} Runtime;
