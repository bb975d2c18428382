"""Metrics equal scikit-learn's, the losses and class weights PyTorch's, and TensorBoard reads the log."""

import copy
import csv
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pytest
import torch
from binary import FP32, Ringtrain
from reference import assert_within, errors, state_of
from safetensors.torch import load_file
from samples import NORMALIZATION, Samples
from sklearn import metrics
from sklearn.utils.class_weight import compute_class_weight
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch import Tensor
from torch.nn import functional
from translate import Network

Words = list[str | Path]
MODEL = "input 3x8x8\nconv c out=6 kernel=3\nrelu\nlinear fc out=classes\n"
CLASSES, COUNT, BATCH, STEPS, LR = 5, 59, 24, 5, 0.05


def uneven_samples() -> Samples:
    labels = torch.multinomial(torch.tensor([20.0, 8, 4, 2, 1]), COUNT, replacement=True)
    labels[:CLASSES] = torch.arange(CLASSES)
    return Samples(Samples.draw(COUNT, (3, 8, 8), CLASSES).pixels, labels)


def write_multi_label(folder: Path, samples: Samples, targets: Tensor) -> Words:
    """Both splits hold all the images."""
    lines = []
    for split in ("train", "test"):
        (folder / split).mkdir(parents=True)
        for path, row in zip(samples.write_pngs(folder / split), targets.tolist(), strict=True):
            lines.append(f"{split}/{path.name},{','.join(map(str, row))},{split}")
    (folder / "labels.csv").write_text("\n".join(["file,a,b,c,d,e,split", *lines]) + "\n")
    return ["--data", folder, "--multi-label", "--label-column", "a,b,c,d,e"]


def train_both(
    ringtrain: Ringtrain,
    samples: Samples,
    data: Words,
    loss_of: Callable[[Tensor, Tensor], Tensor],
    flags: str,
    workers: int,
) -> tuple[dict[str, Any], Tensor]:
    """Checks the weights and the loss, and returns ringtrain's JSON and PyTorch's logits."""
    start = Network(MODEL, CLASSES)
    model, weights = ringtrain.write(start)
    saved = ringtrain.folder / "end.safetensors"
    recipe = f"--no-shuffle --optimizer sgd --lr {LR} --steps {STEPS} --batch-size {BATCH // workers} {flags}".split()
    result = ringtrain.run(
        "train",
        "--model",
        model,
        "--init",
        weights,
        "--save",
        saved,
        *data,
        *recipe,
        *NORMALIZATION,
        *FP32,
        workers=workers,
    )

    network = copy.deepcopy(start).double()
    inputs, optimizer = samples.inputs(torch.zeros(1).double()), torch.optim.SGD(network.parameters(), LR)
    batches = torch.split(torch.arange(COUNT), BATCH)[: 2 if "--drop-last" in flags else 3]
    for step in range(STEPS):
        rows = batches[step % len(batches)]
        optimizer.zero_grad()
        loss = loss_of(network(inputs[rows]), rows)
        torch.autograd.backward(loss)
        optimizer.step()
    assert_within(errors(state_of(start), load_file(saved), state_of(network)), 0.002)
    assert result["final_loss"] == pytest.approx(loss.item(), rel=1e-4)
    return result, network(inputs).detach()


def check_classes(result: dict[str, Any], truth: Any, predicted: Any) -> None:
    want = metrics.precision_recall_fscore_support(truth, predicted, zero_division=0)
    for key, values in zip(("precision", "recall", "f1", "samples"), want, strict=True):
        assert [one[key] for one in result["classes"]] == pytest.approx(values.tolist(), abs=1e-12)
    assert result["test_accuracy"] == pytest.approx(metrics.accuracy_score(truth, predicted), abs=1e-12)


@pytest.mark.parametrize(
    ("workers", "given", "smoothing", "more"), [(1, "balanced", 0, ""), (3, "0.5,1,2,0,7", 0.1, "--drop-last")]
)
def test_class_weights_and_metrics(ringtrain: Ringtrain, workers: int, given: str, smoothing: float, more: str) -> None:
    samples = uneven_samples()
    truth = samples.labels.numpy()
    balanced = compute_class_weight("balanced", classes=np.arange(CLASSES), y=truth)
    weight = torch.tensor(balanced if given == "balanced" else np.array(given.split(","), float))

    def loss_of(logits: Tensor, rows: Tensor) -> Tensor:
        return functional.cross_entropy(logits, samples.labels[rows], weight, label_smoothing=smoothing)

    data: Words = ["--data", samples.write_npz(ringtrain.folder / "data.npz")]
    flags = f"--class-weights {given} --label-smoothing {smoothing} {more}"
    result, logits = train_both(ringtrain, samples, data, loss_of, flags, workers)
    predicted = logits.argmax(1).numpy()
    check_classes(result, truth, predicted)
    assert result["confusion"] == metrics.confusion_matrix(truth, predicted).tolist()
    assert result["balanced_accuracy"] == pytest.approx(metrics.balanced_accuracy_score(truth, predicted), abs=1e-12)


@pytest.mark.parametrize(("workers", "weighted"), [(1, False), (3, True)])
def test_multi_label(ringtrain: Ringtrain, workers: int, weighted: bool) -> None:
    samples, targets = uneven_samples(), (torch.rand(COUNT, CLASSES) < 0.4).long()
    weight = (COUNT - targets.sum(0)).double() / targets.sum(0) if weighted else None

    def loss_of(logits: Tensor, rows: Tensor) -> Tensor:
        return functional.binary_cross_entropy_with_logits(logits, targets[rows].double(), pos_weight=weight)

    data = write_multi_label(ringtrain.folder / "set", samples, targets)
    result, logits = train_both(ringtrain, samples, data, loss_of, "--class-weights balanced" * weighted, workers)
    check_classes(result, targets.numpy(), (logits > 0).long().numpy())
    assert result["mean_average_precision"] == pytest.approx(metrics.average_precision_score(targets, logits), abs=1e-9)

    saved, images = ringtrain.folder / "end.safetensors", [ringtrain.folder / "set/test" / f"{i}.png" for i in range(3)]
    assert torch.allclose(
        ringtrain.probabilities(images, CLASSES, "--weights", saved), logits[:3].sigmoid().float(), atol=1e-4
    )
    assert ringtrain.run("eval", "--weights", saved, *data, *FP32, "--score", "all")["classes"] == result["classes"]


def test_tensorboard_reads_an_unbroken_log(ringtrain: Ringtrain) -> None:
    folder = ringtrain.folder
    model, _ = ringtrain.write(Network(MODEL, CLASSES))
    files: Words = [
        "--model",
        model,
        "--data",
        uneven_samples().write_npz(folder / "data.npz"),
        "--log",
        folder / "log",
    ]
    line: Words = ["train", *files, "--checkpoint", folder / "state", "--resume", "--batch-size", "6", "--lr", "0.02"]
    ringtrain.run(*line, "--steps", "25")
    epochs = ringtrain.run(*line, "--epochs", "4")["epochs"]
    assert [epoch["step"] for epoch in epochs] == [10, 20, 30, 40]

    events = EventAccumulator(str(folder / "log")).Reload()
    rows = list(csv.DictReader((folder / "log" / "metrics.csv").read_text().splitlines()))
    for key in ("loss", "train_accuracy", "test_accuracy", "images_per_second"):
        want = pytest.approx([epoch[key] for epoch in epochs], rel=1e-6)
        assert [event.step for event in events.Scalars(key)] == [10, 20, 30, 40]
        assert [event.value for event in events.Scalars(key)] == want
        assert [float(row[key]) for row in rows] == want
    steps = [event.step for event in events.Scalars("step_loss")]
    assert steps == sorted(set(steps))
    assert steps[0] < 10
    assert steps[-1] == 40
    assert events.Scalars("learning_rate")[-1].value == pytest.approx(0.02)
