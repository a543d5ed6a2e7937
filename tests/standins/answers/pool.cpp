// A caching allocator, built without debug information.
#include "acl/workloads/check.h"
#include "job.h"

namespace pool {

class CachingAllocator {
    struct Block {
        void *address;
        size_t bytes;
        bool taken;
    } blocks[8];

    __attribute__((noipa)) void grow(Block &block, size_t bytes) {
        CHECK(aclrtMalloc(&block.address, bytes, 0));
        block.bytes = bytes;
    }

public:
    void *take(size_t bytes) {
        for (Block &block : blocks) {
            if (!block.address) grow(block, bytes);
            if (block.taken || block.bytes < bytes) continue;
            block.taken = true;
            return block.address;
        }
        abort();
    }

    void give(void *address) {
        for (Block &block : blocks) block.taken &= block.address != address;
    }
};

static CachingAllocator allocator;

} // namespace pool

void *pool_take(size_t bytes) { return pool::allocator.take(bytes); }
void pool_give(void *block) { pool::allocator.give(block); }
