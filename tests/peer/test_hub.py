"""A folder as a hub ships it must give its own library's probabilities, with no flag but its path."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import onnxruntime
import pytest
import timm
import torch
import transformers
from binary import Ringtrain
from huggingface_hub import hf_hub_download
from PIL import Image
from samples import Samples
from test_onnx import enliven
from torch import Tensor

PUBLISHED = [pytest.mark.network, pytest.mark.slow]


def download(name: str) -> Path:
    """The files that the README names."""
    files = ["config.json", "model.safetensors", *([] if name.startswith("timm/") else ["preprocessor_config.json"])]
    try:
        paths = [hf_hub_download(name, file) for file in files]
        return Path(paths[0]).parent
    except Exception as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(f"cannot download {name}: {error}")


def photos(folder: Path, sizes: Sequence[tuple[int, int]] = ((375, 500), (256, 347))) -> list[Path]:
    """The libraries round the corner of a crop differently, which shows on the second."""
    paths = []
    for index, size in enumerate(sizes):
        paths.append(folder / f"photo{index}.jpg")
        Image.open(Samples.draw(1, (3, *size), 1).write_pngs(folder)[0]).save(paths[-1], quality=90)
    return paths


def compare(ringtrain: Ringtrain, images: list[Path], logits: Tensor, *flags: str | Path) -> None:
    want = logits.softmax(1)
    got = ringtrain.probabilities(images, want.shape[1], *flags)
    print(f"largest relative error: {(got / want - 1).abs().max().item():.2e}")
    torch.testing.assert_close(got, want, rtol=0.01, atol=0)


@torch.no_grad()
def compare_timm(ringtrain: Ringtrain, folder: Path, size: tuple[int, int] | None = None) -> None:
    network = timm.create_model(f"local-dir:{folder}", pretrained=True, **({"img_size": size} if size else {})).eval()
    config = timm.data.resolve_model_data_config(network) | ({"input_size": (3, *size)} if size else {})
    prepare = timm.data.create_transform(**config)
    images = photos(ringtrain.folder, [(3 * size[0], 3 * size[1])]) if size else photos(ringtrain.folder)
    logits = network(torch.stack([prepare(Image.open(path)) for path in images]))
    flags = ["--image-size", f"{size[0]}x{size[1]}"] if size else []
    compare(ringtrain, images, logits, "--weights", folder, *flags)


def prepared(folder: Path, images: list[Path]) -> Tensor:
    processor = transformers.AutoImageProcessor.from_pretrained(folder, backend="pil")
    pixels: Tensor = processor([Image.open(path) for path in images], return_tensors="pt")["pixel_values"]
    return pixels


@torch.no_grad()
def compare_transformers(ringtrain: Ringtrain, folder: Path) -> None:
    network = transformers.AutoModelForImageClassification.from_pretrained(folder).eval()
    images = photos(ringtrain.folder)
    logits = network(prepared(folder, images)).logits
    compare(ringtrain, images, logits, "--weights", folder)
    row = ringtrain.run("predict", "--weights", folder, "--precision", "fp32", images[0])["rows"][0]
    assert row["class"] == network.config.id2label[int(logits[0].argmax())]


TIMM = [
    "mobilenetv3_small_100.lamb_in1k",
    "efficientnet_b0.ra_in1k",
    "convnext_tiny.fb_in1k",
    "resnet34.a1_in1k",
    "vit_small_patch16_224.augreg_in21k_ft_in1k",
]


@pytest.mark.parametrize("name", [pytest.param(name, marks=PUBLISHED) for name in TIMM])
def test_published_by_timm(ringtrain: Ringtrain, name: str) -> None:
    compare_timm(ringtrain, download(f"timm/{name}"))


@pytest.mark.parametrize("size", [pytest.param(size, marks=PUBLISHED) for size in [(160, 160), (96, 256)]])
def test_another_image_size_resamples_as_timm_does(ringtrain: Ringtrain, size: tuple[int, int]) -> None:
    compare_timm(ringtrain, download(f"timm/{TIMM[-1]}"), size)


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=PUBLISHED) for name in ["microsoft/resnet-50", "google/vit-base-patch16-224"]]
)
def test_published_for_transformers(ringtrain: Ringtrain, name: str) -> None:
    compare_transformers(ringtrain, download(name))


@pytest.mark.network
@pytest.mark.slow
@torch.no_grad()
def test_published_dinov2_features(ringtrain: Ringtrain) -> None:
    """They are read through a new classifier that has not moved from its first values, and through an export."""
    folder, images = download("facebook/dinov2-small"), photos(ringtrain.folder)
    pixels = prepared(folder, images)
    tokens = transformers.AutoModel.from_pretrained(folder).eval()(pixels).last_hidden_state
    features = torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], 1)

    path = ringtrain.folder / "features.onnx"
    ringtrain.export("--weights", folder, path)
    config = json.loads((folder / "preprocessor_config.json").read_text())
    unit = pixels * torch.tensor(config["image_std"])[:, None, None] + torch.tensor(config["image_mean"])[:, None, None]
    got = torch.from_numpy(onnxruntime.InferenceSession(path).run(["features"], {"images": unit.numpy()})[0])
    print(f"largest error of a feature: {(got - features).abs().max().item():.2e}")
    torch.testing.assert_close(got, features, rtol=0.01, atol=1e-3)

    network = transformers.AutoModelForImageClassification.from_pretrained(folder, num_labels=1000)
    network.save_pretrained(ringtrain.folder / "classifier")
    (ringtrain.folder / "classifier" / "preprocessor_config.json").write_text(json.dumps(config))
    compare_transformers(ringtrain, ringtrain.folder / "classifier")


def small_resnet() -> tuple[Any, dict[str, Any]]:
    sizes = {"embedding_size": 8, "hidden_sizes": [8, 24], "depths": [1, 2], "num_labels": 5}
    config = transformers.ResNetConfig(layer_type="basic", downsample_in_first_stage=True, **sizes)
    processor = {"image_processor_type": "ConvNextImageProcessor", "size": {"shortest_edge": 40}, "crop_pct": 0.9}
    return transformers.ResNetForImageClassification(config), processor


SMALL_TRANSFORMER = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "num_labels": 5}


def small_vit() -> tuple[Any, dict[str, Any]]:
    config = transformers.ViTConfig(
        image_size=32, patch_size=8, intermediate_size=40, qkv_bias=False, **SMALL_TRANSFORMER
    )
    processor = {"image_processor_type": "ViTImageProcessor", "size": {"height": 32, "width": 32}}
    return transformers.ViTForImageClassification(config), processor


def small_dinov2() -> tuple[Any, dict[str, Any]]:
    config = transformers.Dinov2Config(image_size=70, patch_size=14, **SMALL_TRANSFORMER)
    processor = {"image_processor_type": "BitImageProcessor", "size": {"shortest_edge": 48}, "crop_size": 42}
    return transformers.Dinov2ForImageClassification(config), processor


@pytest.mark.parametrize("family", ["resnet", "vit", "dinov2"])
def test_saved_by_transformers(ringtrain: Ringtrain, family: str) -> None:
    network, processor = {"resnet": small_resnet, "vit": small_vit, "dinov2": small_dinov2}[family]()
    folder = ringtrain.folder / family
    enliven(network, torch.randn(4, 3, 32, 32))
    network.save_pretrained(folder)
    normalization = {"image_mean": [0.4, 0.5, 0.6], "image_std": [0.2, 0.3, 0.25]}
    (folder / "preprocessor_config.json").write_text(json.dumps(processor | normalization))
    compare_transformers(ringtrain, folder)
