"""The four kernels' tensors, and their answers in NumPy's doubles."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[np.float64]


class Workload(NamedTuple):
    title: str
    sizes: dict[str, int]
    """Those that a kernel learns only at its launch."""
    shapes: dict[str, list[int]]
    """In the order of the parameters. The output is last."""
    answer: Callable[..., Array]
    tolerance: float
    """Of the answer's largest magnitude."""

    def inputs(self) -> dict[str, Array]:
        """Multiples of 1/64 in [-2, 2), which every dtype here holds exactly."""
        random = np.random.default_rng(1)
        return {name: random.integers(-128, 128, shape) / 64 for name, shape in list(self.shapes.items())[:-1]}


def softmax(x: Array) -> Array:
    weights = np.exp(x - x.max(-1, keepdims=True))
    return np.asarray(weights / weights.sum(-1, keepdims=True))


def attention(q: Array, k: Array, v: Array) -> Array:
    weights = softmax(np.einsum("bihd,bjhd->bhij", q, k) / np.sqrt(q.shape[-1]))
    return np.asarray(np.einsum("bhij,bjhd->bihd", weights, v))


WORKLOADS = {
    "cumsum": Workload("Row cumsum", {"rows": 8}, {"x": [8, 4096], "y": [8, 4096]}, lambda x: x.cumsum(-1), 0),
    "softmax": Workload("Softmax", {"rows": 8, "columns": 4096}, {"x": [8, 4096], "y": [8, 4096]}, softmax, 1e-5),
    "gemm": Workload(
        "GEMM",
        {"m": 256, "n": 512, "k": 1024},
        {"a": [256, 1024], "b": [1024, 512], "c": [256, 512]},
        np.matmul,
        2**-8,
    ),
    "attention": Workload(
        "Attention",
        {"batches": 1, "length": 512, "heads": 2},
        {name: [1, 512, 2, 128] for name in ("q", "k", "v", "out")},
        attention,
        2e-3,
    ),
}
