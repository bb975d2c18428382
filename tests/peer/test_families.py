"""A small model of each convolutional family must train as in PyTorch, and the built-in ones must be timm's."""

from pathlib import Path

import pytest
import reference
import timm
import torch
from binary import FP32, Ringtrain
from reference import Recipe, assert_within, errors, state_of
from safetensors.torch import load_file
from samples import NORMALIZATION, Samples
from test_models import season
from translate import Network, built_in, input_shape

FROZEN = {
    "mobile": "stem,norm,a.expand,*.bn1,b.depthwise,c.project",
    "resnext": "stem,norm,*.bn1,b.conv3",
    "dense": "stem,norm,*.norm2,first.1.norm1,first.2.conv1",
    "windows": "stem,wide_norm,doubled",
}
FAMILIES = list(FROZEN)
BUILT_IN = ["mobilenetv3_small_100", "mobilenetv3_large_100", "efficientnet_b0", "resnext50_32x4d", "densenet121"]


def seasoned(family: str, count: int, classes: int, outputs: int) -> tuple[Network, Samples]:
    text = built_in(str(Path(__file__).parent / "families" / f"{family}.model")).replace(
        "out=classes", f"out={outputs}"
    )
    network, samples = Network(text, classes), Samples.draw(count, input_shape(text), classes)
    season(network, samples)
    for norm in network.modules():
        if isinstance(norm, torch.nn.BatchNorm2d):
            norm.momentum = 0.1
    return network, samples


@pytest.mark.parametrize(("workers", "variant"), [(1, "plain"), (3, "plain"), (1, "unfused"), (1, "frozen")])
@pytest.mark.parametrize("family", FAMILIES)
def test_training(ringtrain: Ringtrain, family: str, workers: int, variant: str) -> None:
    """The last batch is short, and on three workers one shard is empty. The decay moves the shifts whose gradient a
    later BatchNorm cancels. Where a ReLU's input is within rounding of 0, PyTorch's own fp32 is further off too."""
    network, samples = seasoned(family, 19, 10, 10)
    freeze, flags = FROZEN[family] if variant == "frozen" else "", ["--no-fusion"] if variant == "unfused" else []
    recipe = Recipe(batch_size=12 // workers, steps=2, lr=0.05, weight_decay=0.05, freeze=freeze)
    got = ringtrain.train(network, samples, recipe, workers, [*FP32, *flags])
    want = reference.train(network, samples, recipe, workers)
    start = state_of(network)
    moved = [name for name in start if not torch.equal(start[name], want.state[name].float())]
    assert all(torch.equal(start[name], got.state[name]) for name in start if name not in moved)
    single = reference.train(network, samples, recipe, workers, dtype=torch.float32)
    ours, theirs = errors(start, got.state, want.state), errors(start, single.state, want.state)
    assert_within({name: ours[name] for name in moved}, {name: max(0.005, 3 * theirs[name]) for name in moved})
    assert got.final_loss == pytest.approx(want.final_loss, rel=1e-4)


@pytest.mark.slow
def test_training_with_folded_batchnorm(ringtrain: Ringtrain) -> None:
    network, samples = seasoned("expansion", 19, 10, 10)
    recipe = Recipe(batch_size=12, steps=2, lr=0.05, weight_decay=0.05)
    got = ringtrain.train(network, samples, recipe)
    want = reference.train(network, samples, recipe, device=ringtrain.torch_device)
    assert_within(errors(state_of(network), got.state, want.state), 0.005)


@pytest.mark.parametrize("family", [*FAMILIES, "expansion"])
def test_bf16_gradients(ringtrain: Ringtrain, family: str) -> None:
    """As in test_bf16.py. A tensor of a few values is too small a sample, so it may be as far off as a typical one."""
    if family == "expansion" and not ringtrain.on_gpu:
        pytest.skip("too slow without a GPU")
    network, samples = seasoned(family, 32, 2, 1000)
    start, recipe = state_of(network), Recipe(batch_size=32, steps=1, lr=64, weight_decay=1e-3)
    exact = reference.train(network, samples, recipe, dtype=torch.float32, device=ringtrain.torch_device)
    autocast = reference.train(network, samples, recipe, dtype=torch.bfloat16, device=ringtrain.torch_device)
    got = ringtrain.train(network, samples, recipe, flags=["--precision", "bf16"])

    ours, theirs = errors(start, got.state, exact.state), errors(start, autocast.state, exact.state)
    sizes = {name: parameter.numel() for name, parameter in network.named_parameters()}
    typical = torch.tensor([theirs[name] for name in sizes]).median().item()
    limits = {name: 2 * max(theirs[name], typical if size < 100 else 0) for name, size in sizes.items()}
    assert_within({name: ours[name] for name in sizes}, limits)


@pytest.mark.slow
@pytest.mark.parametrize("name", BUILT_IN)
def test_saved_weights_give_the_same_outputs_in_timm(ringtrain: Ringtrain, name: str) -> None:
    model, saved = ringtrain.folder / "small.model", ringtrain.folder / "saved.safetensors"
    model.write_text(built_in(name).replace("3x224x224", "3x64x64"))
    samples = Samples.draw(4, (3, 64, 64), 4)
    data = samples.write_npz(ringtrain.folder / "data.npz")
    flags: list[str | Path] = ["--model", model, "--data", data, "--batch-size", "4", *NORMALIZATION, *FP32]
    ringtrain.run("train", *flags, "--steps", "1", "--lr", "1e-9", "--no-eval", "--save", saved)
    theirs = timm.create_model(name, num_classes=4)
    theirs.load_state_dict(load_file(saved), strict=True)

    loss = ringtrain.run("train", *flags, "--steps", "1", "--no-eval", "--init", saved)["final_loss"]
    with torch.no_grad():
        want = torch.nn.functional.cross_entropy(theirs(samples.inputs(next(theirs.parameters()))), samples.labels)
    assert loss == pytest.approx(want.item(), rel=1e-3)
