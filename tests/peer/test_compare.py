"""`make compare` needs a GPU, but its logic does not: here it runs beside the simulator, on small shapes."""

import importlib
import json
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import pytest
from translate import BINARY


@pytest.fixture
def tool(monkeypatch: pytest.MonkeyPatch) -> Any:
    monkeypatch.syspath_prepend(Path(__file__).parent / "compare")
    return importlib.import_module("sections")


def run(tool: Any, folder: Path, *comparisons: Any) -> tuple[bool, list[dict[str, Any]]]:
    complete = tool.compare(list(comparisons), tool.Setup(BINARY, "cpu", 0.001), tool.Results(folder, "A & B"))
    return complete, json.loads((folder / "compare.json").read_text())["rows"]


def test_every_pass_of_every_operation_has_a_rival(tool: Any, tmp_path: Path) -> None:
    complete, rows = run(
        tool,
        tmp_path,
        tool.Kernels("gemm", "--shape 24x40x56", "fp32"),
        tool.Kernels("gemm", "--model softmax", total="linear"),
        tool.Kernels("conv", "--model lenet --batch-size 2", total="convolutions"),
        tool.Kernels("pool", "--model resnet18 --batch-size 1", total="pools"),
        tool.Kernels("pool", "--shape 2x9x9x8 --window 3 --average"),
        tool.Kernels("conv", "--shape 2x9x9x8x16 --groups 2 --dilation 2"),
        tool.Kernels("attention", "--shape 2x17x3x16"),
        tool.Kernels("layernorm", "--shape 2x3x3x20"),
    )
    assert complete
    assert len(rows) == 1 + 3 + 6 + 5 + 2 + 3 + 2 + 2
    layers, total = rows[4:9], rows[9]
    assert total["theirs"] == pytest.approx(sum(row["theirs"] for row in layers))
    assert total["ours"] == pytest.approx(sum(row["ours"] for row in layers))
    assert f"| {total['theirs'] / total['ours']:.2f}x |" in (tmp_path / "compare.md").read_text()
    assert len(ElementTree.parse(tmp_path / "compare.svg").findall("{*}rect")) == 1 + 13


def test_a_failed_comparison_leaves_the_others(tool: Any, tmp_path: Path) -> None:
    complete, rows = run(tool, tmp_path, tool.Kernels("gemm", "--shape 8"), tool.Kernels("gemm", "--shape 8x8x8"))
    assert not complete
    assert [row["work"] for row in rows] == ["bf16 gemm 8x8x8"]


def test_ones_own_model_and_shapes_are_timed_and_checked(tool: Any, tmp_path: Path) -> None:
    model, shapes = tmp_path / "my.model", tmp_path / "shapes"
    model.write_text("input 3x9x7\nconv out=24 kernel=3x1 stride=2\nlayernorm\nattention heads=1\nlinear out=4\n")
    shapes.write_text("# mine\nconv 3x9x9x8x16 --groups 2 --dilation 2\n\npool 2x9x9x8 --window 3\ngemm 1x5x7\n")
    complete, rows = run(tool, tmp_path, *tool.of_model(BINARY, str(model), 4, "bf16"), *tool.of_shapes(shapes, "fp32"))
    assert complete
    found = [row["ours"] for row in rows if row["unit"] == "% error"]
    assert len(found) == 7
    assert all(0.01 < error < 3 for error in found[:4])
    assert all(0 < error < 0.01 for error in found[4:])
    shapes.write_text("gemm 8x8x8\nconvolution 8x8\n")
    with pytest.raises(ValueError, match="shapes:2: expected one of"):
        tool.of_shapes(shapes, "fp32")


def test_a_result_that_differs_fails(tool: Any, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    run_ringtrain = tool.Setup.ringtrain
    monkeypatch.setattr(tool.Setup, "ringtrain", lambda *words: run_ringtrain(words[0], words[1].replace("=64", "=60")))
    complete, _ = run(tool, tmp_path, tool.Kernels("gemm", "--shape 8x8x8", checked=True))
    assert not complete


@pytest.mark.slow
def test_trainers_wait_for_their_turn_and_report(tool: Any, tmp_path: Path) -> None:
    complete, rows = run(tool, tmp_path, tool.Steps("alexnet", 1, compiled=True))
    assert complete
    assert [row["rival"] for row in rows] == ["eager", "torch.compile"]
    assert all(row["ours"] > 0 and row["theirs"] > 0 for row in rows)
