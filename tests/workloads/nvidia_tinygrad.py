"""An ordinary tinygrad program. It prints its own account of what it asked of the device."""

import ctypes
import json
import os

from tinygrad import GlobalCounters, Tensor

values = Tensor([float(index) for index in range(256)]).realize()
GlobalCounters.reset()
for _ in range(3):
    values = (values * 2 + 1).realize()
total = values.sum().realize()
launches = GlobalCounters.kernel_count
total.item()

account = {
    "type": "account",
    "to_device": values.nbytes(),
    "to_host": total.nbytes(),
    "launches": launches,
}
print(json.dumps(account), flush=True)
ctypes.CDLL("libcuda.so.1").standin_print_books()
# Leaving at once keeps the books and the trace from parting ways during clean-up.
os._exit(0)
