"""ONNX in, against the PyTorch models that were exported; and ONNX out, against ONNX Runtime."""

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import onnx
import onnxruntime
import pytest
import timm
import torch
import torchvision
import transformers
from binary import FP32, Ringtrain
from reference import Recipe, assert_within, errors, state_of, train
from safetensors.torch import load_file, save_file
from samples import NORMALIZATION, Samples
from torch import Tensor, nn
from translate import built_in, input_shape

CLASSES = 7
SLOW = pytest.mark.slow

# How torch.onnx.export is called. All but the first keep BatchNorm.
WAYS: dict[str, dict[str, Any]] = {
    "default": {},
    "unoptimized": {"optimize": False, "dynamic_shapes": ({0: torch.export.Dim("batch")},)},
    "opset23": {"opset_version": 23},
    "old": {
        "dynamo": False,
        "opset_version": 17,
        "do_constant_folding": False,
        "input_names": ["x"],
        "dynamic_axes": {"x": {0: "batch"}},
    },
}


def create(name: str, side: int) -> Any:
    library, _, model = name.partition("/")
    if library == "timm":
        sizes = {"img_size": side, "depth": 2} if model.startswith(("vit", "deit")) else {}
        return timm.create_model(model, num_classes=CLASSES, **sizes)
    if model == "vit":
        return torchvision.models.VisionTransformer(side, 16, 2, 2, 64, 128, num_classes=CLASSES)
    as_published = {"init_weights": False, "aux_logits": False, "transform_input": True}
    extra = as_published if model in ("googlenet", "inception_v3") else {}
    return torchvision.models.get_model(model, num_classes=CLASSES, **extra)


@torch.no_grad()
def enliven(network: nn.Module, inputs: Tensor) -> nn.Module:
    """Fresh models hide mistakes behind zeros, ones and outputs that are all alike. This one has none of those."""
    for parameter in network.parameters():
        if parameter.dim() > 1 and parameter.numel() > parameter.shape[0] > 1:
            nn.init.normal_(parameter, std=(2 * parameter.shape[0] / parameter.numel()) ** 0.5)
        else:
            parameter.add_(0.1 * torch.randn_like(parameter))
    for module in network.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = 1
    network.train()(inputs)
    for module in network.modules():
        if isinstance(module, nn.BatchNorm2d) and module.running_var is not None:
            module.momentum = 0.1
            module.running_var += 0.003
    return network.eval()


def export(network: nn.Module, inputs: Tensor, path: Path, way: str) -> Path:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(network, (inputs,), path, verbose=False, **WAYS[way])
    return path


def assert_same_probabilities(got: Tensor, want: Tensor, tolerance: float) -> None:
    assert not torch.allclose(want[0], want[1], rtol=2 * tolerance, atol=0), "the model ignores its input"
    print(f"largest relative error: {((got - want) / want).abs().max().item():.2e}")
    torch.testing.assert_close(got, want, rtol=tolerance, atol=1e-12)


def compare_import(ringtrain: Ringtrain, network: nn.Module, side: int, way: str, batch: int = 2) -> None:
    samples = Samples.draw(3, (3, side, side), 1)
    inputs = samples.inputs(torch.zeros(1))
    path = export(enliven(network, inputs), inputs[:batch], ringtrain.folder / "net.onnx", way)
    with torch.no_grad():
        want = network(inputs).softmax(1)
    got = ringtrain.probabilities(samples.write_pngs(ringtrain.folder), CLASSES, "--weights", path, *NORMALIZATION)
    assert_same_probabilities(got, want, 0.001)


ZOO = [
    ("torchvision/alexnet", 224),
    ("torchvision/squeezenet1_1", 64),
    ("torchvision/googlenet", 64),
    ("torchvision/inception_v3", 112),
    ("torchvision/resnet50", 64),
    ("torchvision/regnet_y_400mf", 64),
    ("torchvision/mnasnet0_5", 64),
    ("torchvision/mobilenet_v2", 64),
    ("torchvision/mobilenet_v3_small", 64),
    ("torchvision/shufflenet_v2_x0_5", 64),
    ("torchvision/convnext_tiny", 64),
    ("torchvision/vit", 64),
    ("timm/densenet121", 64),
    ("timm/efficientnet_lite0", 64),
    ("timm/tf_mobilenetv3_small_075", 64),
    ("timm/mixnet_s", 64),
    ("timm/cspresnet50", 64),
    ("timm/seresnet18", 64),
    ("timm/resnet10t", 64),
    ("timm/lcnet_035", 64),
    ("timm/repvgg_a0", 64),
    ("timm/resnet50_gn", 64),
    ("timm/convnext_atto", 64),
    ("timm/deit_tiny_distilled_patch16_224", 64),
    ("timm/vit_small_patch16_224", 64),
]


@SLOW
@pytest.mark.parametrize("way", ["default", "old"])
@pytest.mark.parametrize(("name", "side"), ZOO)
def test_a_classifier_imports(ringtrain: Ringtrain, name: str, side: int, way: str) -> None:
    compare_import(ringtrain, create(name, side), side, way)


class Mixed(nn.Module):
    """Spellings that the classifiers above do not use."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 16, (3, 5), (1, 2), (2, 2), (2, 1)), nn.GroupNorm(4, 16), nn.SiLU())
        self.gate = nn.Conv2d(16, 1, 1)
        self.pool = nn.AvgPool2d(3, 2, 1, ceil_mode=True, count_include_pad=False)
        self.query, self.key, self.value = (nn.Linear(16, 16) for _ in range(3))
        self.shift = nn.Parameter(torch.zeros(16))
        self.head = nn.Linear(16 * 9 * 5, CLASSES)

    def forward(self, x: Tensor) -> Tensor:
        x = self.stem(x)
        x = x * nn.functional.relu6(x + 3) / 6 * self.gate(x).sigmoid()
        x = self.pool(x - 0.3 * x.relu()).flatten(2).transpose(1, 2)
        q, k, v = (part(x).unflatten(2, (2, 8)).transpose(1, 2) for part in (self.query, self.key, self.value))
        x = x + ((q @ k.transpose(2, 3) * 0.5).softmax(-1) @ v).transpose(1, 2).flatten(2)
        logits: Tensor = self.head((x + self.shift).flatten(1))
        return logits


@pytest.mark.parametrize(
    ("way", "batch"),
    [("old", 2), *(pytest.param(way, 1 + (way == "unoptimized"), marks=SLOW) for way in list(WAYS)[:3])],
)
def test_other_spellings_import(ringtrain: Ringtrain, way: str, batch: int) -> None:
    compare_import(ringtrain, Mixed(), 16, way, batch)


class Logits(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: Tensor) -> Any:
        return self.model(x).logits


@SLOW
def test_transformers_vit_imports(ringtrain: Ringtrain) -> None:
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 48}
    config = transformers.ViTConfig(image_size=32, num_labels=CLASSES, **sizes)
    compare_import(ringtrain, Logits(transformers.ViTForImageClassification(config)), 32, "default")


class Moves(nn.Module):
    """What becomes fixed layers, and a gate whose bias is a single number."""

    def __init__(self) -> None:
        super().__init__()
        self.stem, self.branch = nn.Conv2d(3, 12, 3, 2), nn.Conv2d(6, 6, 2, padding="same")
        self.gate, self.head = nn.Linear(12, 1), nn.Linear(12, CLASSES)

    def forward(self, x: Tensor) -> Tensor:
        x = nn.functional.leaky_relu(self.stem(nn.functional.pad(x, (0, 1, 2, 1))), 0.2)
        kept, changed = torch.unflatten(x, 1, (2, 6)).transpose(1, 2).flatten(1, 2).chunk(2, 1)
        x = torch.cat([kept - 0.5 * changed, self.branch(changed).tanh()], 1).flatten(2).transpose(1, 2)
        x = x * torch.sigmoid(1.702 * x)
        logits: Tensor = self.head((x * self.gate(x).sigmoid()).mean(1))
        return logits


def small_vit() -> Any:
    return timm.create_model("vit_tiny_patch16_224", img_size=32, depth=2, init_values=0.5, num_classes=CLASSES)


def small_convnext() -> Any:
    return timm.create_model("convnext_atto", conv_mlp=False, depths=(1, 1, 1, 1), num_classes=CLASSES)


@SLOW
@pytest.mark.parametrize("make", [lambda: create("timm/resnet10t", 32), small_vit, small_convnext, Moves])
def test_an_import_trains_with_pytorchs_gradients(ringtrain: Ringtrain, make: Callable[[], nn.Module]) -> None:
    samples = Samples.draw(8, (3, 32, 32), CLASSES)
    inputs = samples.inputs(torch.zeros(1))
    network = enliven(make(), torch.randn_like(inputs))
    path = export(network, inputs, ringtrain.folder / "net.onnx", "unoptimized")
    recipe = Recipe(batch_size=8, steps=1, lr=0.1)
    data, saved = samples.write_npz(ringtrain.folder / "data.npz"), ringtrain.folder / "saved.safetensors"
    flags = ["--no-shuffle", "--no-eval", *NORMALIZATION, *FP32, *recipe.flags()]
    ringtrain.run("train", "--model", path, "--data", data, "--save", saved, *flags)

    want, state = train(network, samples, recipe).state, load_file(saved)
    assert state.keys() >= network.state_dict().keys()
    assert make is Moves or len(state) == len(network.state_dict())
    assert_within(errors(state_of(network), {name: state[name] for name in want}, want), 0.01)
    path.unlink()
    assert ringtrain.run("eval", "--weights", saved, "--data", data, "--score", "all")["samples"] == 8


def test_every_unsupported_operator_is_listed(ringtrain: Ringtrain) -> None:
    layers = [nn.Conv2d(3, 4, 1), nn.Upsample(scale_factor=2), nn.PReLU(), nn.ConvTranspose2d(4, 4, 1), nn.Flatten()]
    path = export(nn.Sequential(*layers), torch.rand(2, 3, 4, 4), ringtrain.folder / "net.onnx", "old")
    with pytest.raises(AssertionError, match=r"Resize at '/1/Resize'; PRelu at '/2/PRelu'; ConvTranspose at '/3/Conv"):
        ringtrain.run("show", "--model", path)


def compare_export(ringtrain: Ringtrain, model: str) -> None:
    """One step moves BatchNorm's statistics, and noise moves the biases and scales off their first values."""
    channels, height, width = input_shape(built_in(model))
    if not ringtrain.on_gpu:
        height, width = min(height, 64), min(width, 64)
    samples = Samples.draw(3, (channels, height, width), 3)
    named = ["--model", model, "--image-size", f"{height}x{width}"]
    data, saved = samples.write_npz(ringtrain.folder / "data.npz"), ringtrain.folder / "saved.safetensors"
    step = ["--batch-size", "3", "--steps", "1", "--lr", "0", "--no-eval", "--augment", "none"]
    ringtrain.run("train", *named, "--data", data, "--save", saved, *step)
    state = load_file(saved)
    for name, tensor in state.items():
        if "running" in name:
            tensor.copy_(tensor * 10 if "mean" in name else (tensor - 0.9).abs() * 10 + 0.01)
        elif tensor.dim() == 1:
            tensor += 0.05 * torch.randn_like(tensor)
    foreign, path = ringtrain.folder / "foreign.safetensors", ringtrain.folder / "net.onnx"
    save_file(state, foreign)
    flags = [*named, "--weights", str(foreign), *NORMALIZATION]
    ringtrain.export(*flags, path)

    onnx.checker.check_model(path, full_check=True)
    session = onnxruntime.InferenceSession(path)
    want = ringtrain.probabilities(samples.write_pngs(ringtrain.folder), 3, "--tta=no", *flags)
    images = (samples.pixels / 255).numpy()
    for batch in (1, 3):
        got = torch.from_numpy(session.run(["logits"], {"images": images[:batch]})[0]).softmax(1)
        print(f"largest relative error: {(got / want[:batch] - 1).abs().max().item():.2e}")
        torch.testing.assert_close(got, want[:batch], rtol=0.001, atol=0)


BUILT_IN = sorted(path.stem for path in (Path(__file__).parents[2] / "nn" / "models").glob("*.model"))
QUICK = ("softmax", "lenet")


@pytest.mark.parametrize("name", [name if name in QUICK else pytest.param(name, marks=SLOW) for name in BUILT_IN])
def test_a_built_in_model_exports(ringtrain: Ringtrain, name: str) -> None:
    compare_export(ringtrain, name)


def test_every_type_of_layer_exports(ringtrain: Ringtrain) -> None:
    compare_export(ringtrain, str(Path(__file__).parent / "every_layer.model"))
