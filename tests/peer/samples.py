"""Random labelled images, both as the files that ringtrain reads and as the tensors that PyTorch takes."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

MEAN, STD = 0.45, 0.25
NORMALIZATION = ["--mean", str(MEAN), "--std", str(STD)]


@dataclass(frozen=True)
class Samples:
    pixels: Tensor  # uint8, NCHW
    labels: Tensor

    @staticmethod
    def draw(count: int, shape: tuple[int, int, int], classes: int) -> "Samples":
        """Blotches under noise: pure noise would look alike to the deep layers. Every class occurs."""
        assert count >= classes
        blotches = torch.nn.functional.interpolate(torch.rand(count, shape[0], 5, 5), shape[1:], mode="bilinear")
        pixels = 255 * (0.7 * blotches + 0.3 * torch.rand(count, *shape))
        return Samples(pixels.to(torch.uint8), torch.randperm(count) % classes)

    def inputs(self, like: Tensor) -> Tensor:
        return (self.pixels.to(like) / 255 - MEAN) / STD

    def write_npz(self, path: Path) -> Path:
        """The test split repeats the training split."""
        images, labels = self.pixels.permute(0, 2, 3, 1).contiguous().numpy(), self.labels.numpy()
        np.savez(path, x_train=images, y_train=labels, x_test=images, y_test=labels)
        return path

    def write_pngs(self, folder: Path) -> list[Path]:
        paths = [folder / f"{index}.png" for index in range(len(self.pixels))]
        for path, image in zip(paths, self.pixels, strict=True):
            Image.fromarray(image.permute(1, 2, 0).squeeze(2).contiguous().numpy()).save(path)
        return paths
