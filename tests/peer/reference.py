"""Data-parallel training as PyTorch defines it, one worker's shard after another."""

import copy
from dataclasses import dataclass, fields
from fnmatch import fnmatchcase
from itertools import cycle, islice

import torch
from samples import Samples
from torch import Tensor, nn
from torch.optim import lr_scheduler

State = dict[str, Tensor]
Batch = tuple[Tensor, Tensor]


@dataclass(frozen=True)
class Recipe:
    """Each field is the flag of the same name."""

    batch_size: int
    steps: int
    lr: float
    optimizer: str = "sgd"
    momentum: float = 0
    nesterov: bool = False
    weight_decay: float = 0
    label_smoothing: float = 0
    schedule: str = "constant"
    warmup_epochs: int = 0
    freeze: str = ""
    backbone_lr_scale: float = 1
    decay: str = "all"
    clip_grad: float = 0
    accumulate: int = 1
    ema: float = 0
    sync_batchnorm: str = "no"

    def flags(self) -> list[str]:
        given = {field.name: getattr(self, field.name) for field in fields(self)}
        flags = {f"--{name.replace('_', '-')}": value for name, value in given.items() if value}
        return [flag if value is True else f"{flag}={value}" for flag, value in flags.items()]


@dataclass(frozen=True)
class Trained:
    state: State
    final_loss: float


def state_of(network: nn.Module) -> State:
    """A copy of the weights and running statistics."""
    state = network.state_dict().items()
    return {name: tensor.to("cpu", copy=True) for name, tensor in state if tensor.is_floating_point()}


def in_backbone(network: nn.Module, name: str) -> bool:
    *_, (last, _) = network.named_parameters()
    return name.rpartition(".")[0] != last.rpartition(".")[0]


def freeze(network: nn.Module, patterns: str) -> None:
    """A BatchNorm with nothing left to train uses its running statistics."""
    for name, parameter in network.named_parameters():
        for pattern in filter(None, patterns.split(",")):
            named = fnmatchcase(name, pattern) or fnmatchcase(name, f"{pattern}.*")
            if named or (pattern == "backbone" and in_backbone(network, name)):
                parameter.requires_grad = False
    for module in network.modules():
        if isinstance(module, nn.BatchNorm2d) and not any(each.requires_grad for each in module.parameters()):
            module.eval()


def make_optimizer(network: nn.Module, recipe: Recipe) -> torch.optim.Optimizer:
    groups = [
        {
            "params": [parameter],
            "lr": recipe.lr * (recipe.backbone_lr_scale if in_backbone(network, name) else 1),
            "weight_decay": recipe.weight_decay if recipe.decay == "all" or parameter.dim() > 1 else 0,
        }
        for name, parameter in network.named_parameters()
    ]
    if recipe.optimizer == "adamw":
        return torch.optim.AdamW(groups)
    return torch.optim.SGD(groups, momentum=recipe.momentum, nesterov=recipe.nesterov)


def make_schedule(optimizer: torch.optim.Optimizer, recipe: Recipe, epoch_steps: int) -> lr_scheduler.LRScheduler:
    warmup = recipe.warmup_epochs * epoch_steps
    rest = recipe.steps - warmup
    main: lr_scheduler.LRScheduler
    if recipe.schedule == "cosine":
        main = lr_scheduler.CosineAnnealingLR(optimizer, rest)
    elif recipe.schedule == "step":
        assert rest % 3 == 0
        main = lr_scheduler.StepLR(optimizer, rest // 3, 0.1)
    else:
        main = lr_scheduler.ConstantLR(optimizer, 1)
    if not warmup:
        return main
    rise = lr_scheduler.LinearLR(optimizer, 1 / warmup, total_iters=warmup - 1)
    return lr_scheduler.SequentialLR(optimizer, [rise, main], [warmup])


def add_gradients(network: nn.Module, batch: Batch, images: int, recipe: Recipe, autocast: bool) -> float:
    """Of one micro-batch's part of the mean loss over `images`, which it returns.

    Worker 0's running statistics are the ones kept."""
    total, kept = 0.0, None
    for x, y in split(batch, recipe.batch_size) if recipe.sync_batchnorm == "no" else [batch]:
        with torch.autocast(x.device.type, torch.bfloat16, enabled=autocast):
            losses = nn.functional.cross_entropy(network(x), y, reduction="sum", label_smoothing=recipe.label_smoothing)
        torch.autograd.backward(losses / images)
        total += losses.item() / images
        kept = kept or [buffer.clone() for buffer in network.buffers()]
    for buffer, first in zip(network.buffers(), kept or [], strict=True):
        buffer.copy_(first)
    return total


def split(batch: Batch, size: int) -> list[Batch]:
    return list(zip(torch.split(batch[0], size), torch.split(batch[1], size), strict=True))


def train(
    network: nn.Module,
    samples: Samples,
    recipe: Recipe,
    workers: int = 1,
    dtype: torch.dtype = torch.float64,
    device: str = "cpu",
) -> Trained:
    """Leaves `network` as it is. bfloat16 means autocast over fp32 weights."""
    autocast = dtype == torch.bfloat16
    network = copy.deepcopy(network).to(device, torch.float32 if autocast else dtype).train()
    freeze(network, recipe.freeze)
    size = recipe.batch_size * workers
    inputs, labels = samples.inputs(next(network.parameters())), samples.labels.to(device)
    batches = split((inputs, labels), size * recipe.accumulate)
    optimizer = make_optimizer(network, recipe)
    schedule = make_schedule(optimizer, recipe, len(batches))
    loss = float("nan")
    average = state_of(network) if recipe.ema else {}
    for batch in islice(cycle(batches), recipe.steps):
        optimizer.zero_grad()
        loss = sum(add_gradients(network, part, len(batch[0]), recipe, autocast) for part in split(batch, size))
        if recipe.clip_grad:
            nn.utils.clip_grad_norm_(network.parameters(), recipe.clip_grad)
        optimizer.step()
        schedule.step()
        for name, tensor in average.items():
            tensor.lerp_(network.state_dict()[name].cpu(), 1 - recipe.ema)
    return Trained(average or state_of(network), loss)


def errors(start: State, got: State, want: State) -> dict[str, float]:
    """For each tensor, the distance from `want` as a share of how far that has moved from `start`."""
    assert got.keys() == want.keys()
    assert all(got[name].shape == want[name].shape for name in want)
    return {name: (distance(got[name], want[name]) / distance(start[name], want[name])).item() for name in want}


def distance(a: Tensor, b: Tensor) -> Tensor:
    return (a - b).square().sum().sqrt()


def assert_within(found: dict[str, float], limits: dict[str, float] | float) -> None:
    """NaN fails, and so does a tensor that has not moved."""
    allowed = limits if isinstance(limits, dict) else dict.fromkeys(found, limits)
    beyond = {name: f"{error:.3%} > {allowed[name]:.3%}" for name, error in found.items() if not error <= allowed[name]}
    assert not beyond
    print(f"largest error of {len(found)} tensors: {max(found.values()):.5%}")
