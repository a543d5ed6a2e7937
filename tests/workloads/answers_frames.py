"""Calls a runtime from many kinds of frame, and prints the interpreter's own stack for each call.

Its arguments are `acl` or `cuda`, and `fork` to have a child do it all. It runs on CPython 3.9 too.
"""

import contextlib
import ctypes
import functools
import json
import os
import sys
import threading

TO_HOST = 2
device = ctypes.c_void_p()
host = ctypes.create_string_buffer(4096)
calls = []

# `partial` is written in C, so it adds no frame.
if sys.argv[1] == "acl":
    runtime = ctypes.CDLL("libascendcl.so")
    runtime.standinSetSyncMicroseconds(ctypes.c_uint64(200))
    allocate, sync = runtime.aclrtMalloc, runtime.aclrtSynchronizeStream
    copy = functools.partial(runtime.aclrtMemcpy, host, ctypes.c_size_t(len(host)), device)
    other_call = functools.partial(runtime.aclrtMemsetAsync, device, 1, 0, 1, None)
else:
    runtime = ctypes.CDLL("libcudart.so.12")
    allocate, sync = runtime.cudaMalloc, runtime.cudaStreamSynchronize
    copy = functools.partial(runtime.cudaMemcpy, host, device)
    other_call = functools.partial(runtime.cudaMemsetAsync, device, 0, 1, None)

FRAMEWORK = "def item():\n    sync(noted('sync'))\n    copy(noted('copy', 4), TO_HOST)\n"
exec(compile(FRAMEWORK, "/opt/env/lib/site-packages/framework/tensor.py", "exec"))
item = globals()["item"]


def noted(kind, size=0):
    """Notes the stack of the line that passes the result on to the runtime."""
    stack, frame = [], sys._getframe(1)
    while frame:
        code = frame.f_code
        stack.append([code.co_filename, frame.f_lineno, code.co_name])
        frame = frame.f_back
    calls.append({"kind": kind, "bytes": size, "tid": threading.get_native_id(), "stack": stack})
    return ctypes.c_size_t(size)


def log_metrics(step):
    item()
    if step % 3 == 0:
        copy(noted("copy", 1024), TO_HOST)


def batches(count):
    for step in range(count):
        sync(noted("sync"))
        yield step


def descend(depth):
    if depth:
        return descend(depth - 1)
    return sync(noted("sync"))


# CPython stores these two names with one and with two bytes a character.
def größe():
    sync(noted("sync"))


def 记录():
    größe()
    sync(noted("sync"))


def main():
    release = threading.Event()

    def older_thread():
        release.wait()
        for _ in range(7):
            item()

    older = threading.Thread(target=older_thread)
    older.start()
    print("ready", flush=True)
    os.read(0, 1)

    allocate(ctypes.byref(device), noted("allocate", 1 << 20), 0)
    # Enough rounds for the interpreter to specialise the code.
    for step in batches(100):
        other_call()
        log_metrics(step)
    descend(40)
    with contextlib.ExitStack() as standard_library:
        standard_library.callback(item)
    release.set()
    older.join()
    newer = threading.Thread(target=记录)
    newer.start()
    newer.join()
    print(json.dumps({"script": __file__, "calls": calls}), flush=True)


if "fork" in sys.argv and os.fork():
    sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
main()
