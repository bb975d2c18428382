"""Trains from distinct 500x375 JPEGs of 100 kB, with --augment resized-crop,flip, on a given number of cores.

    python tests/peer/stream_speed.py --cores 4                  as a share of the rate on synthetic images
    python tests/peer/stream_speed.py --cores 16 4 --pytorch     streamed, beside PyTorch's DataLoader

Each epoch is timed whole, by the wall clock. PyTorch gets its fast path: bytes through pinned memory, normalised on
the GPU, and a bf16, channels-last model.
"""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path

import torch
from binary import Ringtrain
from torch.utils.data import DataLoader
from torchvision import datasets, models, transforms

sys.path.append(str(Path(__file__).parent / "compare"))
from photos import CLASSES, on_cores, write_set

BATCH = 256
PREFETCHED_BATCHES = 2  # by each of the DataLoader's workers
PYTORCH_STEPS = 24


def warm_up_steps(cores: int) -> int:
    """Enough to use up what the DataLoader decoded while cuDNN chose its kernels."""
    return PREFETCHED_BATCHES * cores + 5


def time_pytorch(data: Path, name: str, cores: int) -> float:
    steps = PYTORCH_STEPS
    augment = [transforms.RandomResizedCrop(224), transforms.RandomHorizontalFlip(), transforms.PILToTensor()]
    photos = datasets.ImageFolder(data / "train", transforms.Compose(augment))
    loader = DataLoader(
        photos, BATCH, shuffle=True, num_workers=cores, pin_memory=True, prefetch_factor=PREFETCHED_BATCHES
    )
    model = models.get_model(name, num_classes=CLASSES).to("cuda", memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9, fused=True)
    marks = []
    for step, (images, labels) in enumerate(loader, 1):
        inputs = images.cuda(non_blocking=True).to(torch.bfloat16, memory_format=torch.channels_last) / 64 - 2
        with torch.autocast("cuda", torch.bfloat16):
            loss = torch.nn.functional.cross_entropy(model(inputs), labels.cuda(non_blocking=True))
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        optimizer.step()
        if step in (warm_up_steps(cores), warm_up_steps(cores) + steps):
            torch.cuda.synchronize()
            marks.append(time.perf_counter())
        if len(marks) == 2:
            break
    return steps * BATCH / (marks[1] - marks[0])


def epoch_rates(data: Path, flags: str, photos: int) -> list[float]:
    result = Ringtrain(data, on_gpu=True).run("train", "--data", data, "--augment", "resized-crop,flip", *flags.split())
    return [photos / epoch["seconds"] for epoch in result["epochs"]]


def report(data: Path, model: str, cores: int, options: argparse.Namespace) -> None:
    flags = f"--model {model} --batch-size {BATCH} --lr 0.01 --momentum 0.9 --no-eval"
    synthetic = Ringtrain(data, on_gpu=True).run("train", "--data", "synthetic", "--steps", "100", *flags.split())
    first, *later = epoch_rates(data, f"{flags} --epochs 3", options.photos)
    rates = {"synthetic": synthetic["images_per_second"], "first epoch": first, "later epochs": min(later)}
    rates["never cached"] = epoch_rates(data, f"{flags} --epochs 1 --stream", options.photos)[0]
    if options.pytorch:
        rates["PyTorch"] = time_pytorch(data, model, cores)
    for work, rate in rates.items():
        print(f"{model:10} {cores:5}  {work:13} {rate:9,.0f} {rate / rates['synthetic']:7.1%}", flush=True)


def main() -> int:
    permitted = len(os.sched_getaffinity(0))
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cores", type=int, nargs="+", default=[permitted], help="rows for each count")
    parser.add_argument("--models", nargs="+", default=["resnet50", "resnet18"])
    parser.add_argument("--photos", type=int, default=24000)
    parser.add_argument("--pytorch", action="store_true", help="also time PyTorch's DataLoader")
    options = parser.parse_args()
    if not torch.cuda.is_available() or max(options.cores) > permitted:
        parser.error(f"this needs a GPU that PyTorch can use, and --cores of at most {permitted}")
    torch.backends.cudnn.benchmark = True

    with tempfile.TemporaryDirectory() as folder:
        data = write_set(Path(folder), options.photos)
        print("model      cores  work           images/s   share")
        for cores in options.cores:
            with on_cores(cores):
                for model in options.models:
                    report(data, model, cores, options)
    return 0


if __name__ == "__main__":
    sys.exit(main())
