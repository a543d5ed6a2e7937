// Kernels that never run. The last is `void scale<float>(float*)`.
kernel void first(global int *out) { *out = 1; }
kernel void second(global int *out) { *out = 2; }
kernel void _Z5scaleIfEvPT_(global float *out) { *out = 3; }
