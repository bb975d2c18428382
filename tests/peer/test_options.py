"""The pointwise layers, and the options that change the update, against PyTorch under every exchange scheme."""

from dataclasses import replace
from pathlib import Path

import pytest
import reference
import torch
from binary import FP32, Ringtrain
from reference import Recipe, assert_within, errors, state_of
from samples import Samples
from translate import Network, input_shape

MODEL = (Path(__file__).parent / "pointwise.model").read_text()
SGD = Recipe(batch_size=4, steps=4, lr=0.05, momentum=0.9, weight_decay=0.01)

RECIPES = {
    "plain": SGD,
    "frozen-backbone": replace(SGD, freeze="backbone"),
    "frozen-middle": replace(SGD, freeze="late,many,norm.bias,hid*.weight"),
    "groups": replace(SGD, backbone_lr_scale=0.3, decay="matrices", weight_decay=0.2, lr=0.2),
    "clip": replace(SGD, clip_grad=0.3),
    "accumulate": replace(SGD, accumulate=2),
    "sync-batchnorm": replace(SGD, sync_batchnorm="yes"),
    "ema": replace(SGD, ema=0.7),
    "all": replace(SGD, freeze="left", backbone_lr_scale=0.5, decay="matrices", clip_grad=0.5, accumulate=2, ema=0.6),
}


# Each option alone under the schemes other than auto is left to the slow run.
CASES = [
    pytest.param(name, workers, sync, marks=[] if sync == "auto" or name == "all" else [pytest.mark.slow])
    for name in RECIPES
    for workers, sync in [(1, "auto"), (3, "auto"), (3, "ring"), (3, "chief"), (3, "ddp")]
]


@pytest.mark.parametrize(("name", "workers", "sync"), CASES)
def test_options(ringtrain: Ringtrain, name: str, workers: int, sync: str) -> None:
    """With 30 images, the last batch of an epoch is short."""
    network, samples = Network(MODEL, 10), Samples.draw(30, input_shape(MODEL), 10)
    for module in network.modules():  # near 1, fp32 would round a small change of a scale away
        if isinstance(module, torch.nn.BatchNorm2d):
            torch.nn.init.uniform_(module.weight, 0.2, 0.6)
    start = state_of(network)
    got = ringtrain.train(network, samples, RECIPES[name], workers, [*FP32, "--sync", sync])
    want = reference.train(network, samples, RECIPES[name], workers)

    frozen = {key for key in start if torch.equal(start[key].double(), want.state[key])}
    assert bool(frozen) == bool(RECIPES[name].freeze)
    assert all(torch.equal(got.state[key], start[key]) for key in frozen)
    found = errors(start, got.state, want.state)
    # A vector that does not decay may move by so little that fp32's rounding shows, in PyTorch too.
    rounding = errors(start, reference.train(network, samples, RECIPES[name], workers, torch.float32).state, want.state)
    limits = {key: 0.002 + 2 * rounding[key] for key in found.keys() - frozen}
    assert all(limit < 0.05 for limit in limits.values())
    assert_within({key: found[key] for key in limits}, limits)
    assert got.final_loss == pytest.approx(want.final_loss, rel=1e-4)
