// Every way in which a kernel gets its name, or must go without, after a late attach.
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <sys/mman.h>

#include "expect.h"

enum { LARGEST_PAGE = 65536 };

STUB(reduce, "_Z6reduceIfLi4EEvPT_")
STUB(renamed, "stub_with_another_name")
STUB(cold, "stub_of_a_cold_name")
CUresult blas_multiply(CUfunction function);

__attribute__((aligned(LARGEST_PAGE))) static const char cold_name[LARGEST_PAGE] = "_Z4coldv";

static void launch(const void *stub) {
    cudaLaunchKernel(stub, (dim3){1, 1, 1}, (dim3){1, 1, 1}, NULL, 0, NULL);
}

static void name_through_the_runtime(void) {
    void *handle;
    __cudaGetKernel(&handle, reduce);
    launch(handle);
    EXPECT("kernel", "'name':'void reduce<float, 4>(float*)'");
    launch(reduce);
    EXPECT("kernel", "'name':'void reduce<float, 4>(float*)'");

    launch((char *)reduce + 1);
    EXPECT("kernel", "'name':'0x%llx (from names)'", hex(reduce) + 1);

    register_kernel(NULL, renamed, "_ZN2at6native4fillEPf");
    launch(renamed);
    EXPECT("kernel", "'name':'at::native::fill(float*)'");

    // Names are registered before anything has touched their page, and a probe cannot fault it in.
    madvise((void *)cold_name, sizeof cold_name, MADV_DONTNEED);
    register_kernel(NULL, cold, cold_name);
    launch(cold);
    EXPECT("kernel", "'name':'cold()'");
}

static void name_through_the_driver(CUmodule module, CUfunction early) {
    blas_multiply(early);
    EXPECT("kernel", "'name':'0x%llx (from libblas.so)'", hex(early));

    CUfunction function;
    CUkernel kernel;
    cuLibraryGetKernel(&kernel, module, "_Z4gemmv");
    cuKernelGetFunction(&function, kernel);
    blas_multiply(kernel);
    blas_multiply(function);
    for (int each = 0; each < 2; each++) EXPECT("kernel", "'name':'gemm()'");

    // This handle is the one that `early` had.
    cuModuleUnload(module);
    cuModuleLoadData(&module, "");
    cuModuleGetFunction(&function, module, "successor");
    blas_multiply(function);
    EXPECT("kernel", "'name':'successor'");
}

int main(void) {
    CUmodule module;
    CUfunction early;
    register_kernel(NULL, reduce, "_Z6reduceIfLi4EEvPT_");
    register_kernel(NULL, (char *)reduce + 1, "inside_a_symbol");
    cuModuleLoadData(&module, "");
    cuModuleGetFunction(&early, module, "looked_up_early");
    gate();
    name_through_the_runtime();
    name_through_the_driver(module, early);
    EXPECT("end", "'pid':%d", getpid());
    gate();
}
