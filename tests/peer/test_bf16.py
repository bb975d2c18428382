"""bf16 gradients must be as close to true fp32 as those of PyTorch's autocast are, within a factor of 2."""

import re

import pytest
import reference
import torch
from binary import Ringtrain
from reference import Recipe, assert_within, errors, state_of
from samples import Samples
from translate import Network, built_in, input_shape, without


def shrunk(text: str) -> str:
    """The same layers, small enough for the simulator."""
    narrow = re.sub(r"out=(\d+)", lambda width: f"out={int(width[1]) // 8}", text)
    return narrow.replace("x224x224", "x32x32")


@pytest.mark.parametrize("name", ["vgg16", "resnet9"])
def test_gradients(ringtrain: Ringtrain, name: str) -> None:
    """With two labels among many outputs the samples' gradients add up. If they cancelled, both sides would be so far
    from fp32 that a real fault could hide within the factor."""
    text = without(built_in(name), "dropout").replace("out=classes", "out=1000")
    text = text if ringtrain.on_gpu else shrunk(text)
    network, samples = Network(text, 2), Samples.draw(32, input_shape(text), 2)
    start, recipe = state_of(network), Recipe(batch_size=32, steps=1, lr=1024)
    exact = reference.train(network, samples, recipe, dtype=torch.float32, device=ringtrain.torch_device)
    autocast = reference.train(network, samples, recipe, dtype=torch.bfloat16, device=ringtrain.torch_device)
    got = ringtrain.train(network, samples, recipe, flags=["--precision", "bf16"])

    ours, theirs = errors(start, got.state, exact.state), errors(start, autocast.state, exact.state)
    trained = [tensor for tensor, _ in network.named_parameters()]
    print(f"{name + ': error against fp32':34}{'ringtrain':>10}{'autocast':>10}{'ratio':>7}")
    for tensor in trained:
        print(f"{tensor:34}{ours[tensor]:10.3%}{theirs[tensor]:10.3%}{ours[tensor] / theirs[tensor]:7.2f}")
    assert_within({tensor: ours[tensor] for tensor in trained}, {tensor: 2 * theirs[tensor] for tensor in trained})
    assert got.final_loss == pytest.approx(exact.final_loss, rel=0.01)
