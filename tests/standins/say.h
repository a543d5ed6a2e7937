// For workloads that print the records which they expect of the tracer.
#pragma once
#include <stdarg.h>
#include <stdio.h>

// The format of an address or a handle, and its argument.
#define HEX "'0x%llx'"
#define hex(value) ((unsigned long long)(value))

// Prints JSON that is written with ' in place of ".
__attribute__((format(printf, 1, 2))) static inline void say(const char *format, ...) {
    char text[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    for (char *letter = text; *letter; letter++)
        if (*letter == '\'') *letter = '"';
    fputs(text, stdout);
}

#define EXPECT(type, format, ...) say("{'type':'" type "'," format "}\n", ##__VA_ARGS__)
