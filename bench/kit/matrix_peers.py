"""cuBLAS and cuDNN as peers that take turns with `kernel_bench --matrix`, which starts this program.

The first line of input describes a benchmark, and is answered with a line of JSON once the peer's result is checked.
Each further line is answered with a time in microseconds.
"""

import argparse
import json
import sys
from collections.abc import Callable
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch_peers import DTYPES, microseconds

CHECKED_ROWS = 64


def expect_close(result: torch.Tensor, answer: torch.Tensor) -> None:
    if not (result.double() - answer).abs().max() <= 1e-2 * answer.abs().max():
        raise RuntimeError("the result differs from the same operation's in f64")


def gemm(a: torch.Tensor, b: torch.Tensor) -> Callable[[], torch.Tensor]:
    c = a.new_empty(a.shape[0], b.shape[1])

    def work() -> torch.Tensor:
        return torch.matmul(a, b, out=c)

    expect_close(work()[-CHECKED_ROWS:], a[-CHECKED_ROWS:].double() @ b.double())
    return work


def attention(inputs: list[torch.Tensor], causal: bool) -> Callable[[], torch.Tensor]:
    q, k, v = (given.transpose(1, 2) for given in inputs)  # PyTorch wants the heads first; the memory stays as it is.

    def work() -> torch.Tensor:
        with sdpa_kernel(SDPBackend.CUDNN_ATTENTION if q.is_cuda else SDPBackend.MATH):
            return torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=causal)

    # The last query sees every key, causal or not.
    scores = q[:, :, -1:].double() @ k.double().transpose(2, 3) / q.shape[3] ** 0.5
    expect_close(work()[:, :, -1:], scores.softmax(3) @ v.double())
    return work


def prepare(benchmark: dict[str, Any], device: str) -> Callable[[], torch.Tensor]:
    inputs = [
        (torch.rand(given["shape"], device=device) * 2 - 1).to(DTYPES[given["dtype"]]) for given in benchmark["inputs"]
    ]
    if benchmark["operation"] == "gemm":
        return gemm(*inputs)
    return attention(inputs, benchmark["operation"] == "causal_attention")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="gpu", choices=["gpu", "sim"], help="sim runs on the CPU, untimed")
    on_gpu = parser.parse_args().device == "gpu"
    try:
        work = prepare(json.loads(input()), "cuda" if on_gpu else "cpu")
    except RuntimeError as error:
        print(json.dumps({"error": str(error)}), flush=True)
        return 1
    print(json.dumps({"version": str(torch.__version__)}), flush=True)
    for _ in sys.stdin:
        print(microseconds(work) if on_gpu else 0.0, flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(main())
