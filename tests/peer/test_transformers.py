"""ViT and ConvNeXt against timm's own modules, and the layers that those lack against PyTorch's."""

import re
from collections.abc import Callable
from statistics import fmean
from typing import Any

import pytest
import reference
import timm
import torch
from binary import FP32, Ringtrain
from reference import Recipe, assert_within, errors, state_of
from samples import Samples
from torch import Tensor, nn
from translate import built_in, input_shape

CLASSES = 4


def with_text(network: nn.Module, text: str) -> Any:
    """Moves every parameter off its first value, at which scales of 1e-6 would hide whole blocks."""
    with torch.no_grad():
        for parameter in network.parameters():
            inputs = parameter[0].numel()
            parameter.add_(torch.randn_like(parameter), alpha=0.2 if inputs == 1 else inputs**-0.5)
    network.text = text  # type: ignore[assignment]
    return network


def narrowed(name: str, divisor: int, size: str) -> str:
    text = re.sub(r"(out|groups)=(\d+)", lambda key: f"{key[1]}={int(key[2]) // divisor}", built_in(name))
    return text.replace("224x224", size)


def small_vit() -> Any:
    text = narrowed("vit_small_patch16_224", 8, "64x80")
    network = timm.create_model("vit_small_patch16_224", num_classes=CLASSES, embed_dim=48, img_size=(64, 80))
    return with_text(network, text)


def small_convnext() -> Any:
    """The narrower stages have channels that fill no whole vector."""
    network = timm.create_model("convnext_tiny", num_classes=CLASSES, dims=(6, 12, 24, 48))
    return with_text(network, narrowed("convnext_tiny", 16, "64x64"))


class Odd(nn.Module):
    """GroupNorm, patches that leave pixels over and need a gradient, and attention over an image's pixels."""

    TEXT = """input 3x23x31
        conv first out=10 kernel=3 bias=no
        groupnorm norm groups=2 eps=1e-3
        patches cut out=13 kernel=4
        position table
        tokenlinear qkv out=48 bias=no
        attention heads=2
        tokens first=3 count=0
        globalpool
        linear head out=classes
        """

    def __init__(self) -> None:
        super().__init__()
        self.first, self.norm = nn.Conv2d(3, 10, 3, bias=False), nn.GroupNorm(2, 10, eps=1e-3)
        self.cut, self.table = nn.Conv2d(10, 13, 4, 4), nn.Parameter(torch.randn(1, 35, 13))
        self.qkv, self.head = nn.Linear(13, 48, bias=False), nn.Linear(16, CLASSES)

    def forward(self, x: Tensor) -> Tensor:
        tokens = self.cut(self.norm(self.first(x))).flatten(2).transpose(1, 2) + self.table
        q, k, v = self.qkv(tokens).unflatten(2, (3, 2, 8)).permute(2, 0, 3, 1, 4)
        mixed = nn.functional.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)
        logits: Tensor = self.head(mixed[:, 3:].mean(1))
        return logits


def odd() -> Any:
    return with_text(Odd(), Odd.TEXT)


SMALL = [odd, *(pytest.param(make, marks=pytest.mark.slow) for make in (small_vit, small_convnext))]


@pytest.mark.parametrize(("workers", "flags"), [(1, []), (3, []), (1, ["--no-fusion"])])
@pytest.mark.parametrize("make", SMALL)
def test_gradients(ringtrain: Ringtrain, make: Callable[[], Any], workers: int, flags: list[str]) -> None:
    """One step of plain SGD on a short batch: on three workers, shards of 3, 2 and 0 images."""
    network = make()
    samples = Samples.draw(5, input_shape(network.text), CLASSES)
    recipe = Recipe(batch_size=3 if workers > 1 else 6, steps=1, lr=16)
    got = ringtrain.train(network, samples, recipe, workers, [*FP32, *flags])
    want = reference.train(network, samples, recipe, workers)
    assert_within(errors(state_of(network), got.state, want.state), 0.001)
    assert got.final_loss == pytest.approx(want.final_loss, rel=1e-4)


def bf16_errors(ringtrain: Ringtrain, network: Any) -> tuple[dict[str, float], dict[str, float]]:
    """Ours and autocast's, against fp32. One label keeps the samples' gradients from cancelling."""
    samples = Samples.draw(16, input_shape(network.text), CLASSES)
    samples.labels[samples.labels != CLASSES - 1] = 0
    start, recipe, device = state_of(network), Recipe(batch_size=16, steps=1, lr=16), ringtrain.torch_device
    exact = reference.train(network, samples, recipe, dtype=torch.float32, device=device)
    autocast = reference.train(network, samples, recipe, dtype=torch.bfloat16, device=device)
    got = ringtrain.train(network, samples, recipe, flags=["--precision", "bf16"])
    return errors(start, got.state, exact.state), errors(start, autocast.state, exact.state)


@pytest.mark.parametrize("make", SMALL)
def test_bf16_gradients(ringtrain: Ringtrain, make: Callable[[], Any]) -> None:
    """Each tensor is as close to fp32 as autocast's, within a factor of 2. Some have six values, whose error varies
    several times over from one draw of weights and images to the next. So each side's is the mean of eight draws."""
    sides = zip(*(bf16_errors(ringtrain, make()) for _ in range(8)), strict=True)
    ours, theirs = ({name: fmean(draw[name] for draw in side) for name in side[0]} for side in sides)
    ratios = sorted(ours[name] / theirs[name] for name in ours)
    print(f"error over autocast's: median {ratios[len(ratios) // 2]:.2f}, largest {ratios[-1]:.2f}")
    assert_within(ours, {name: 2 * error for name, error in theirs.items()})
