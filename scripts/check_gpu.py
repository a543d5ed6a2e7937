"""Traces a small training loop on an NVIDIA GPU, and compares the trace with PyTorch's figures.

Exit status: 0 all checks pass, 1 one fails, 2 the check cannot run here.
"""

from __future__ import annotations

import argparse
import json
import os
import re
import signal
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

TIMED_ROUNDS = 5
TIMED_STEPS = 100
PROFILED_STEPS = 20
# Both sides scale the same ticks, each with its own estimate of the counter's rate.
DEVICE_TIME_TOLERANCE = 0.02


class CannotRun(Exception):
    pass


@dataclass
class Check:
    name: str
    ok: bool
    traced: Any
    pytorch: Any


class Training:
    """The job under test, which runs in this process."""

    def __init__(self) -> None:
        try:
            import torch
        except ImportError as error:
            remedy = "set PYTHON to an interpreter that has it"
            raise CannotRun(f"{sys.executable} has no PyTorch ({error}); {remedy}") from error
        if not torch.cuda.is_available():
            raise CannotRun("PyTorch sees no CUDA device; check nvidia-smi and PyTorch's build")
        self.torch = torch
        layers = torch.nn.Linear(1024, 4096), torch.nn.ReLU(), torch.nn.Linear(4096, 1024)
        self.model = torch.nn.Sequential(*layers).to("cuda")
        self.optimizer = torch.optim.SGD(self.model.parameters(), lr=1e-3)
        self.batch = torch.randn(256, 1024)

    def step(self) -> None:
        loss = self.model(self.batch.to("cuda")).square().mean()
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        loss.item()

    def seconds_per_step(self) -> float:
        rounds = []
        for _ in range(TIMED_ROUNDS):
            start = time.perf_counter()
            for _ in range(TIMED_STEPS):
                self.step()
            rounds.append(time.perf_counter() - start)
        return min(rounds) / TIMED_STEPS

    def profile(self, output: Path) -> None:
        profiler = self.torch.profiler
        activities = [profiler.ProfilerActivity.CPU, profiler.ProfilerActivity.CUDA]
        with profiler.profile(activities=activities) as profile:
            for _ in range(PROFILED_STEPS):
                self.step()
            self.torch.cuda.synchronize()
        profile.export_chrome_trace(str(output))


@contextmanager
def attached(binary: str, folder: Path, name: str) -> Iterator[None]:
    """Traces this process, into NAME.npt with its summary in NAME.json."""
    command = [binary, "attach", "-p", str(os.getpid()), "--no-children", "--json"]
    command += ["-o", str(folder / f"{name}.npt")]
    log = folder / f"{name}.log"
    with open(folder / f"{name}.json", "w") as summary, open(log, "w") as messages:
        tracer = subprocess.Popen(command, stdout=summary, stderr=messages)
    try:
        while "npu-trace: tracing" not in log.read_text():
            if tracer.poll() is not None:
                raise CannotRun(f"the tracer did not start: {log.read_text().strip()}")
            time.sleep(0.05)
        yield
    finally:
        tracer.send_signal(signal.SIGINT)
        tracer.wait()
    if tracer.returncode != 0:
        raise CannotRun(f"the tracer failed: {log.read_text().strip()}")


def measure(binary: str, folder: Path) -> None:
    training = Training()
    cuda = training.torch.cuda
    folder.mkdir(parents=True, exist_ok=True)
    training.step()
    doctor = subprocess.run([binary, "doctor", "-p", str(os.getpid())], stdout=subprocess.PIPE)
    (folder / "doctor.txt").write_bytes(doctor.stdout)
    if doctor.returncode != 0:
        raise CannotRun(f"npu-trace doctor found a problem:\n{doctor.stdout.decode()}")

    # Timing comes first, because a process stays slower once CUPTI has started in it.
    untraced = training.seconds_per_step()
    with attached(binary, folder, "timed"):
        traced = training.seconds_per_step()

    # With its cache emptied, PyTorch has to ask the driver for memory again.
    cuda.empty_cache()
    reserved_before = cuda.memory_reserved()
    with attached(binary, folder, "profiled"):
        training.profile(folder / "pytorch.json")
    figures = {
        "gpu": cuda.get_device_name(),
        "pytorch": training.torch.__version__,
        "reserved_growth_bytes": cuda.memory_reserved() - reserved_before,
        "untraced_step_seconds": untraced,
        "traced_step_seconds": traced,
    }
    (folder / "job.json").write_text(json.dumps(figures))
    export = [binary, "export", str(folder / "profiled.npt"), "--format", "jsonl"]
    subprocess.run([*export, "-o", str(folder / "profiled.jsonl")], check=True)


def bare(name: str) -> str:
    """A function's name without its types, which two demanglers spell differently."""
    name = name.replace("(anonymous namespace)", "anonymous")
    return re.split(r"[<(]", name)[0].removeprefix("void ")


def total(rows: list[Any], field: str) -> int | None:
    values = [row[field] for row in rows]
    return None if None in values else int(sum(values))


def equal(name: str, traced: Any, pytorch: Any) -> Check:
    return Check(name, traced == pytorch, traced, pytorch)


def compare_kernels(kernels: list[Any], rows: list[Any], events: list[Any]) -> Iterator[Check]:
    launches = total(rows, "launches")
    yield Check("launches", launches == len(events) != 0, launches, len(events))
    # A library that launches through the driver's private tables would show up here.
    joined = [kernel for kernel in kernels if kernel["join"] == "exact"]
    yield equal("launches joined to a call", len(joined), len(events))

    ours = Counter((kernel["profiler_correlation_id"], bare(kernel["name"])) for kernel in kernels)
    theirs = Counter((event["args"]["correlation"], bare(event["name"])) for event in events)
    only_ours = sorted({name for _, name in ours - theirs})
    only_theirs = sorted({name for _, name in theirs - ours})
    yield Check("kernel names that differ", ours == theirs, only_ours, only_theirs)

    traced_ns = total(rows, "device_ns")
    profiled_ns = round(sum(event["dur"] for event in events) * 1000)
    # Older PyTorch cuts each duration to whole microseconds.
    rounded = all(isinstance(event["dur"], int) for event in events)
    slack = profiled_ns * DEVICE_TIME_TOLERANCE + (1000 * len(events) if rounded else 0)
    is_close = traced_ns is not None and abs(traced_ns - profiled_ns) <= slack
    yield Check("device time (ns)", is_close, traced_ns, profiled_ns)


def compare(folder: Path, job: Any) -> Iterator[Check]:
    summary = json.loads((folder / "profiled.json").read_text())
    records = map(json.loads, (folder / "profiled.jsonl").read_text().splitlines())
    events = json.loads((folder / "pytorch.json").read_text())["traceEvents"]

    yield equal("complete coverage", summary["coverage"]["complete"], True)
    kernels = [record for record in records if record["type"] == "kernel"]
    kernel_events = [event for event in events if event.get("cat") == "kernel"]
    yield from compare_kernels(kernels, summary["kernels"], kernel_events)

    copies = [event for event in events if event.get("cat") == "gpu_memcpy"]
    for direction, label in ("host_to_device", "HtoD"), ("device_to_host", "DtoH"):
        rows = [row for row in summary["copies"] if row["direction"] == direction]
        profiled = sum(event["args"]["bytes"] for event in copies if label in event["name"])
        yield equal(f"bytes {direction}", total(rows, "bytes"), profiled)

    memory = [row for row in summary["memory"] if row["kind"] == "device"]
    yield equal("device memory growth", total(memory, "live_bytes"), job["reserved_growth_bytes"])


def report(folder: Path) -> bool:
    job = json.loads((folder / "job.json").read_text())
    checks = list(compare(folder, job))
    for check in checks:
        verdict = "ok" if check.ok else "FAILED"
        print(f"{verdict:7}{check.name}: traced {check.traced}, PyTorch {check.pytorch}")
    slowdown = job["traced_step_seconds"] / job["untraced_step_seconds"] - 1
    print(f"slowdown {slowdown:.1%}, on steps of {job['untraced_step_seconds'] * 1000:.2f} ms")

    ok = all(check.ok for check in checks)
    results = {"ok": ok, **job, "slowdown": slowdown, "checks": [asdict(it) for it in checks]}
    (folder / "results.json").write_text(json.dumps(results, indent=2) + "\n")
    print(f"recordings and results are in {folder}")
    return ok


def main() -> int:
    parser = argparse.ArgumentParser(prog="check-gpu", description=__doc__)
    mode = parser.add_mutually_exclusive_group(required=True)
    mode.add_argument("binary", nargs="?", help="the npu-trace to check")
    mode.add_argument("--saved", action="store_true", help="compare an earlier run's files again")
    parser.add_argument("-o", "--output", type=Path, default=Path("check-gpu-results"))
    options = parser.parse_args()
    try:
        if not options.saved:
            measure(options.binary, options.output)
        return 0 if report(options.output) else 1
    except (CannotRun, OSError, subprocess.CalledProcessError) as error:
        print(f"check-gpu: {error}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
