"""What can be compared, and how each kind of comparison runs."""

import json
import math
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from agreement import gradient_errors
from operations import BenchRow, Operation
from photos import on_cores, torchvision_rate, write_set
from results import Results, Row
from steps import SIDE, Measured, Trainer, Training

RIVALS = {
    "gemm": "cuBLAS",
    "conv": "cuDNN",
    "pool": "PyTorch's pooling",
    "attention": "cuDNN",
    "layernorm": "PyTorch's LayerNorm",
}

ROUNDING = {"bf16": 5e-3, "fp32": 1e-4}  # what an error may have beyond twice PyTorch's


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
    checked: bool = False  # compare each layer's results too

    def trainings(self) -> list[Training]:
        return []

    def layer(self, measured: BenchRow) -> str:
        work = f"{self.precision} {measured['operation']} {measured['shape']}"
        if self.kind in ("conv", "pool"):
            work += f", {measured['window_h']}x{measured['window_w']} stride {measured['stride']}"
            work += f" in {measured['groups']} groups" if measured["groups"] > 1 else ""
        return work

    def row(self, measured: BenchRow, their_ms: float) -> Row:
        work, rival = self.layer(measured), RIVALS[self.kind]
        if self.kind == "gemm" and not self.total and "--pass" not in self.flags:
            return Row(work, rival, "TFLOP/s", measured["tflops"], measured["tflops"] * measured["ms"] / their_ms)
        return Row(f"{work}, {measured['pass']}", rival, "ms", measured["ms"], their_ms, not self.total)

    def check(self, setup: Setup, rows: list[BenchRow]) -> Iterator[Row]:
        differing = []
        for work, measured in {self.layer(measured): measured for measured in rows}.items():
            ours, theirs = gradient_errors(measured, self.precision, setup.device, setup.ringtrain)
            yield Row(f"{work}, gradients", RIVALS[self.kind], "% error", 100 * ours, 100 * theirs, headline=False)
            if not ours <= 2 * theirs + ROUNDING[self.precision]:
                differing.append(work)
        if differing:
            raise RuntimeError(f"rounding does not explain the results of {'; '.join(differing)}")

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
        if self.checked:
            yield from self.check(setup, document["rows"])


@dataclass(frozen=True)
class Steps:
    """Whole training steps of one model, against eager PyTorch, torch.compile or both."""

    model: str
    batch: int
    compiled: bool = False
    lower_tier: str = ""  # also held against eager PyTorch
    optimizer: str = "sgd"
    side: int = SIDE
    eager: bool = True

    def trainings(self) -> list[Training]:
        kinds = [False] * self.eager + [True] * self.compiled
        return [Training(self.model, self.batch, compiled, self.optimizer, self.side) for compiled in kinds]

    def ours(self, setup: Setup, their_rate: float, kernels: str) -> Measured:
        """Twice PyTorch's number of steps, so that a faster run is still as long."""
        steps = 2 * math.ceil(setup.step_seconds * 4 / 3 * their_rate / self.batch)
        flags = f"--model {self.model} --batch-size {self.batch} --steps {steps} --kernels {kernels}"
        flags += " --optimizer adamw" if self.optimizer == "adamw" else " --optimizer sgd --momentum 0.9"
        flags += f" --image-size {self.side}" if self.side != SIDE else ""
        document = setup.ringtrain(f"train {flags} --data synthetic --no-eval --workers 1")
        return Measured(document["images_per_second"], document["peak_device_bytes"])

    def run(self, setup: Setup, trainers: dict[Training, Trainer]) -> Iterator[Row]:
        work = f"{self.model}{f' at {self.side}' if self.side != SIDE else ''}, batch {self.batch}"
        theirs = {training.compiled: trainers[training].measure() for training in self.trainings()}
        their_rate = min(measured.images_per_second for measured in theirs.values())
        ours = self.ours(setup, their_rate, "auto")
        for compiled, measured in theirs.items():
            rival = "torch.compile" if compiled else "eager"
            yield Row(work, rival, "images/s", ours.images_per_second, measured.images_per_second)
            if compiled and measured.peak_bytes:
                yield Row(f"{work}, memory", rival, "GB", ours.peak_bytes / 1e9, measured.peak_bytes / 1e9, False)
        if self.lower_tier:
            rate = self.ours(setup, their_rate, self.lower_tier).images_per_second
            yield Row(
                f"{work}, --kernels {self.lower_tier}", "eager", "images/s", rate, theirs[False].images_per_second
            )


def backbone(model: str, batch: int, optimizer: str = "sgd") -> Steps:
    return Steps(model, batch, compiled=True, lower_tier="mma", optimizer=optimizer)


@dataclass(frozen=True)
class Decoding:
    """JPEGs of 500x375. ringtrain also resizes them, and in the second row it also reads the files."""

    batch: int
    photos: int
    cores: int = 4

    def trainings(self) -> list[Training]:
        return []

    def run(self, setup: Setup, trainers: dict[Training, Trainer]) -> Iterator[Row]:
        with tempfile.TemporaryDirectory() as folder:
            data = write_set(Path(folder), self.photos)
            with on_cores(self.cores):
                rows = setup.ringtrain(f"decode --data {data} --batch-size {self.batch} --seconds {setup.seconds}")[
                    "rows"
                ]
                theirs = torchvision_rate(data, self.batch, setup.device, setup.step_seconds)
        ours = {row["part"]: row["images_per_second"] for row in rows}
        work = f"JPEG decoding, batch {self.batch}"
        yield Row(f"{work}, kernels alone", "nvJPEG", "images/s", ours["kernels"], theirs, headline=False)
        yield Row(f"{work}, from files on {self.cores} cores", "nvJPEG", "images/s", ours["gpu"], theirs)


Comparison = Kernels | Steps | Decoding
VGG16, RESNET50 = "--model vgg16 --batch-size 64", "--model resnet50 --batch-size 256"

SECTIONS: dict[str, list[Comparison]] = {
    "vgg16": [Steps("vgg16", 64, compiled=True, lower_tier="mma")],
    "resnet50": [Steps("resnet50", 256, compiled=True)],
    "models": [Steps("resnet18", 256), Steps("alexnet", 256)],
    "batches": [Steps("vgg16", batch) for batch in (32, 50, 100, 128)],
    "mobile": [backbone("efficientnet_b0", 256), backbone("mobilenetv3_large_100", 256)],
    "grouped": [backbone("resnext50_32x4d", 256), backbone("densenet121", 256)],
    "convnext": [backbone("convnext_tiny", 256, "adamw")],
    "vit": [backbone("vit_small_patch16_224", 256, "adamw"), backbone("vit_base_patch16_224", 128, "adamw")],
    "sizes": [
        Steps("vit_small_patch16_224", 50, compiled=True, optimizer="adamw", side=384, eager=False),
        Steps("convnext_tiny", 100, compiled=True, optimizer="adamw", side=160, eager=False),
        Steps("efficientnet_b0", 50, compiled=True, side=288, eager=False),
    ],
    "more-sizes": [
        Steps("mobilenetv3_large_100", 100, compiled=True, side=160, eager=False),
        Steps("resnext50_32x4d", 50, compiled=True, side=288, eager=False),
        Steps("densenet121", 100, compiled=True, side=160, eager=False),
        Steps("vit_base_patch16_224", 100, compiled=True, optimizer="adamw", side=160, eager=False),
    ],
    "jpeg": [Decoding(256, 2048)],
    "gemm": [
        Kernels("gemm", "--shape 4096x4096x4096,8192x8192x8192"),
        Kernels("gemm", "--shape 4096x4096x4096", "fp32"),
    ],
    "conv": [Kernels("conv", VGG16, total="vgg16's convolutions, batch 64")],
    "resnet-conv": [Kernels("conv", RESNET50, total="resnet50's convolutions, batch 256")],
    "mobile-conv": [
        Kernels("conv", "--model efficientnet_b0 --batch-size 256", total="efficientnet_b0's convolutions, batch 256"),
        Kernels("conv", "--model convnext_tiny --batch-size 256", total="convnext_tiny's convolutions, batch 256"),
    ],
    "transformer": [
        Kernels("attention", "--shape 512x50x12x64,256x197x6x64,256x257x6x64,64x577x12x64,32x1370x6x64"),
        Kernels("layernorm", "--model convnext_tiny --batch-size 256", total="convnext_tiny's LayerNorms, batch 256"),
        Kernels("gemm", "--model vit_base_patch16_224 --batch-size 128", total="ViT-B's linear layers, batch 128"),
    ],
    "pool": [
        Kernels("pool", VGG16, total="vgg16's pools, batch 64"),
        Kernels("pool", RESNET50, total="resnet50's pools, batch 256"),
    ],
}


LAYERS_OF_KIND = {
    "conv": {"conv"},
    "gemm": {"linear", "tokenlinear", "patches"},
    "pool": {"maxpool", "avgpool", "globalpool"},
    "attention": {"attention"},
    "layernorm": {"layernorm"},
}


def of_model(binary: str, model: str, batch: int, precision: str) -> list[Comparison]:
    """Every layer that `bench` can time, of anything that `--model` takes."""
    lines = subprocess.check_output([binary, "show", "--model", model, "--plain"], text=True).splitlines()
    types, flags = {line.split()[0] for line in lines}, f"--model {shlex.quote(model)} --batch-size {batch}"
    kinds = [kind for kind, layers in LAYERS_OF_KIND.items() if layers & types]
    return [Kernels(kind, flags, precision, f"{model}: {kind}, batch {batch}", checked=True) for kind in kinds]


def of_shapes(path: Path, precision: str) -> list[Comparison]:
    """Each line is a kind, shapes and perhaps flags, as `bench` takes them: "conv 64x56x56x64x128 --window 1"."""
    comparisons: list[Comparison] = []
    for number, line in enumerate(path.read_text("utf-8-sig").splitlines(), 1):
        match line.partition("#")[0].split():
            case [kind, shapes, *flags] if kind in RIVALS:
                words = shlex.join(["--shape", shapes, *([] if "--pass" in line else ["--pass", "all"]), *flags])
                comparisons.append(Kernels(kind, words, precision, checked=True))
            case [_, *_]:
                raise ValueError(f"{path}:{number}: expected one of {', '.join(RIVALS)}, and then a shape")
    return comparisons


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
    torch.backends.cudnn.allow_tf32 = False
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
