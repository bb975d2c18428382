"""From the same weights and data, a few fp32 steps must end on PyTorch's weights."""

from collections.abc import Sequence
from pathlib import Path

import pytest
import reference
from binary import FP32, Ringtrain
from reference import Recipe, assert_within, errors, state_of
from samples import Samples
from translate import Network, built_in, input_shape

TOLERANCE = 0.002  # of each tensor's change
ODD = (Path(__file__).parent / "odd.model").read_text()


def compare(ringtrain: Ringtrain, text: str, count: int, recipe: Recipe, workers: int, flags: Sequence[str]) -> None:
    network, samples = Network(text, 10), Samples.draw(count, input_shape(text), 10)
    got = ringtrain.train(network, samples, recipe, workers, [*FP32, *flags])
    want = reference.train(network, samples, recipe, workers)
    assert_within(errors(state_of(network), got.state, want.state), TOLERANCE)
    assert got.final_loss == pytest.approx(want.final_loss, rel=1e-4)


@pytest.mark.parametrize(
    ("workers", "flags"),
    [
        (1, ""),
        (3, "--sync ring --transport peer"),
        (3, "--sync chief"),
        (3, "--sync auto"),
        (8, "--sync ring --transport host"),
        (8, "--sync auto"),
    ],
)
def test_workers(ringtrain: Ringtrain, workers: int, flags: str) -> None:
    """An epoch's last batch has 11 images: on eight workers, shards of 3, 3, 3, 2 and four empty ones."""
    recipe = Recipe(batch_size=24 // workers, steps=5, lr=0.05, momentum=0.9, weight_decay=5e-4)
    compare(ringtrain, built_in("lenet"), 59, recipe, workers, flags.split())


RECIPES = {
    "adamw": Recipe(batch_size=5, steps=6, lr=0.002, optimizer="adamw", weight_decay=0.1),
    "nesterov-step": Recipe(batch_size=5, steps=6, lr=0.05, momentum=0.8, nesterov=True, schedule="step"),
    "smooth-cosine": Recipe(batch_size=5, steps=7, lr=0.05, label_smoothing=0.2, schedule="cosine", warmup_epochs=1),
}


@pytest.mark.parametrize("workers", [1, 3])
@pytest.mark.parametrize("recipe", RECIPES)
def test_recipes_on_odd_shapes(ringtrain: Ringtrain, recipe: str, workers: int) -> None:
    """BatchNorm's running statistics are among the tensors, and its last groups are short or empty."""
    compare(ringtrain, ODD, 23, RECIPES[recipe], workers, [])


def test_unfused(ringtrain: Ringtrain) -> None:
    compare(ringtrain, ODD, 23, RECIPES["nesterov-step"], 1, ["--no-fusion"])
