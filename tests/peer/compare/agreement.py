"""Whether both sides compute the same thing for a row of `ringtrain bench`.

The layer goes into a small network, at its full shape, and both train one step from the same weights and images.
The layer before it learns from its data gradient, and the one after it from its forward pass."""

import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import torch
from operations import BenchRow
from safetensors.torch import load_file, save_file

sys.path.append(str(Path(__file__).parents[1]))
from reference import Recipe, errors, state_of, train
from samples import NORMALIZATION, Samples
from translate import Network, input_shape

CLASSES = 2


def probe(row: BenchRow) -> tuple[int, str]:
    """The batch, and the model."""
    batch, *sides = (int(side) for side in row["shape"].split("x"))
    window = (
        f"kernel={row['window_h']}x{row['window_w']} stride={row['stride']}x{row['stride_w']} "
        f"pad={row['pad']}x{row['pad_w']}"
    )
    match row["operation"], sides:
        case "gemm", [outputs, inputs]:
            return batch, f"input 3x2x2\nlinear before out={inputs}\ngelu\nlinear layer out={outputs}\ngelu\n"
        case "conv", [h, w, channels, outputs]:
            dilation = f"dilation={row['dilation']}x{row['dilation_w']}"
            layer = f"conv layer out={outputs} {window} {dilation} groups={row['groups']}"
        case "attention", [h, heads, size]:
            w, channels, layer = 1, 3 * heads * size, f"attention heads={heads}"
        case "layernorm", [h, w, channels]:
            layer = "layernorm layer"
        case pool, [h, w, channels]:
            layer = f"{pool} {window}"
    return batch, f"input 3x{h}x{w}\nconv before out={channels} kernel=1\ngelu\n{layer}\ngelu\nglobalpool\n"


def gradient_errors(
    row: BenchRow, precision: str, device: str, ringtrain: Callable[[str], object]
) -> tuple[float, float]:
    """ringtrain's and PyTorch's, each the largest among the weight gradients, against PyTorch in a higher precision."""
    torch.manual_seed(0)
    batch, text = probe(row)
    network = Network(f"{text}linear after out=classes\n", CLASSES)
    samples = Samples.draw(max(batch, CLASSES), input_shape(text), CLASSES)
    samples.labels[: 3 * batch // 4] = 0  # or the images' gradients would nearly cancel
    samples.labels[-1] = 1
    recipe = Recipe(batch_size=batch, steps=1, lr=64)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "model").write_text(network.text)
        save_file(network.state_dict(), folder / "start")
        files = f"--model {folder}/model --init {folder}/start --data {samples.write_npz(folder / 'data.npz')}"
        flags = " ".join([*NORMALIZATION, *recipe.flags(), "--precision", precision])
        ringtrain(f"train {files} --save {folder}/end --workers 1 --no-shuffle --no-eval {flags}")
        ours = load_file(folder / "end")

    dtypes = (torch.bfloat16, torch.float32) if precision == "bf16" else (torch.float32, torch.float64)
    theirs, exact = (train(network, samples, recipe, dtype=dtype, device=device).state for dtype in dtypes)
    found = [errors(state_of(network), state, exact) for state in (ours, theirs)]
    worst = torch.tensor([[each[name] for name in exact if name.endswith("weight")] for each in found]).amax(1)
    return worst[0].item(), worst[1].item()
