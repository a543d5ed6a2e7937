// What the workloads share to print the records that they expect of the tracer.
#pragma once
#include "../../say.h"
#include "../../workload.h"
#include "../standin.h"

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
