"""Reads a ringtrain model file into a torch module whose state_dict has the same names."""

import os
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn

BINARY = os.environ.get("RINGTRAIN_BINARY", str(Path(__file__).parents[2] / "build" / "ringtrain"))


@dataclass(frozen=True)
class Line:
    type: str
    name: str
    keys: dict[str, str]

    def number(self, key: str, default: int | None = None) -> int:
        return int(self.keys[key]) if default is None else int(self.keys.get(key, default))

    def extent(self, key: str, default: str = "") -> tuple[int, int]:
        height, _, width = self.keys.get(key, default).partition("x")
        return int(height), int(width or height)


ACTIVATIONS: dict[str, type[nn.Module]] = {
    "relu": nn.ReLU,
    "relu6": nn.ReLU6,
    "silu": nn.SiLU,
    "gelu": nn.GELU,
    "sigmoid": nn.Sigmoid,
    "hardsigmoid": nn.Hardsigmoid,
    "hardswish": nn.Hardswish,
}

# The layers that also read those that `with` names.
JOINS: dict[str, Callable[[list[Tensor]], Tensor]] = {
    "add": lambda inputs: inputs[0] + inputs[1],
    "mul": lambda inputs: inputs[0] * inputs[1],
    "concat": lambda inputs: torch.cat(inputs, 1),
}


def built_in(name: str) -> str:
    """The model with its blocks expanded. The name may also be a model file's path."""
    return subprocess.check_output([BINARY, "show", "--model", name, "--plain"], text=True)


def without(text: str, *types: str) -> str:
    return "".join(line for line in text.splitlines(keepends=True) if not line.startswith(types))


def parse(text: str) -> Iterator[Line]:
    for number, source in enumerate(without(text, "defaults").splitlines()):
        if words := source.partition("#")[0].split():
            names = [word for word in words[1:] if "=" not in word]
            keys = dict(word.split("=") for word in words[1:] if "=" in word)
            yield Line(words[0], names[0] if names else f"line{number}", keys)


def input_shape(text: str) -> tuple[int, int, int]:
    channels, height, width = map(int, next(parse(text)).name.split("x"))
    return channels, height, width


def initialise(layer: nn.Conv2d | nn.Linear, line: Line) -> nn.Module:
    if line.keys.get("init") == "kaiming":
        nn.init.kaiming_normal_(layer.weight, mode="fan_out", nonlinearity="relu")
        layer.weight.data *= line.number("groups", 1) ** 0.5
    elif line.keys.get("init") == "small":
        nn.init.normal_(layer.weight, std=0.01)
    return layer


class ChannelNorm(nn.LayerNorm):
    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


class Attention(nn.Module):
    def __init__(self, heads: int) -> None:
        super().__init__()
        self.heads = heads

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = x.reshape(len(x), 3, self.heads, -1, x[0, 0].numel()).permute(1, 0, 2, 4, 3).contiguous()
        y = nn.functional.scaled_dot_product_attention(q, k, v)
        return y.transpose(2, 3).reshape(len(x), -1, *x.shape[2:])


def make_layer(line: Line, shape: torch.Size) -> nn.Module:
    """`shape` is that of the layer's input, without the batch."""
    bias, pad = line.keys.get("bias") != "no", line.extent("pad", "0")
    match line.type:
        case "conv":
            kernel, stride = line.extent("kernel"), line.extent("stride", "1")
            dilation, groups = line.extent("dilation", "1"), line.number("groups", 1)
            return initialise(
                nn.Conv2d(shape[0], line.number("out"), kernel, stride, pad, dilation, groups, bias), line
            )
        case "linear":
            return initialise(nn.Linear(shape.numel(), line.number("out"), bias=bias), line)
        case "maxpool" | "avgpool":
            window = line.extent("kernel"), line.extent("stride", line.keys["kernel"]), pad
            ceil = line.keys.get("ceil") == "yes"
            if line.type == "maxpool":
                return nn.MaxPool2d(*window, ceil_mode=ceil)
            return nn.AvgPool2d(*window, ceil_mode=ceil, count_include_pad=line.keys.get("count_pad") != "no")
        case "globalpool":
            return nn.AdaptiveAvgPool2d(1)
        case "batchnorm":
            return nn.BatchNorm2d(shape[0], float(line.keys.get("eps", 1e-5)))
        case "layernorm":
            return ChannelNorm(shape[0], float(line.keys.get("eps", 1e-5)))
        case "attention":
            return Attention(line.number("heads"))
        case "dropout":
            return nn.Dropout(float(line.keys.get("p", 0.5)))
    return nn.Identity() if line.type in JOINS else ACTIVATIONS[line.type]()


class Network(nn.Module):
    def __init__(self, text: str, classes: int) -> None:
        super().__init__()
        self.text = text
        self.steps: list[tuple[Line, nn.Module]] = []
        outputs = {"input": torch.zeros(1, *input_shape(text))}
        x = outputs["input"]
        for line in list(parse(text.replace("out=classes", f"out={classes}")))[1:]:
            x = outputs[line.keys["from"]] if "from" in line.keys else x
            layer = make_layer(line, x.shape[1:]).eval()
            self.attach(line, layer)
            with torch.no_grad():
                x = outputs[line.name] = self.run(line, layer, x, outputs)
        self.train()

    def attach(self, line: Line, layer: nn.Module) -> None:
        """A dotted name is a path of modules. Layers without state get a name that cannot clash with one."""
        *path, last = line.name.split(".") if layer.state_dict() else [f"step{len(self.steps)}"]
        parent: nn.Module = self
        for part in path:
            if part not in dict(parent.named_children()):
                parent.add_module(part, nn.Module())
            parent = parent.get_submodule(part)
        parent.add_module(last, layer)
        self.steps.append((line, layer))

    @staticmethod
    def run(line: Line, layer: nn.Module, x: Tensor, outputs: dict[str, Tensor]) -> Tensor:
        if line.type in JOINS:
            return JOINS[line.type]([x, *(outputs[name] for name in line.keys["with"].split(","))])
        y: Tensor = layer(x.flatten(1))[:, :, None, None] if line.type == "linear" else layer(x)
        return y

    def forward(self, x: Tensor) -> Tensor:
        outputs = {"input": x}
        for line, layer in self.steps:
            x = outputs[line.keys["from"]] if "from" in line.keys else x
            x = outputs[line.name] = self.run(line, layer, x, outputs)
        return x.flatten(1)
