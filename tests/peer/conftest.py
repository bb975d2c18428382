"""Every test runs twice: on the simulator, and on a GPU where there is one (`-m gpu`, `-m "not gpu"`)."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

import pytest
import torch
from binary import Ringtrain

# cuDNN would otherwise round fp32 to TF32's ten bits, and the reference would be the less exact side.
os.environ["NVIDIA_TF32_OVERRIDE"] = "0"
torch.backends.cudnn.allow_tf32 = False

if "PYTEST_XDIST_WORKER_COUNT" in os.environ:
    torch.set_num_threads(max(1, torch.get_num_threads() // int(os.environ["PYTEST_XDIST_WORKER_COUNT"])))


@pytest.fixture(params=["sim", pytest.param("gpu", marks=pytest.mark.gpu)])
def ringtrain(request: pytest.FixtureRequest, tmp_path: Path) -> Iterator[Ringtrain]:
    if request.param == "gpu" and not torch.cuda.is_available():
        pytest.skip("no GPU")
    torch.manual_seed(7)
    yield Ringtrain(tmp_path, on_gpu=request.param == "gpu")
    shutil.rmtree(tmp_path)  # VGG16 leaves a gigabyte
