"""Steps of a small model, for the benchmark.

Answers requests as `standins/bench/loop.c` does, but with the CPU time of all its threads.
With `--profile` the steps run under PyTorch's own profiler, whose start and stop are not timed.
"""

import contextlib
import sys
import time
import warnings

import torch
import torch_npu  # noqa: F401


def step(batch: torch.Tensor, layers: list[torch.Tensor]) -> None:
    x = batch.npu()
    for weights in layers:
        x = torch.relu(x @ weights) + x
    x.cpu()


def main() -> None:
    warnings.filterwarnings("ignore", "Failed to find|.*Profiler clears events")
    torch.npu.set_device(0)
    batch = torch.zeros(16, 64)
    layers = [torch.empty(64, 64, device="npu") for _ in range(8)]
    step(batch, layers)
    print("ready", flush=True)
    for request in sys.stdin:
        profiler = torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU])
        with profiler if "--profile" in sys.argv else contextlib.nullcontext():
            start = time.process_time_ns()
            for _ in range(int(request.split()[1])):
                step(batch, layers)
            spent = time.process_time_ns() - start
        print(spent, flush=True)


main()
