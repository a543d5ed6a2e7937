// A workload prints the records that it expects of the tracer, as JSON with ' in place of ".
#pragma once
#include <stdarg.h>
#include <stdio.h>

#include "../../workload.h"
#include "../standin.h"

// The format of an address or a handle, and its argument.
#define HEX "'0x%llx'"
#define hex(value) ((unsigned long long)(value))

__attribute__((format(printf, 1, 2))) static inline void say(const char *format, ...) {
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    for (char *letter = text; *letter; letter++) putchar(*letter == '\'' ? '"' : *letter);
}

#define EXPECT(type, format, ...) say("{'type':'" type "'," format "}\n", ##__VA_ARGS__)

// Makes a call and expects its record, with at least the arguments that the format gives.
#define CALL(function, arguments, format, ...)                                            \
    ({                                                                                    \
        int result = function arguments;                                                  \
        EXPECT("call", "'name':'" #function "','result':%d,'args':{" format "}", result, \
               ##__VA_ARGS__);                                                            \
        result;                                                                           \
    })

// A host stub, which has its kernel's mangled name as nvcc's do.
#define STUB(function, symbol)           \
    void function(void) __asm__(symbol); \
    void function(void) { __asm__ volatile("nop; nop"); }
