"""One rank of a job: stuck_train.py WAY FAULT. Each says "ready" once it is in its third step."""

import ctypes
import itertools
import sys
import threading

device = ctypes.CDLL("libdevice.so", ctypes.RTLD_GLOBAL)
hccl = ctypes.CDLL("libhccl.so")
acl = ctypes.CDLL("libascendcl.so")
data = ctypes.create_string_buffer(4)
way, fault = int(sys.argv[1]), sys.argv[2]


def all_reduce():
    hccl.HcclAllReduce(data, data, ctypes.c_uint64(1), 4, 0, data, None)
    acl.aclrtSynchronizeStream(None)  # line: sync


def next_batch():
    device.device_gate()  # line: batch


def 心跳():
    device.device_gate()  # line: heartbeat


def train():
    device.device_open(way, 3)
    for step in itertools.count(1):
        if step == 3 and fault == "skip":
            next_batch()  # line: skip
        all_reduce()  # line: step


if fault == "thread":
    threading.Thread(target=心跳, daemon=True).start()
train()  # line: train
