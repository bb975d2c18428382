"""Times PyTorch as measure/bench/measure.c times ringtrain: a warm-up, then the median of nine rounds, back to back."""

import math
import statistics
import time
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import torch

Work = Callable[[], object]
ROUNDS = 9


class HostEvent:
    """A CUDA event's methods, for the CPU."""

    def record(self) -> None:
        self.seconds = time.perf_counter()

    def synchronize(self) -> None:
        pass

    def elapsed_time(self, end: "HostEvent") -> float:
        return 1000 * (end.seconds - self.seconds)


def time_rounds(work: Work, warm_ups: int, rounds: int, repeats: int, device: str) -> float:
    marks: list[Any] = []
    for count in [warm_ups] + [repeats] * rounds:
        for _ in range(count):
            work()
        marks.append(HostEvent() if device == "cpu" else torch.cuda.Event(enable_timing=True))  # type: ignore[no-untyped-call]
        marks[-1].record()
    marks[-1].synchronize()
    return float(statistics.median(start.elapsed_time(end) for start, end in pairwise(marks))) / repeats


def median_ms(work: Work, seconds: float, device: str) -> float:
    repeats = math.ceil(1000 * seconds / time_rounds(work, 1, 1, 1, device))
    rounds = min(repeats, ROUNDS)
    return time_rounds(work, repeats // 3, rounds, repeats // rounds, device)


def as_graph(work: Work, device: str) -> Work:
    """The same work as one CUDA graph. Running it first lets cuDNN and Triton choose their kernels."""
    if device == "cpu":
        return work
    side, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()  # type: ignore[no-untyped-call]
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        work()
        work()
    torch.cuda.synchronize()
    with torch.cuda.graph(graph, stream=side):
        work()
    return graph.replay
