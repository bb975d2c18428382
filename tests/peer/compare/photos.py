"""JPEGs to time with, and torchvision's decoder, which on a GPU is nvJPEG."""

import itertools
import os
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torchvision.io import decode_jpeg

SIZE = (500, 375)
CLASSES = 10
SCENE_PHOTOS = 500


@cache
def scene(seed: int) -> Image.Image:
    """Detail at every scale, weaker as it gets finer, which compresses about as photos do."""
    random, size = np.random.default_rng(seed), (2 * SIZE[0], 2 * SIZE[1])
    pixels = np.full((size[1], size[0], 3), 128.0)
    for columns, strength in ((8, 0.5), (32, 0.3), (128, 0.2), (500, 0.15), (1000, 0.08)):
        noise = Image.fromarray(random.integers(0, 256, (columns * 3 // 4, columns, 3), dtype=np.uint8))
        pixels += strength * (np.asarray(noise.resize(size, Image.Resampling.BICUBIC)) - 128.0)
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def write_photo(path: Path, number: int) -> None:
    """Each is another window on a scene, so that no two files are alike."""
    top, left = divmod(number % SCENE_PHOTOS * 367, SIZE[0])
    path.parent.mkdir(parents=True, exist_ok=True)
    scene(number // SCENE_PHOTOS).crop((left, top, left + SIZE[0], top + SIZE[1])).save(path, quality=94)


def write_set(folder: Path, count: int) -> Path:
    """Distinct JPEGs of about 100 kB, in class folders."""
    splits = (("train", count), ("val", CLASSES))
    paths = [folder / split / str(i % CLASSES) / f"{i}.jpg" for split, size in splits for i in range(size)]
    with ProcessPoolExecutor() as pool:
        list(pool.map(write_photo, paths, itertools.count(), chunksize=SCENE_PHOTOS))
    return folder


@contextmanager
def on_cores(count: int) -> Iterator[None]:
    permitted = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(permitted)[:count])
    try:
        yield
    finally:
        os.sched_setaffinity(0, permitted)


def torchvision_rate(folder: Path, batch: int, device: str, seconds: float) -> float:
    """Images a second from files that are already in memory, in batches, without resizing."""
    paths = sorted((folder / "train").rglob("*.jpg"))[: 8 * batch]
    files = [torch.frombuffer(bytearray(path.read_bytes()), dtype=torch.uint8) for path in paths]
    batches = itertools.cycle(files[first : first + batch] for first in range(0, len(files), batch))

    def decode_one_batch() -> int:
        count = len(decode_jpeg(next(batches), device=device))
        if device == "cuda":
            torch.cuda.synchronize()
        return count

    decode_one_batch()
    images, start = 0, time.perf_counter()
    while images == 0 or time.perf_counter() - start < seconds:
        images += decode_one_batch()
    return images / (time.perf_counter() - start)
