"""Calls exported kernels on torch's default stream, on a side stream and in a CUDA graph, and checks the results."""

import argparse
import functools
from collections.abc import Callable

import torch
from torch_kernels import KernelError, Kernels

Function = Callable[[torch.Tensor], torch.Tensor]


def on_default_stream(function: Function, values: torch.Tensor) -> torch.Tensor:
    return function(values)


def on_side_stream(function: Function, values: torch.Tensor) -> torch.Tensor:
    """The input arrives late on that stream, so a kernel on any other would read zeros."""
    x = torch.zeros_like(values)
    busywork = values.new_zeros(64 * values.numel())
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(50):
            busywork += 1
        y = function(x.copy_(values))
    side.synchronize()
    return y


def in_graph(function: Function, values: torch.Tensor) -> torch.Tensor:
    """The graph is captured on zeros, and only its second replay sees the input."""
    x = torch.zeros_like(values)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = function(x)
    graph.replay()
    x.copy_(values)
    graph.replay()
    torch.cuda.synchronize()
    return y


def run(kernels: Kernels, device: str, rows: int) -> None:
    scores = torch.randn(rows, 1000, device=device)
    counts = torch.randint(-9, 10, (rows * 1000,), device=device).float()  # Their sums are exact in any order.
    for name, ours, theirs, values in [
        ("softmax", kernels.softmax, functools.partial(torch.softmax, dim=1), scores),
        ("cumsum", kernels.cumsum, functools.partial(torch.cumsum, dim=0), counts),
    ]:
        for way in on_default_stream, on_side_stream, in_graph:
            torch.testing.assert_close(way(ours, values), theirs(values), rtol=1e-5, atol=0)
            print(f"{name} is right {way.__name__.replace('_', ' ')}")

    try:
        kernels.softmax(torch.zeros(2, 5000, device=device))
    except KernelError as error:
        print(f"rows that are too long are refused: {error}")
    else:
        raise AssertionError("rows that are too long were not refused")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", help="the path of libpytorch_kernels.so")
    library = parser.parse_args().library
    if not torch.cuda.is_available():
        parser.exit(1, "This sample needs a GPU, and a PyTorch that was built for CUDA.\n")
    run(Kernels(library), "cuda", rows=1000)
