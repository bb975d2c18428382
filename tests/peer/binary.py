"""Runs the real binary. RINGTRAIN_BINARY is its path, and RINGTRAIN_FLAGS go last on every command line."""

import json
import os
import shlex
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from reference import Recipe, Trained, state_of
from safetensors.torch import load_file, save_file
from samples import NORMALIZATION, Samples
from torch import Tensor
from translate import BINARY, Network, without

FP32 = ("--precision", "fp32")


@dataclass(frozen=True)
class Ringtrain:
    folder: Path
    on_gpu: bool

    @property
    def torch_device(self) -> str:
        return "cuda" if self.on_gpu else "cpu"

    def devices(self, workers: int) -> list[str]:
        """Several workers on a GPU are slices of the first card, cut in a power of two."""
        slices = ["--split", str(1 << (workers - 1).bit_length())] if self.on_gpu and workers > 1 else []
        return ["--devices", "0" if self.on_gpu else "sim", "--workers", str(workers), *slices]

    def run(self, *words: str | Path, workers: int = 1) -> dict[str, Any]:
        extra = shlex.split(os.environ.get("RINGTRAIN_FLAGS", ""))
        line = [BINARY, *map(str, words), "--json", *self.devices(workers), *extra]
        done = subprocess.run(line, capture_output=True, text=True, timeout=1800, check=False)
        assert done.returncode == 0, f"{shlex.join(line)}\n{done.stderr}"
        document: dict[str, Any] = json.loads(done.stdout)
        return document

    def export(self, *words: str | Path) -> None:
        done = subprocess.run([BINARY, "export", *map(str, words)], capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr

    def write(self, network: Network) -> tuple[Path, Path]:
        """The model file, without its defaults, and the weights as PyTorch would save them."""
        model, weights = self.folder / "network.model", self.folder / "start.safetensors"
        model.write_text(without(network.text, "defaults"))
        save_file(network.state_dict(), weights)
        return model, weights

    def train(
        self, network: Network, samples: Samples, recipe: Recipe, workers: int = 1, flags: Sequence[str] = FP32
    ) -> Trained:
        model, start = self.write(network)
        data, saved = samples.write_npz(self.folder / "data.npz"), self.folder / "end.safetensors"
        files: list[str | Path] = ["--model", model, "--init", start, "--data", data, "--save", saved]
        recipe_flags = ["--no-shuffle", "--no-eval", *NORMALIZATION, *recipe.flags()]
        result = self.run("train", *files, *recipe_flags, *flags, workers=workers)
        assert result["replica_checksums"] == result["replica_checksums"][:1] * workers
        state = load_file(saved)
        return Trained({name: state[name] for name in state_of(network)}, result["final_loss"])

    def probabilities(self, images: Sequence[Path], classes: int, *flags: str | Path) -> Tensor:
        rows = self.run("predict", "--top", str(classes), *FP32, *flags, *images)["rows"]
        table = torch.full((len(images), classes), torch.nan)
        for row in rows:
            table[images.index(Path(row["file"])), row["index"]] = row["probability"]
        return table
