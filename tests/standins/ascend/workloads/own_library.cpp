// Calls functions that no catalog knows, one of which throws.
#include "check.h"
#include "workload.h"

extern "C" long own_weigh(long a, long b, long c, long d, long e, long f);
extern "C" long own_halve(long even);

int main() {
    int thrown = 0, returned = 0;
    gate();
    CHECK(own_weigh(1, 2, 3, 4, 5, 6) == 654321);
    for (long n = 0; n < 9; n++) {
        try {
            CHECK(own_halve(n) == n / 2);
            returned++;
        } catch (long) {
            thrown++;
        }
    }
    printf("{\"returned\":%d,\"thrown\":%d}\n", returned, thrown);
}
