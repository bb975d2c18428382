"""Runs the same work through ringtrain and PyTorch on one GPU, and writes compare.md, compare.svg and compare.json."""

import argparse
import subprocess
import sys
from pathlib import Path

import torch
from results import Results, merge
from sections import SECTIONS, Comparison, Setup, compare, of_model, of_shapes

BUILD = Path(__file__).parents[3] / "build"


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("compare", description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}; all if nothing is named")
    parser.add_argument("--model", help="a model file, an ONNX file or a hub's folder: time and check its layers")
    parser.add_argument("--batch-size", type=int, default=64, help="for --model")
    parser.add_argument("--shapes", type=Path, help="a file of lines such as 'conv 64x56x56x64x128 --window 1'")
    parser.add_argument("--precision", choices=["bf16", "fp32"], default="bf16", help="for --model and --shapes")
    parser.add_argument("--binary", default=str(BUILD / "ringtrain"))
    parser.add_argument("--out", type=Path, default=BUILD / "compare", help="the folder for the three files")
    parser.add_argument("--seconds", type=float, default=0.5, help="to time an operation; a step gets four times that")
    parser.add_argument("--merge", type=Path, nargs="+", metavar="JSON", help="time nothing, and join earlier runs")
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(SECTIONS):
        parser.error(f"no section {', '.join(sorted(unknown))}; there are {', '.join(SECTIONS)}")
    if not arguments.merge and not torch.cuda.is_available():
        parser.error("PyTorch finds no GPU")
    return arguments


def caption() -> str:
    cudnn = torch.backends.cudnn.version()  # type: ignore[no-untyped-call]
    versions = f"PyTorch {torch.__version__} and cuDNN {cudnn // 10000}.{cudnn // 100 % 100}"
    return f"Measured on {torch.cuda.get_device_name()} with {versions}."


def chosen(arguments: argparse.Namespace) -> list[Comparison]:
    names = arguments.sections or ([] if arguments.model or arguments.shapes else SECTIONS)
    comparisons = [comparison for name in dict.fromkeys(names) for comparison in SECTIONS[name]]
    try:
        if arguments.model:
            comparisons += of_model(arguments.binary, arguments.model, arguments.batch_size, arguments.precision)
        if arguments.shapes:
            comparisons += of_shapes(arguments.shapes, arguments.precision)
    except (OSError, ValueError, subprocess.CalledProcessError) as error:
        sys.exit(f"compare: {error}")
    return comparisons


def main() -> int:
    arguments = parse()
    if arguments.merge:
        merge(arguments.out, arguments.merge)
        return 0
    setup = Setup(arguments.binary, "cuda", arguments.seconds)
    return 0 if compare(chosen(arguments), setup, Results(arguments.out, caption())) else 1


if __name__ == "__main__":
    sys.exit(main())
