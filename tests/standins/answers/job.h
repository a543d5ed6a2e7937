// What job.c takes from its two libraries.
#pragma once
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

// libpool keeps what it is given back, as a framework's allocator does.
void *pool_take(size_t bytes);
void pool_give(void *block);

// libleaky's own books, and the lines of its two calls on the way to the leak.
struct leak {
    size_t bytes, blocks;
    int line, caller_line;
};
extern struct leak leak;
void fused_attention(size_t tokens);

#ifdef __cplusplus
}
#endif
