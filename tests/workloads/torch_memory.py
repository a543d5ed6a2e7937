"""Allocates, frees and runs out of memory, then prints PyTorch's own figures."""

import contextlib
import json
import os

import torch
import torch_npu  # noqa: F401

MIB = 1 << 20


def gate() -> None:
    print("ready", flush=True)
    os.read(0, 1)


def tensor(size: int) -> torch.Tensor:
    return torch.empty(size, dtype=torch.uint8, device="npu")


def main() -> None:
    torch.npu.set_device(1)
    assert torch.npu.memory_reserved() == 0
    gate()

    kept = [tensor(size) for size in (512, 3 * MIB, 50 * MIB)]
    scratch = [tensor(size) for size in (200 * MIB, 70 * MIB)]
    del scratch
    torch.npu.empty_cache()
    kept.append(tensor(30 * MIB))

    sent = torch.arange(1000, dtype=torch.float32)
    assert torch.equal(sent.npu().cpu(), sent)

    # An expandable segment grows in small pieces, none of which the stand-in would refuse.
    if os.environ.get("PYTORCH_NPU_ALLOC_CONF") != "expandable_segments:True":
        with contextlib.suppress(RuntimeError):
            tensor(100 << 30)

    torch.npu.synchronize()
    figures = {
        "reserved": torch.npu.memory_reserved(),
        "peak_reserved": torch.npu.max_memory_reserved(),
        "copied": sent.nbytes,
    }
    print(json.dumps(figures), flush=True)
    gate()


main()
