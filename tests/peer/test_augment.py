"""Each augmentation against torchvision's, in distribution.

The images are read back from training itself. Every sample is its own class, and a linear layer starts at zero with a
rate too small to move its logits. A class's weights then end as the sum of the images under their shares of its label,
less a part that all classes have, and that one spare class shows.
"""

import math
from collections.abc import Callable

import numpy as np
import pytest
import torch
from binary import FP32, Ringtrain
from safetensors.torch import load_file, save_file
from torch import Tensor
from torchvision.transforms import InterpolationMode, v2

COUNT, SIDE, RATE = 1200, 16, 1e-9
Transform = Callable[[Tensor], Tensor]


def picture() -> Tensor:
    """No two flips or turns of it are alike, and its colours are strong enough to be clipped."""
    y, x = torch.meshgrid(torch.linspace(0, 1, SIDE), torch.linspace(0, 1, SIDE), indexing="ij")
    return (255 * torch.stack([0.1 + 0.85 * x, 0.2 + 0.7 * y * y, 0.5 + 0.4 * torch.sin(5 * x + 3 * y)])).round() / 255


def ours(ringtrain: Ringtrain, images: Tensor, batch: int, flags: str) -> Tensor:
    folder, pixels = ringtrain.folder, (255 * images).round().byte().permute(0, 2, 3, 1).numpy()
    np.savez(folder / "data.npz", x_train=pixels, y_train=np.arange(COUNT), x_test=pixels[:1], y_test=[0])
    (folder / "probe.model").write_text(f"input 3x{SIDE}x{SIDE}\nlinear fc out={COUNT + 1}\n")
    zeros = {"fc.weight": torch.zeros(COUNT + 1, images[0].numel()), "fc.bias": torch.zeros(COUNT + 1)}
    save_file(zeros, folder / "zeros")
    files = f"--model {folder}/probe.model --data {folder}/data.npz --init {folder}/zeros --save {folder}/end"
    recipe = f"--batch-size {batch} --epochs 1 --optimizer sgd --lr {RATE} --mean 0 --std 1 --no-shuffle --no-eval"
    ringtrain.run("train", *f"{files} {recipe} {flags}".split(), *FP32)
    weights = load_file(folder / "end")["fc.weight"]
    return ((weights[:-1] - weights[-1]) * batch / RATE).view_as(images)


def features(images: Tensor) -> Tensor:
    flat = images.flatten(1)
    directions = torch.randn(flat.shape[1], 12, generator=torch.Generator().manual_seed(1)) / flat.shape[1] ** 0.5
    halves = images.reshape(-1, 3, 2, SIDE // 2, 2, SIDE // 2).mean((1, 3, 5)).flatten(1)
    spreads = torch.stack([flat.std(1), images.std(1).mean((1, 2)), (flat.abs() < 1e-3).float().mean(1)], 1)
    return torch.cat([images.mean((2, 3)), halves, spreads, flat @ directions], 1)


def distance(a: Tensor, b: Tensor) -> float:
    """The largest Kolmogorov-Smirnov statistic of any feature, with half a level's slack for rounding."""
    a, b = (features(images).T.sort().values.contiguous() for images in (a, b))
    rank = torch.arange(1, a.shape[1] + 1)
    gaps = [rank - torch.searchsorted(other, own + 0.002, right=True) for own, other in ((a, b), (b, a))]
    return float(torch.stack(gaps).max()) / a.shape[1]


def limit(count: int) -> float:
    """Two samples of one distribution pass this once in 20,000 features."""
    return 2.3 * math.sqrt(2 / count)


def rotation(degrees: int) -> Transform:
    transform: Transform = v2.RandomRotation(degrees, InterpolationMode.BILINEAR, fill=None)
    return transform


def resized_crop(least_area: float) -> Transform:
    """From a larger copy: torchvision rounds its box to pixels and ringtrain does not, which shows at this size."""
    transform: Transform = v2.Compose([v2.Resize(6 * SIDE), v2.RandomResizedCrop(SIDE, scale=(least_area, 1))])
    return transform


# Each with one that is nearly the same, which the comparison has to tell apart.
TRANSFORMS: dict[str, tuple[Transform, Transform]] = {
    "flip": (v2.RandomHorizontalFlip(), v2.RandomHorizontalFlip(0.3)),
    "vflip": (v2.RandomVerticalFlip(), v2.RandomVerticalFlip(0.3)),
    "crop": (v2.RandomCrop(SIDE, padding=4), v2.RandomCrop(SIDE, padding=3)),
    "resized-crop": (resized_crop(0.08), resized_crop(0.3)),
    "shift": (v2.RandomCrop(SIDE, 2, padding_mode="reflect"), v2.RandomCrop(SIDE, 2, padding_mode="edge")),
    "rotate": (rotation(15), rotation(20)),
    "color": (v2.ColorJitter(0.4, 0.4, 0.4), v2.ColorJitter(0.4, 0.4, 0.4, 0.1)),
    "erase": (v2.RandomErasing(), v2.RandomErasing(scale=(0.02, 0.2))),
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_an_augmentation(ringtrain: Ringtrain, name: str) -> None:
    images = picture().repeat(COUNT, 1, 1, 1)
    images[0] = 1 - images[0]  # a set of one image is refused
    got = ours(ringtrain, images, COUNT // 4, f"--augment {name}")
    right, wrong = (torch.stack([transform(image) for image in images]) for transform in TRANSFORMS[name])
    assert distance(got, right) < limit(COUNT) < distance(got, wrong)


def mixed(mixing: Callable[[Tensor, Tensor], tuple[Tensor, Tensor]], pair: Tensor) -> Tensor:
    draws = [mixing(pair, torch.arange(2)) for _ in range(COUNT // 2)]
    return torch.stack([torch.einsum("n,nchw->chw", labels[:, 0], images) for images, labels in draws])


@pytest.mark.parametrize(("mixup", "cutmix"), [(0.2, 0), (0, 1), pytest.param(4, 1, marks=pytest.mark.slow)])
def test_mixing_of_images_and_labels(ringtrain: Ringtrain, mixup: float, cutmix: float) -> None:
    def mixing(scale: float) -> v2.RandomChoice:
        kinds = ((v2.MixUp, mixup), (v2.CutMix, cutmix))
        return v2.RandomChoice([kind(alpha=float(scale * alpha), num_classes=2) for kind, alpha in kinds if alpha])

    pair = torch.stack([picture(), 1 - picture().flip(1)])
    got = ours(ringtrain, pair.repeat(COUNT // 2, 1, 1, 1), 2, f"--mixup {mixup} --cutmix {cutmix}")[::2]
    assert distance(got, mixed(mixing(1), pair)) < limit(COUNT // 2) < distance(got, mixed(mixing(0.25), pair))
