// A library that launches through the driver, as cuBLAS does.
#include <cuda.h>

CUresult blas_multiply(CUfunction function) {
    return cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL);
}
