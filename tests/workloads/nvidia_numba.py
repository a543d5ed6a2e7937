"""An ordinary numba-cuda program. It prints its own account of what it asked of the device."""

import ctypes
import json
import os

import numpy as np
from numba import cuda


@cuda.jit
def increment(values):
    values[cuda.grid(1)] += 1


@cuda.jit
def add(left, right):
    left[cuda.grid(1)] += right[cuda.grid(1)]


left = cuda.to_device(np.zeros(1024, np.float32))
right = cuda.to_device(np.ones(3000, np.float32))
for _ in range(5):
    increment[4, 256](left)
add[(2, 3), (8, 4, 2)](left, right)
cuda.synchronize()
result = left.copy_to_host()

account = {
    "type": "account",
    "live_bytes": left.nbytes + right.nbytes,
    "to_device": left.nbytes + right.nbytes,
    "to_host": result.nbytes,
    "launches": 6,
}
print(json.dumps(account), flush=True)
ctypes.CDLL("libcuda.so.1").standin_print_books()
# Leaving at once keeps the books and the trace from parting ways during clean-up.
os._exit(0)
