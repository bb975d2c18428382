"""Each built-in model, and one with odd shapes, must give PyTorch's outputs and gradients."""

from pathlib import Path

import pytest
import reference
import torch
from binary import FP32, Ringtrain
from reference import Recipe, assert_within, errors, state_of
from samples import NORMALIZATION, Samples
from torch import nn
from translate import Network, built_in, input_shape, without

BATCH = CLASSES = 4
HEAVY = [pytest.param(name, marks=pytest.mark.slow) for name in ("alexnet", "vgg16", "resnet50")]
MODELS = ["softmax", "lenet", "odd", "resnet9", "resnet18", *HEAVY]


def model_text(name: str) -> str:
    return (Path(__file__).parent / "odd.model").read_text() if name == "odd" else built_in(name)


def season(network: Network, samples: Samples) -> None:
    """Gives each BatchNorm the statistics of the data and scales of its own, as training would."""
    norms = [layer for layer in network.modules() if isinstance(layer, nn.BatchNorm2d)]
    for norm in norms:
        nn.init.uniform_(norm.weight, 0.5, 1.2)
        nn.init.uniform_(norm.bias, -0.2, 0.5)
        norm.momentum = 1
    if norms:
        with torch.no_grad():
            network(samples.inputs(norms[0].weight))


@pytest.mark.parametrize("name", MODELS)
def test_outputs(ringtrain: Ringtrain, name: str) -> None:
    text = model_text(name)
    network, samples = Network(text, CLASSES), Samples.draw(BATCH, input_shape(text), CLASSES)
    season(network, samples)
    with torch.no_grad():
        want = network.eval()(samples.inputs(next(network.parameters()))).log_softmax(1)

    model, weights = ringtrain.write(network)
    flags: list[str | Path] = ["--model", model, "--weights", weights, "--batch-size", "3", *NORMALIZATION]
    score = ringtrain.run("eval", "--data", samples.write_npz(ringtrain.folder / "data.npz"), *FP32, *flags)
    assert score["loss"] == pytest.approx(nn.functional.nll_loss(want, samples.labels).item(), rel=1e-4)
    assert score["test_accuracy"] == (want.argmax(1) == samples.labels).float().mean().item()
    if input_shape(text)[0] in (1, 3):
        got = ringtrain.probabilities(samples.write_pngs(ringtrain.folder), CLASSES, *flags).log()
        assert (got - want).abs().max() <= 0.002 * (want - want.mean(1, keepdim=True)).abs().max()


@pytest.mark.parametrize("name", MODELS)
def test_gradients(ringtrain: Ringtrain, name: str) -> None:
    """One step of plain SGD, long enough that the weights' own rounding is lost in the change.

    In a deep network some ReLUs and maxima are so near a tie that rounding decides them, and each changes the gradients
    of all layers before it. So the limit grows with what PyTorch's own fp32 loses against fp64."""
    text = without(model_text(name), "dropout")
    network, samples = Network(text, CLASSES), Samples.draw(BATCH, input_shape(text), CLASSES)
    start, recipe = state_of(network), Recipe(batch_size=BATCH, steps=1, lr=16)
    got = ringtrain.train(network, samples, recipe)
    want = reference.train(network, samples, recipe, device=ringtrain.torch_device)
    single = reference.train(network, samples, recipe, dtype=torch.float32, device=ringtrain.torch_device)

    floor = 0.03 if len(network.steps) > 16 else 0.002
    theirs = max(errors(start, single.state, want.state).values())
    print(f"PyTorch's fp32 against fp64: {theirs:.5%}")
    assert_within(errors(start, got.state, want.state), max(floor, 3 * theirs))
    assert got.final_loss == pytest.approx(want.final_loss, rel=1e-4)
