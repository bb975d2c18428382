"""The PyTorch call for each row of `ringtrain bench --json`: cuBLAS, cuDNN, and PyTorch's own kernels."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from timing import Work, as_graph, median_ms
from torch import Tensor

BenchRow = dict[str, Any]
aten = torch.ops.aten

# As in measure/bench/measure.c: enough copies of the tensors, used in turn, that none stays in the L2 cache.
ROTATION_BYTES, MOST_COPIES = 256 << 20, 64


@dataclass(frozen=True)
class Operation:
    row: BenchRow
    dtype: torch.dtype
    device: str

    def normal(self, *sizes: int) -> Tensor:
        tensor = torch.randn(sizes, dtype=self.dtype, device=self.device)
        return tensor.contiguous(memory_format=torch.channels_last) if len(sizes) == 4 else tensor

    @property
    def sides(self) -> list[int]:
        return [int(side) for side in self.row["shape"].split("x")]

    @property
    def window(self) -> tuple[list[int], list[int], list[int]]:
        """Its size, stride and padding."""
        row = self.row
        return [row["window_h"], row["window_w"]], [row["stride"], row["stride_w"]], [row["pad"], row["pad_w"]]

    def gemm(self) -> dict[str, Work]:
        m, n, k = self.sides
        x, weights, dy = self.normal(m, k), self.normal(n, k), self.normal(m, n)
        return {"forward": lambda: x @ weights.T, "data": lambda: dy @ weights, "weights": lambda: dy.T @ x}

    def conv(self) -> dict[str, Work]:
        (n, h, w, c, k), (size, stride, pad) = self.sides, self.window
        dilation, groups = [self.row["dilation"], self.row["dilation_w"]], self.row["groups"]
        x, weights = self.normal(n, c, h, w), self.normal(k, c // groups, *size)
        dy = self.normal(*torch.conv2d(x.to("meta"), weights.to("meta"), None, stride, pad, dilation, groups).shape)

        def backward(*wanted: bool) -> object:
            return aten.convolution_backward(dy, x, weights, None, stride, pad, dilation, False, [0, 0], groups, wanted)

        return {
            "forward": lambda: torch.conv2d(x, weights, None, stride, pad, dilation, groups),
            "data": lambda: backward(True, False, False),
            "weights": lambda: backward(False, True, False),
        }

    def maxpool(self) -> dict[str, Work]:
        (n, h, w, c), window = self.sides, self.window
        x = self.normal(n, c, h, w)
        y, indices = aten.max_pool2d_with_indices(x, *window)
        dy = self.normal(*y.shape)
        return {
            "forward": lambda: aten.max_pool2d_with_indices(x, *window),
            "data": lambda: aten.max_pool2d_with_indices_backward(dy, x, *window, [1, 1], False, indices),
        }

    def avgpool(self) -> dict[str, Work]:
        (n, h, w, c), window = self.sides, self.window
        x = self.normal(n, c, h, w)
        dy = self.normal(*aten.avg_pool2d(x, *window).shape)
        if dy.shape[2:] == (1, 1):  # what torchvision's AdaptiveAvgPool2d(1) runs
            return {"forward": lambda: x.mean((2, 3), keepdim=True), "data": lambda: dy.expand_as(x) / (h * w)}
        return {
            "forward": lambda: aten.avg_pool2d(x, *window),
            "data": lambda: aten.avg_pool2d_backward(dy, x, *window, False, True, None),
        }

    def attention(self) -> dict[str, Work]:
        """On views of one qkv, as in timm. The three gradients are not joined again."""
        n, tokens, heads, size = self.sides
        q, k, v = self.normal(n * tokens, 3 * heads * size).view(n, tokens, 3, heads, size).permute(2, 0, 3, 1, 4)
        dy = self.normal(n * tokens, heads * size).view(n, tokens, heads, size).transpose(1, 2)
        if self.device == "cpu":
            y, sums = aten._scaled_dot_product_flash_attention_for_cpu(q, k, v)
            return {
                "forward": lambda: aten._scaled_dot_product_flash_attention_for_cpu(q, k, v),
                "data": lambda: aten._scaled_dot_product_flash_attention_for_cpu_backward(
                    dy, q, k, v, y, sums, 0, False
                ),
            }
        y, sums, starts_q, starts_k, most_q, most_k, seed, offset, _ = aten._scaled_dot_product_cudnn_attention(
            q, k, v, None, True
        )
        rest = seed, offset, None, starts_q, starts_k, most_q, most_k, 0.0, False
        return {
            "forward": lambda: aten._scaled_dot_product_cudnn_attention(q, k, v, None, True),
            "data": lambda: aten._scaled_dot_product_cudnn_attention_backward(dy, q, k, v, y, sums, *rest),
        }

    def layernorm(self) -> dict[str, Work]:
        n, h, w, c = self.sides
        x, dy, scale, shift = self.normal(n * h * w, c), self.normal(n * h * w, c), self.normal(c), self.normal(c)
        _, mean, inverse = aten.native_layer_norm(x, [c], scale, shift, 1e-5)
        return {
            "forward": lambda: aten.native_layer_norm(x, [c], scale, shift, 1e-5),
            "data": lambda: aten.native_layer_norm_backward(dy, x, [c], mean, inverse, scale, shift, [True] * 3),
        }

    def time_ms(self, seconds: float) -> float:
        moved_bytes = self.row["gbps"] * self.row["ms"] * 1e6
        count = 1 if self.device == "cpu" else min(math.ceil(ROTATION_BYTES / moved_bytes), MOST_COPIES)
        copies = [getattr(self, self.row["operation"])()[self.row["pass"]] for _ in range(count)]
        # The list keeps each result until the end, so that the results rotate too.
        return median_ms(as_graph(lambda: [copy() for copy in copies], self.device), seconds, self.device) / count
