"""Training steps of torchvision's and timm's models: bf16 autocast, channels_last, a fused optimizer, cudnn.benchmark.

Each trainer is a process, so that all can compile at once. But cuDNN and Triton choose kernels by timing them on their
first run, which needs the GPU to itself. So a trainer stops after compiling and before running, until its turn."""

import math
import multiprocessing
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any

import torch
from timing import Work, as_graph, median_ms

CLASSES, SIDE = 1000, 224
TORCHVISION = ("alexnet", "vgg16", "resnet18", "resnet50")  # the others are timm's


@dataclass(frozen=True)
class Training:
    model: str
    batch: int
    compiled: bool
    optimizer: str = "sgd"
    side: int = SIDE


@dataclass(frozen=True)
class Measured:
    images_per_second: float
    peak_bytes: int  # of tensors in a step, without what the allocator keeps in reserve


def wait_for_turn(pipe: Connection) -> None:
    pipe.send("ready")
    pipe.recv()


def compile_then_wait(network: torch.nn.Module, pipe: Connection) -> Any:
    from torch._functorch import config

    def backend(graph: torch.fx.GraphModule, inputs: list[torch.Tensor]) -> Any:
        compiled = torch._dynamo.lookup_backend("inductor")(graph, inputs)
        if not turn_taken:
            turn_taken.append(True)
            wait_for_turn(pipe)
        return compiled

    turn_taken: list[bool] = []
    if hasattr(config, "force_non_lazy_backward_lowering"):
        config.force_non_lazy_backward_lowering = True  # or the backward pass would be compiled during the turn
    return torch.compile(network, backend=backend, fullgraph=True)


def make_network(training: Training) -> Any:
    if training.model in TORCHVISION:
        import torchvision

        return torchvision.models.get_model(training.model)
    import timm

    return timm.create_model(training.model, **({"img_size": training.side} if "vit" in training.model else {}))


def make_optimizer(training: Training, network: torch.nn.Module, device: str) -> torch.optim.Optimizer:
    if training.optimizer == "adamw":
        return torch.optim.AdamW(network.parameters(), lr=1e-4, fused=True, capturable=device == "cuda")
    return torch.optim.SGD(network.parameters(), lr=1e-4, momentum=0.9, fused=True)


def make_step(training: Training, device: str, pipe: Connection) -> tuple[Work, torch.Tensor]:
    """The step, and where it leaves its loss."""
    network = make_network(training).to(device, memory_format=torch.channels_last)
    optimizer = make_optimizer(training, network, device)
    images = torch.randn(training.batch, 3, training.side, training.side, dtype=torch.bfloat16, device=device)
    images = images.contiguous(memory_format=torch.channels_last)
    labels, last_loss = torch.randint(CLASSES, (training.batch,), device=device), torch.zeros((), device=device)
    if training.compiled:
        network = compile_then_wait(network, pipe)
    else:
        wait_for_turn(pipe)

    def step() -> None:
        optimizer.zero_grad()
        with torch.autocast(device, torch.bfloat16, cache_enabled=False):
            loss = torch.nn.functional.cross_entropy(network(images), labels)
        torch.autograd.backward(loss)
        optimizer.step()
        last_loss.copy_(loss.detach())

    return step, last_loss


def step_peak_bytes(step: Work) -> int:
    """Of a later step than the first, in which cuDNN tries kernels with large workspaces."""
    torch.cuda.reset_peak_memory_stats()
    step()
    return torch.cuda.max_memory_allocated()


def serve(training: Training, device: str, seconds: float, pipe: Connection) -> None:
    """Sends what it measures without a CUDA graph, and then with one."""
    torch.backends.cudnn.benchmark = True
    step, last_loss = make_step(training, device, pipe)
    step()
    peak_bytes = step_peak_bytes(step) if device == "cuda" else 0
    for graphed in (False, True):
        ms = median_ms(as_graph(step, device) if graphed else step, seconds, device)
        if not math.isfinite(last_loss.item()):
            raise ArithmeticError("the loss is not finite, and a card is faster on such numbers")
        pipe.send(Measured(1000 * training.batch / ms, peak_bytes))


class Trainer:
    def __init__(self, training: Training, device: str, seconds: float) -> None:
        context = multiprocessing.get_context("spawn")
        self.pipe, theirs = context.Pipe()
        self.process = context.Process(target=serve, args=(training, device, seconds, theirs))
        self.process.start()
        theirs.close()

    def receive(self) -> Any:
        """None if the process has failed. It prints why."""
        try:
            return self.pipe.recv()
        except EOFError:
            return None

    def measure(self) -> Measured:
        """Gives it its turn, after `receive()` has said that it is ready. The better of its two rates."""
        self.pipe.send("go")
        found: list[Measured] = [measured for measured in (self.receive(), self.receive()) if measured]
        self.stop()
        if not found:
            raise ChildProcessError("PyTorch's trainer failed")
        return max(found, key=lambda measured: measured.images_per_second)

    def stop(self) -> None:
        self.process.terminate()
        self.process.join()
