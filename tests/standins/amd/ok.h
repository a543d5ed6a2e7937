// Workloads and the packet processor print what they did, as JSON with ' in place of ".
#pragma once
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

// The format of an address or a handle, and its argument.
#define HEX "'0x%llx'"
#define hex(value) ((unsigned long long)(value))

__attribute__((format(printf, 1, 2))) static inline void say(const char *format, ...) {
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    for (char *letter = text; *letter; letter++)
        if (*letter == '\'') *letter = '"';
    fputs(text, stdout);
}

#define EXPECT(type, format, ...) say("{'type':'" type "'," format "}\n", ##__VA_ARGS__)

#define OK(call)                                                                     \
    do {                                                                             \
        int status = (call);                                                         \
        if (!status) break;                                                          \
        fprintf(stderr, "%s:%d: %s gave 0x%x\n", __FILE__, __LINE__, #call, status); \
        abort();                                                                     \
    } while (0)
