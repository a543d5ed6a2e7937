// A stand-in for libopapi, with the operators and descriptors that the tests' PyTorch code needs.
#include "operator.h"

DEFINE_OPERATOR(Add, void *other, void *alpha, void *out)
DEFINE_OPERATOR(Adds, void *other, void *alpha, void *out)
DEFINE_OPERATOR(Addmm, void *left, void *right, void *beta, void *alpha, void *out, int8_t math)
DEFINE_OPERATOR(Cast, int type, void *out)
DEFINE_OPERATOR(InplaceAdd, void *other, void *alpha)
DEFINE_OPERATOR(InplaceCopy, void *source)
DEFINE_OPERATOR(InplaceFillScalar, void *value)
DEFINE_OPERATOR(InplaceOne)
DEFINE_OPERATOR(InplaceZero)
DEFINE_OPERATOR(Matmul, void *other, void *out, int8_t math)
DEFINE_OPERATOR(Mul, void *other, void *out)
DEFINE_OPERATOR(Muls, void *other, void *out)
DEFINE_OPERATOR(Relu, void *out)

// Named like an operator, but with no first phase.
int aclnnInit(const char *configuration) { return 0; }
int aclnnFinalize(void) { return 0; }

// Nothing looks inside a descriptor, so the arguments that describe it are left out.
#define DESCRIPTOR(name)                                  \
    void *aclCreate##name(void) { return (void *)#name; } \
    int aclDestroy##name(const void *descriptor) { return 0; }

DESCRIPTOR(Tensor)
DESCRIPTOR(Scalar)
DESCRIPTOR(IntArray)
DESCRIPTOR(FloatArray)
DESCRIPTOR(BoolArray)
DESCRIPTOR(TensorList)
DESCRIPTOR(ScalarList)
