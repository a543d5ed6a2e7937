// For inlined.c. The test finds each line by its comment.
int aclrtMalloc(void **block, unsigned long bytes, int policy);

#define INLINE static inline __attribute__((always_inline))

INLINE long grab(unsigned long bytes) {
    void *block;
    return aclrtMalloc(&block, bytes, 0) + 1; // in grab
}
