// Kernels that never run. Clobbers force the register counts.
#ifndef PREFIX
#define PREFIX
#endif
#define JOIN(prefix, name) prefix##name
#define NAMED(prefix, name) JOIN(prefix, name)

kernel void NAMED(PREFIX, plain)(global int *out) { *out = 1; }

kernel void NAMED(PREFIX, wide)(global int *out) { __asm__ volatile("" ::: "v199", "s70"); }

#if defined(__gfx908__) || defined(__gfx90a__) || defined(__gfx942__) || defined(__gfx950__)
kernel void NAMED(PREFIX, matrix)(global int *out) { __asm__ volatile("" ::: "v149", "a99"); }
#endif
