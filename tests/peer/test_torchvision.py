"""Weights must travel both ways between ringtrain and the models that people have in PyTorch."""

import os
from pathlib import Path

import pytest
import timm
import torch
import torchvision
from binary import Ringtrain
from huggingface_hub import hf_hub_download
from PIL import Image
from safetensors.torch import load_file
from samples import Samples
from torchvision import transforms
from translate import Network, built_in

HEAVY = [pytest.param(name, marks=pytest.mark.slow) for name in ("alexnet", "vgg16", "resnet50")]
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


@pytest.mark.parametrize("name", ["resnet18", *HEAVY])
def test_saved_weights_load_strictly(ringtrain: Ringtrain, name: str) -> None:
    """A step of length 0 saves the first weights, so their spread is compared too.

    Two honest draws of n values differ in spread by 1 / sqrt(n). Among fifty tensors, three times that is common.
    """
    saved = ringtrain.folder / "saved.safetensors"
    data = Samples.draw(2, (3, 224, 224), 2).write_npz(ringtrain.folder / "data.npz")
    step = ["--batch-size", "2", "--steps", "1", "--lr", "0", "--no-eval"]
    ringtrain.run("train", "--model", name, "--data", data, "--save", saved, *step)

    state, theirs = load_file(saved), torchvision.models.get_model(name, num_classes=2)
    for tensor, fresh in theirs.named_parameters():
        if fresh.numel() >= 64:
            want = fresh.square().mean().sqrt().item()
            assert state[tensor].square().mean().sqrt().item() == pytest.approx(want, rel=4 / fresh.numel() ** 0.5)
    assert state.keys() == theirs.state_dict().keys()
    theirs.load_state_dict(state, strict=True)

    # The other tests hold ringtrain against the model file. This holds the model file against torchvision.
    translated = Network(built_in(name), 2)
    translated.load_state_dict(state, strict=True)
    with torch.no_grad():
        x = torch.randn(1, 3, 224, 224)
        torch.testing.assert_close(translated.eval()(x), theirs.eval()(x))


def published_weights(model: str) -> Path:
    try:
        return Path(hf_hub_download(model, "model.safetensors"))
    except Exception as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(f"cannot download {model}: {error}")


@pytest.mark.network
def test_published_resnet18(ringtrain: Ringtrain) -> None:
    weights = published_weights("timm/resnet18.a1_in1k")
    theirs = timm.create_model("resnet18")
    theirs.load_state_dict(load_file(weights))

    exact = Samples.draw(1, (3, 224, 224), 1).write_pngs(ringtrain.folder)[0].rename(ringtrain.folder / "exact.png")
    photo = Samples.draw(1, (3, 375, 500), 1).write_pngs(ringtrain.folder)[0]
    fit = transforms.Compose([transforms.Resize(256), transforms.CenterCrop(224)])
    pixels = torch.stack([transforms.ToTensor()(image) for image in (Image.open(exact), fit(Image.open(photo)))])
    with torch.no_grad():
        want = theirs.eval()(transforms.Normalize(MEAN, STD)(pixels)).softmax(1)

    normalization = ["--mean", ",".join(map(str, MEAN)), "--std", ",".join(map(str, STD))]
    got = ringtrain.probabilities([exact, photo], 1000, "--model", "resnet18", "--weights", weights, *normalization)
    print(f"largest relative error, as it is and resized: {((got - want) / want).abs().amax(1).tolist()}")
    torch.testing.assert_close(got[0], want[0], rtol=0.01, atol=0)
    torch.testing.assert_close(got[1], want[1], rtol=0, atol=0.01)
