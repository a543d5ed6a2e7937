// A user's own library, for `--probe`.

extern "C" long own_weigh(long a, long b, long c, long d, long e, long f) {
    return a + 10 * b + 100 * c + 1000 * d + 10000 * e + 100000 * f;
}

extern "C" long own_halve(long even) {
    if (even % 2) throw even;
    return even / 2;
}
