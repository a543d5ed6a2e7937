"""A training loop that waits for its device without saying so, and then one that leaks tensors."""

import json
import os

import torch
import torch_npu  # noqa: F401

MIB = 1 << 20
history = []


def log_metrics(loss: torch.Tensor) -> float:
    return loss.item()


def save_sample(output: torch.Tensor) -> torch.Tensor:
    return output.cpu()


def describe(loss: torch.Tensor) -> str:
    return f"loss {loss:.3f}"


def train(weights: torch.Tensor, loss: torch.Tensor, steps: int) -> None:
    for step in range(steps):
        output = torch.relu(weights @ weights)
        log_metrics(loss)
        if step % 4 == 0:
            save_sample(output)
        if step % 20 == 0:
            describe(loss)


def forward() -> None:
    """Keeps nothing, but finds the pool empty each time."""
    torch.empty(30 * MIB, dtype=torch.uint8, device="npu")


def remember() -> None:
    """Keeps the block that `forward` left in the pool."""
    history.append(torch.empty(30 * MIB, dtype=torch.uint8, device="npu"))


def gate() -> None:
    print("ready", flush=True)
    os.read(0, 1)


def main() -> None:
    torch.npu.set_device(0)
    weights, loss = torch.ones(16, 16).npu(), torch.tensor(0.5).npu()
    train(weights, loss, 3)
    gate()
    train(weights, loss, 200)
    gate()

    reserved = torch.npu.memory_reserved()
    for _ in range(12):
        forward()
        remember()
    print(json.dumps({"growth": torch.npu.memory_reserved() - reserved}), flush=True)
    gate()


main()
