"""What can be compared, and how each kind of comparison runs."""

import json
import math
import shlex
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from operations import BenchRow, Operation
from results import Results, Row
from steps import Trainer, Training

RIVALS = {"gemm": "cuBLAS", "conv": "cuDNN", "pool": "PyTorch's pooling"}


@dataclass(frozen=True)
class Setup:
    binary: str
    device: str  # "cuda", or "cpu" beside the simulator
    seconds: float  # for one operation

    @property
    def step_seconds(self) -> float:
        return 4 * self.seconds

    def ringtrain(self, words: str) -> dict[str, Any]:
        line = [self.binary, *shlex.split(words), "--devices", "0" if self.device == "cuda" else "sim", "--json"]
        done = subprocess.run(line, capture_output=True, text=True, check=False)
        if done.returncode:
            raise ChildProcessError(f"{shlex.join(line)}\n{done.stderr}")
        document: dict[str, Any] = json.loads(done.stdout)
        return document


@dataclass(frozen=True)
class Kernels:
    """The rows of one `ringtrain bench`. With a `total`, they are layers, and their sum is the headline."""

    kind: str
    flags: str
    precision: str = "bf16"
    total: str = ""

    def trainings(self) -> list[Training]:
        return []

    def row(self, measured: BenchRow, their_ms: float) -> Row:
        work = f"{self.precision} {measured['operation']} {measured['shape']}"
        if self.kind == "gemm" and not self.total:
            tflops = measured["tflops"]
            return Row(work, RIVALS[self.kind], "TFLOP/s", tflops, tflops * measured["ms"] / their_ms)
        if self.kind != "gemm":
            work += f", {measured['window_h']}x{measured['window_w']} stride {measured['stride']}"
        return Row(f"{work}, {measured['pass']}", RIVALS[self.kind], "ms", measured["ms"], their_ms, not self.total)

    def run(self, setup: Setup, trainers: dict[Training, Trainer]) -> Iterator[Row]:
        document = setup.ringtrain(
            f"bench {self.kind} {self.flags} --precision {self.precision} --seconds {setup.seconds}"
        )
        dtype, their_total = torch.bfloat16 if self.precision == "bf16" else torch.float32, 0.0
        for measured in document["rows"]:
            their_ms = Operation(measured, dtype, setup.device).time_ms(setup.seconds)
            their_total += measured["count"] * their_ms
            yield self.row(measured, their_ms)
        torch.cuda.empty_cache()
        if self.total:
            yield Row(self.total, RIVALS[self.kind], "ms", document["total_ms"], their_total)


@dataclass(frozen=True)
class Steps:
    """Whole training steps of one model, against eager PyTorch and perhaps against torch.compile."""

    model: str
    batch: int
    compiled: bool = False
    lower_tier: str = ""  # also held against eager PyTorch

    def trainings(self) -> list[Training]:
        return [Training(self.model, self.batch, compiled) for compiled in (False, True)[: 1 + self.compiled]]

    def our_rate(self, setup: Setup, their_rate: float, kernels: str) -> float:
        """Twice PyTorch's number of steps, so that a faster run is still as long."""
        steps = 2 * math.ceil(setup.step_seconds * 4 / 3 * their_rate / self.batch)
        flags = f"--model {self.model} --batch-size {self.batch} --steps {steps} --kernels {kernels}"
        document = setup.ringtrain(f"train {flags} --data synthetic --momentum 0.9 --no-eval --workers 1")
        return float(document["images_per_second"])

    def run(self, setup: Setup, trainers: dict[Training, Trainer]) -> Iterator[Row]:
        work, (eager, *compiled) = f"{self.model}, batch {self.batch}", self.trainings()
        eager_rate = trainers[eager].images_per_second()
        ours = self.our_rate(setup, eager_rate, "auto")
        yield Row(work, "eager", "images/s", ours, eager_rate)
        for training in compiled:
            yield Row(work, "torch.compile", "images/s", ours, trainers[training].images_per_second())
        if self.lower_tier:
            ours = self.our_rate(setup, eager_rate, self.lower_tier)
            yield Row(f"{work}, --kernels {self.lower_tier}", "eager", "images/s", ours, eager_rate)


Comparison = Kernels | Steps
VGG16, RESNET50 = "--model vgg16 --batch-size 64", "--model resnet50 --batch-size 256"

SECTIONS: dict[str, list[Comparison]] = {
    "vgg16": [Steps("vgg16", 64, compiled=True, lower_tier="mma")],
    "resnet50": [Steps("resnet50", 256, compiled=True)],
    "models": [Steps("resnet18", 256), Steps("alexnet", 256)],
    "batches": [Steps("vgg16", batch) for batch in (32, 50, 100, 128)],
    "gemm": [
        Kernels("gemm", "--shape 4096x4096x4096,8192x8192x8192"),
        Kernels("gemm", "--shape 4096x4096x4096", "fp32"),
    ],
    "conv": [Kernels("conv", VGG16, total="vgg16's convolutions, batch 64")],
    "resnet-conv": [Kernels("conv", RESNET50, total="resnet50's convolutions, batch 256")],
    "pool": [
        Kernels("pool", VGG16, total="vgg16's pools, batch 64"),
        Kernels("pool", RESNET50, total="resnet50's pools, batch 256"),
    ],
}


def prepare(comparisons: list[Comparison], setup: Setup) -> dict[Training, Trainer]:
    """Returns when every trainer has compiled, so that nothing competes with the timing."""
    start, trainings = time.monotonic(), [training for comparison in comparisons for training in comparison.trainings()]
    trainers = {training: Trainer(training, setup.device, setup.step_seconds) for training in trainings}
    for training, trainer in trainers.items():
        state = trainer.receive() or "failed"
        print(f"{training}: {state} after {time.monotonic() - start:.0f} s", file=sys.stderr, flush=True)
    return trainers


def compare(comparisons: list[Comparison], setup: Setup, results: Results) -> bool:
    """A comparison that fails is reported, and the others still run."""
    torch.backends.cudnn.benchmark = True
    torch.set_float32_matmul_precision("highest")
    trainers, complete = prepare(comparisons, setup), True
    try:
        for comparison in comparisons:
            try:
                for row in comparison.run(setup, trainers):
                    results.add(row)
            except (OSError, RuntimeError) as error:
                print(f"{comparison} failed: {error}", file=sys.stderr, flush=True)
                complete = False
    finally:
        for trainer in trainers.values():
            trainer.stop()
    return complete
