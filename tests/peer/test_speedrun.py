"""The parts of the CIFAR-10 speedrun against their formulas: Muon, layer rates, whitening, identity filters and TTA."""

import copy

import pytest
import torch
from binary import FP32, Ringtrain
from reference import Recipe, assert_within, errors, state_of
from safetensors.torch import load_file
from samples import NORMALIZATION, Samples
from torch import Tensor
from torch.nn import functional
from translate import Network

MODEL = """input 3x9x9
conv whiten out=24 kernel=2 init=whiten rate=3
gelu
conv wide out=30 kernel=3 pad=1 bias=no init=identity
maxpool kernel=2
batchnorm norm scale=fixed rate=3
gelu
conv tall out=70 kernel=1 bias=no
gelu
linear head out=classes bias=no rate=0.5
"""
RATES = {"whiten.bias": 3, "norm.bias": 3, "head.weight": 0.5}
RECIPE = Recipe(batch_size=6, steps=3, lr=0.05, optimizer="muon", momentum=0.8, weight_decay=0.1, schedule="linear")


def orthogonalize(x: Tensor, rounds: int) -> Tensor:
    x = x / x.norm()
    for _ in range(rounds):
        gram = x @ x.T
        x = 3.4445 * x + (-4.7750 * gram + 2.0315 * gram @ gram) @ x
    return x


def train_with_muon(network: Network, samples: Samples, workers: int, rescale: bool) -> dict[str, Tensor]:
    network = copy.deepcopy(network).double()
    inputs, size = samples.inputs(torch.zeros(1).double()), RECIPE.batch_size
    trained = {name: each for name, each in network.named_parameters() if name not in ("whiten.weight", "norm.weight")}
    velocities = {name: torch.zeros_like(each) for name, each in trained.items()}
    for step in range(RECIPE.steps):
        network.zero_grad()
        for shard in range(step * workers, (step + 1) * workers):
            rows = slice(shard * size, (shard + 1) * size)
            torch.autograd.backward(functional.cross_entropy(network(inputs[rows]), samples.labels[rows]) / workers)
        rate = RECIPE.lr * (1 - step / RECIPE.steps)
        for name, parameter in trained.items():
            weight, gradient, velocity = parameter.data, parameter.grad, velocities[name]
            assert gradient is not None
            if name in RATES:
                weight -= rate * velocity.mul_(RECIPE.momentum).add_(
                    RATES[name] * gradient + RECIPE.weight_decay * weight
                )
                continue
            direction = (gradient + 0.6 * velocity.mul_(0.6).add_(gradient)).flatten(1)
            if rescale:
                weight *= len(weight) ** 0.5 / weight.norm()
            gain = max(1, direction.shape[0] / direction.shape[1]) ** 0.5
            weight -= rate * (RECIPE.weight_decay * weight + gain * orthogonalize(direction, 3).view_as(weight))
    return {name: each.data for name, each in trained.items()}


@pytest.mark.parametrize(
    ("workers", "sync", "rescale"),
    [(1, "auto", True), (3, "auto", False), (3, "ring", True), (3, "chief", False), (3, "ddp", False)],
)
def test_muon(ringtrain: Ringtrain, workers: int, sync: str, rescale: bool) -> None:
    network, samples = Network(MODEL, 10), Samples.draw(54, (3, 9, 9), 10)
    start = state_of(network)
    flags = [*FP32, "--sync", sync, "--muon-momentum", "0.6", "--muon-rounds", "3"]
    got = ringtrain.train(network, samples, RECIPE, workers, flags + ["--muon-rescale"] * rescale).state
    want = train_with_muon(network, samples, workers, rescale)
    assert_within(errors(start, {name: got[name] for name in want}, want), 0.002)
    assert all(torch.equal(got[name], start[name]) for name in ("whiten.weight", "norm.weight"))


def test_first_values(ringtrain: Ringtrain) -> None:
    samples = Samples.draw(54, (3, 9, 9), 10)
    model, _ = ringtrain.write(Network(MODEL, 10))
    data, saved = samples.write_npz(ringtrain.folder / "data.npz"), ringtrain.folder / "first.safetensors"
    ringtrain.run("train", "--model", model, "--data", data, "--save", saved, *NORMALIZATION, "--freeze", "wide")
    state = load_file(saved)

    patches = functional.unfold(samples.inputs(torch.zeros(1).double()), 2).transpose(1, 2).flatten(0, 1)
    damped = patches.T @ patches / len(patches) + 5e-4 * torch.eye(12)
    filters, negatives = state["whiten.weight"].double().flatten(1).chunk(2)
    assert torch.allclose(filters @ damped @ filters.T, torch.eye(12).double(), atol=1e-4)
    assert torch.equal(negatives, -filters)
    assert torch.equal(state["wide.weight"][:24], torch.nn.init.dirac_(torch.empty(24, 24, 3, 3)))
    assert state["wide.weight"][24:].std() == pytest.approx((3 * 24 * 9) ** -0.5, rel=0.1)


def test_tta(ringtrain: Ringtrain) -> None:
    network, samples = Network(MODEL, 10).eval(), Samples.draw(10, (3, 9, 9), 10)
    for parameter in network.parameters():
        parameter.data *= 3
    model, weights = ringtrain.write(network)
    images = samples.write_pngs(ringtrain.folder)
    got = ringtrain.probabilities(images, 10, "--model", model, "--weights", weights, *NORMALIZATION, "--tta")

    inputs = samples.inputs(got)
    padded = functional.pad(inputs, (1, 1, 1, 1), "reflect")
    views = [(inputs, 0.25), (padded[:, :, :9, :9], 0.125), (padded[:, :, 2:, 2:], 0.125)]
    with torch.no_grad():
        shares = [weight * (network(view) + network(view.flip(-1))) for view, weight in views]
        want = torch.stack(shares).sum(0).softmax(1)
        assert (network(inputs).softmax(1) - want).abs().max() > 0.01
    assert torch.allclose(got, want, atol=1e-4)
