"""Runs operators, an all_reduce and a graph, runs out of memory, and prints what it did."""

import json
import os
from collections import Counter

import torch
import torch.distributed as dist
import torch_npu  # noqa: F401

REPLAYS = 5
executed: Counter[str] = Counter()


def operators(x: torch.Tensor) -> None:
    for step in range(20):
        y = torch.relu(x @ x)
        executed.update(["aclnnMatmul", "aclnnRelu"])
        if step % 3 == 0:
            torch.addmm(x, x, y * y)
            executed.update(["aclnnMul", "aclnnAddmm"])


def all_reduce(x: torch.Tensor, times: int) -> int:
    dist.init_process_group("hccl", store=dist.HashStore(), rank=0, world_size=1)
    for _ in range(times):
        dist.all_reduce(x)
    torch.npu.synchronize()
    dist.destroy_process_group()
    return times


def graph(x: torch.Tensor) -> list[str]:
    """Returns the operators that were captured."""
    # torch-npu refuses to capture in this mode.
    if os.environ["TASK_QUEUE_ENABLE"] == "2":
        return []
    captured = torch.npu.NPUGraph()
    # Before a capture begins, PyTorch fills in its random generator's seed and offset.
    executed["aclnnInplaceFillScalar"] += 2
    with torch.npu.graph(captured):
        torch.relu(x + x)
    for _ in range(REPLAYS):
        captured.replay()
    torch.npu.synchronize()
    return ["aclnnAdd", "aclnnRelu"]


def exhaust_memory(segment: int) -> int:
    try:
        # PyTorch pads a request, and then rounds it up to 2 MiB.
        torch.empty(segment - 4096, dtype=torch.uint8, device="npu")
    except RuntimeError as error:
        assert "out of memory" in str(error)
        return segment
    raise AssertionError("the allocation succeeded")


def main() -> None:
    torch.npu.set_device(1)
    x = torch.empty(64, 64, device="npu")
    operators(x)
    figures = {
        "all_reduces": all_reduce(x, 3),
        "tensor_bytes": x.nbytes,
        "captured": graph(x),
        "replays": REPLAYS,
        "refused_bytes": exhaust_memory(100 << 30),
        "executed": executed,
    }
    torch.npu.synchronize()
    print(json.dumps(figures | {"peak_bytes": torch.npu.max_memory_reserved()}), flush=True)


main()
