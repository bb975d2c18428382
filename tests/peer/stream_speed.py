"""Streams 500x375 JPEGs into ResNet-50 with ringtrain and with PyTorch's DataLoader, on the same cores and GPU.

    python tests/peer/stream_speed.py --cores 16 4

With few cores both sides wait for their input, which is then what is compared. PyTorch gets its fast path: bytes
through pinned memory, normalised on the GPU, and a bf16, channels-last model. Exits with 1 if ringtrain is slower.
"""

import argparse
import itertools
import os
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from binary import Ringtrain
from PIL import Image
from torch.utils.data import DataLoader
from torchvision import datasets, models, transforms

SIZE = (500, 375)
DISTINCT_PHOTOS = 256
CLASSES = 10
BATCH = 64
PREFETCHED_BATCHES = 2  # by each of the DataLoader's workers


def write_photo(path: Path, seed: int) -> None:
    """Detail at every scale, weaker as it gets finer, which compresses about as photos do."""
    random = np.random.default_rng(seed)
    pixels = np.full((SIZE[1], SIZE[0], 3), 128.0)
    for columns, strength in ((4, 0.5), (16, 0.3), (64, 0.2), (250, 0.15), (500, 0.08)):
        noise = Image.fromarray(random.integers(0, 256, (columns * 3 // 4, columns, 3), dtype=np.uint8))
        pixels += strength * (np.asarray(noise.resize(SIZE, Image.Resampling.BICUBIC)) - 128.0)
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(path, quality=93)


def write_set(folder: Path, count: int) -> Path:
    """Neither side keeps decoded images, so links to a few files cost them as much as distinct files would."""
    photos = [folder / f"{i}.jpg" for i in range(DISTINCT_PHOTOS)]
    with ThreadPoolExecutor() as pool:
        list(pool.map(write_photo, photos, itertools.count()))
    for split, size in (("train", count), ("val", CLASSES)):
        for i in range(size):
            path = folder / "set" / split / str(i % CLASSES) / f"{i}.jpg"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.hardlink_to(photos[i % DISTINCT_PHOTOS])
    print(f"{count} JPEGs of {sum(photo.stat().st_size for photo in photos) // len(photos) // 1000} kB on average")
    return folder / "set"


def warm_up_steps(cores: int) -> int:
    """Enough to use up what the DataLoader decoded while cuDNN chose its kernels."""
    return PREFETCHED_BATCHES * cores + 5


def time_pytorch(data: Path, cores: int, steps: int) -> float:
    augment = [transforms.RandomResizedCrop(224), transforms.RandomHorizontalFlip(), transforms.PILToTensor()]
    photos = datasets.ImageFolder(data / "train", transforms.Compose(augment))
    loader = DataLoader(
        photos, BATCH, shuffle=True, num_workers=cores, pin_memory=True, prefetch_factor=PREFETCHED_BATCHES
    )
    model = models.resnet50(num_classes=CLASSES).to("cuda", memory_format=torch.channels_last)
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


def compare(data: Path, cores: int, steps: int) -> bool:
    flags = f"--model resnet50 --batch-size {BATCH} --steps {steps} --lr 0.01 --augment resized-crop,flip"
    ours = Ringtrain(data, on_gpu=True).run("train", "--data", data, "--stream", "--no-eval", *flags.split())
    rate, waited = ours["images_per_second"], ours["input_wait_seconds"]
    theirs = time_pytorch(data, cores, steps)
    print(f"{cores:5} {rate:10.0f} {theirs:8.0f} {rate / theirs:6.2f} {waited:9.2f} {ours['input_bound']!s:>12}")
    return bool(rate >= theirs)


def main() -> int:
    permitted = sorted(os.sched_getaffinity(0))
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cores", type=int, nargs="+", default=[len(permitted)], help="a row for each count")
    parser.add_argument("--steps", type=int, default=96, help="timed steps on each side")
    options = parser.parse_args()
    if not torch.cuda.is_available() or max(options.cores) > len(permitted):
        parser.error(f"this needs a GPU that PyTorch can use, and --cores of at most {len(permitted)}")
    torch.backends.cudnn.benchmark = True

    with tempfile.TemporaryDirectory() as folder:
        # Long enough that the DataLoader's workers still have batches to fetch at the last timed step.
        data = write_set(Path(folder), BATCH * (options.steps + 2 * warm_up_steps(max(options.cores))))
        print("cores  ringtrain  PyTorch  ratio  waited s  input bound    (rates in images/s)")
        passed = True
        for cores in options.cores:
            os.sched_setaffinity(0, permitted[:cores])
            passed &= compare(data, cores, options.steps)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
