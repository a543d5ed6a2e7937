// A user's own operator, which no catalog could list. Its outputs are passed on the stack.
#include "operator.h"

DEFINE_OPERATOR(FusedRotary, void *key, void *cosines, void *sines, void *positions, int64_t heads,
                int64_t width, void *query_out, void *key_out)
