"""As much of PyTorch as scripts/check-gpu touches, over the stand-in runtime and CUPTI."""

import ctypes
import json
import os
import struct
import sys
import time
from pathlib import Path
from unittest.mock import MagicMock

BATCH_BYTES = 1 << 20
KERNEL_NS = 2_500_000
TO_DEVICE, TO_HOST = 1, 2
RUNTIME_RECORD, KERNEL_RECORD = 5, 10

runtime = ctypes.CDLL("libcudart.so.12")
cupti = ctypes.CDLL("libcupti.so.12")
stub = ctypes.c_void_p(0x1000)
name = ctypes.create_string_buffer(b"_ZN2at6native4fillILi4EEEvPf")
runtime["__cudaRegisterFunction"](None, stub, name, name, -1, None, None, None, None, None)

block = ctypes.c_void_p()
times_in_call = []
records = bytearray()
events = []


class Dim3(ctypes.Structure):
    _fields_ = [(axis, ctypes.c_uint) for axis in "xyz"]


@ctypes.CFUNCTYPE(None)
def during_call():
    time.sleep(0.005)
    times_in_call.append(time.time_ns())
    time.sleep(0.005)


def copy(direction, label, size):
    if not block:
        runtime.cudaMalloc(ctypes.byref(block), ctypes.c_size_t(BATCH_BYTES))
    runtime.cudaMemcpy(block, block, ctypes.c_size_t(size), direction)
    events.append({"cat": "gpu_memcpy", "name": f"Memcpy {label}", "args": {"bytes": size}})


def launch():
    one = Dim3(1, 1, 1)
    runtime.cudaLaunchKernel(stub, one, one, None, ctypes.c_size_t(0), None)
    if not times_in_call:
        return
    start, correlation = times_in_call[-1], len(events)
    api = (RUNTIME_RECORD, 211, start, start + 1, os.getpid(), 0, correlation, 0)
    records.extend(struct.pack("<2I2Q4I", *api))
    kernel = (KERNEL_RECORD, start, start + KERNEL_NS, *[1] * 6, correlation)
    records.extend(struct.pack("<I12x2Q20x6I16xI8xQ96x", *kernel, ctypes.addressof(name)))
    event = {"cat": "kernel", "name": "void at::native::fill<4>(float*)", "dur": KERNEL_NS / 1000}
    events.append({**event, "args": {"correlation": correlation}})


def empty_cache():
    runtime.cudaFree(block)
    block.value = None


class Profile:
    def __init__(self, activities):
        self.hook = ctypes.c_void_p.in_dll(runtime, "standin_during_call")

    def __enter__(self):
        events.clear()
        self.hook.value = ctypes.cast(during_call, ctypes.c_void_p).value
        return self

    def __exit__(self, *exception):
        self.hook.value = None
        buffer, record = (ctypes.c_char * len(records)).from_buffer(records), ctypes.c_void_p()
        size = ctypes.c_size_t(len(records))
        while cupti.cuptiActivityGetNextRecord(buffer, size, ctypes.byref(record)) == 0:
            pass

    def export_chrome_trace(self, path):
        Path(path).write_text(json.dumps({"traceEvents": events}))


torch = sys.modules[__name__] = MagicMock(__version__="stand-in")
torch.cuda.is_available = lambda: os.environ.get("CUDA_VISIBLE_DEVICES") != ""
torch.cuda.get_device_name = lambda: "stand-in"
torch.cuda.memory_reserved = lambda: BATCH_BYTES if block else 0
torch.cuda.empty_cache = empty_cache
torch.profiler.profile = Profile
torch.randn().to = lambda device: copy(TO_DEVICE, "HtoD", BATCH_BYTES)
loss = torch.nn.Sequential().to()().square().mean()
loss.backward = launch
loss.item = lambda: copy(TO_HOST, "DtoH", 4)
