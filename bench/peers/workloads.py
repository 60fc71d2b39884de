"""The kernels' tensors, and their answers in NumPy's doubles."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[np.float64]
Tensors: TypeAlias = dict[str, Array]
Random: TypeAlias = Callable[[str], Array]


class Workload(NamedTuple):
    title: str
    sizes: dict[str, int]
    """Those that a kernel learns only at its launch."""
    shapes: dict[str, list[int]]
    tolerance: float
    """Of each answer's largest magnitude."""
    make: Callable[[Random], tuple[Tensors, Tensors]]
    """Gives the inputs and the answers, from a function that fills a tensor at random."""
    steps: int = 0
    """Of the main loop, in all blocks. A row kernel has none."""
    warps: int = 8
    """Those of a block that multiply."""
    archs: tuple[str, ...] = ("sm_80", "sm_90a")
    scores: int = 0
    """Those whose exponential a step takes."""
    scales: int = 0
    """The block scales in a step."""
    compilers: tuple[str, ...] = ("Tilepp", "TileLang", "Triton")

    def tensors(self) -> tuple[Tensors, Tensors]:
        """Random elements are multiples of 1/64 in [-2, 2), which every dtype here holds exactly."""
        generator = np.random.default_rng(1)
        return self.make(lambda name: generator.integers(-128, 128, self.shapes[name]) / 64)


def softmax(x: Array) -> Array:
    weights = np.exp(x - x.max(-1, keepdims=True))
    return np.asarray(weights / weights.sum(-1, keepdims=True))


def row_cumsum(random: Random) -> tuple[Tensors, Tensors]:
    x = random("x")
    return {"x": x}, {"y": x.cumsum(-1)}


def row_softmax(random: Random) -> tuple[Tensors, Tensors]:
    x = random("x")
    return {"x": x}, {"y": softmax(x)}


def gemm(random: Random) -> tuple[Tensors, Tensors]:
    a, b = random("a"), random("b")
    return {"a": a, "b": b}, {"c": a @ b}


def nvfp4(random: Random) -> tuple[Tensors, Tensors]:
    inputs = {name: np.round(random(name)) for name in ("a", "b")}
    inputs |= {f"{name}_scales": 2 ** np.floor(random(f"{name}_scales")) for name in ("a", "b")}
    a, b = (inputs[name] * inputs[f"{name}_scales"].repeat(16, 1) for name in ("a", "b"))
    return inputs, {"c": a @ b.T}


def attention(random: Random) -> tuple[Tensors, Tensors]:
    q, k, v = map(random, "qkv")
    weights = softmax(np.einsum("bihd,bjhd->bhij", q, k) / np.sqrt(128))
    return {"q": q, "k": k, "v": v}, {"out": np.einsum("bhij,bjhd->bihd", weights, v)}


def backward(random: Random) -> tuple[Tensors, Tensors]:
    inputs = {name: random(name) for name in ("q", "k", "v", "dout")}
    q, k, v, dout = (tensor.swapaxes(1, 2) for tensor in inputs.values())
    scores = q @ k.mT / np.sqrt(128)
    weights, dweights = softmax(scores), dout @ v.mT
    deltas = (weights * dweights).sum(-1)
    dscores = weights * (dweights - deltas[..., None])
    inputs |= {"log2_totals": np.log2(np.exp(scores).sum(-1)), "deltas": deltas, "dq_sums": 0 * inputs["q"]}
    answers = {"dq_sums": dscores @ k, "dk": dscores.mT @ q / np.sqrt(128), "dv": weights.mT @ dout}
    return inputs, {name: answer.swapaxes(1, 2) for name, answer in answers.items()}


def mla(random: Random) -> tuple[Tensors, Tensors]:
    q, cache, lengths = random("q"), random("cache"), [512, 256]
    out = [softmax(q[b] @ cache[b, :n].T / np.sqrt(576)) @ cache[b, :n, :512] for b, n in enumerate(lengths)]
    return {"q": q, "cache": cache, "lengths": np.array(lengths)}, {"out": np.stack(out)}


def paged(random: Random) -> tuple[Tensors, Tensors]:
    q, k, v = map(random, "qkv")
    table, lengths = (np.arange(16) * 7 % 16).reshape(2, 8), [512, 256]
    out = []
    for batch, length in enumerate(lengths):
        keys, values = (np.concatenate(cache[table[batch]])[:length].swapaxes(0, 1) for cache in (k, v))
        out.append(softmax(q[batch] @ keys.mT / np.sqrt(128)) @ values)
    return {"q": q, "k": k, "v": v, "table": table, "lengths": np.array(lengths)}, {"out": np.stack(out)}


def moe(random: Random) -> tuple[Tensors, Tensors]:
    x, gate, up = random("x"), random("gate") / 16, random("up") / 16
    token_of, expert_of = np.arange(384) * 37 % 200, np.array([0, 1, 1])
    token_of[-20:] = -1
    rows = np.where(token_of[:, None] < 0, 0, x[token_of]).reshape(3, 128, -1)
    gates = rows @ gate[expert_of]
    hidden = gates / (1 + np.exp(-gates)) * (rows @ up[expert_of])
    return {"x": x, "gate": gate, "up": up, "token_of": token_of, "expert_of": expert_of}, {"hidden": hidden}


WITH_BLACKWELL = ("sm_80", "sm_90a", "sm_100a")
ROWS = {"x": [8, 4096], "y": [8, 4096]}
BASIC = {
    "cumsum": Workload("Row cumsum", {"rows": 8}, ROWS, 0, row_cumsum),
    "softmax": Workload("Softmax", {"rows": 8, "columns": 4096}, ROWS, 1e-5, row_softmax),
    "gemm": Workload(
        "GEMM",
        {"m": 256, "n": 512, "k": 1024},
        {"a": [256, 1024], "b": [1024, 512], "c": [256, 512]},
        2**-8,
        gemm,
        steps=64,
        archs=WITH_BLACKWELL,
    ),
    "attention": Workload(
        "Attention",
        {"batches": 1, "length": 512, "heads": 2},
        {name: [1, 512, 2, 128] for name in ("q", "k", "v", "out")},
        2e-3,
        attention,
        steps=32,
        archs=WITH_BLACKWELL,
        scores=128 * 128,
    ),
}
MODELS = {
    "nvfp4": Workload(
        "NVFP4 GEMM",
        {"m": 256, "n": 256, "groups": 128, "k": 2048, "scale": 0x3F800000},  # The bits of 1.0.
        {name: [256, 2048] for name in ("a", "b")} | {"a_scales": [256, 128], "b_scales": [256, 128], "c": [256, 256]},
        2**-8,
        nvfp4,
        steps=32,
        scales=2 * 128 * 16,
        archs=("sm_100a",),
        compilers=("Tilepp", "Triton"),
    ),
    "backward": Workload(
        "Attention backward",
        {"batches": 1, "length": 256, "heads": 2},
        {name: [1, 256, 2, 128] for name in ("q", "k", "v", "dout", "dq_sums", "dk", "dv")}
        | {"log2_totals": [1, 2, 256], "deltas": [1, 2, 256]},
        2e-3,
        backward,
        steps=16,
    ),
    "mla": Workload(
        "MLA decode",
        {"batches": 2, "heads": 64, "capacity": 512},
        {"q": [2, 64, 576], "cache": [2, 512, 576], "lengths": [2], "out": [2, 64, 512]},
        2**-7,
        mla,
        steps=12,
    ),
    "paged": Workload(
        "Paged decode",
        {"batches": 2, "heads": 2, "group": 8, "pages": 16, "table_width": 8},
        {name: [2, 2, 8, 128] for name in ("q", "out")}
        | {"k": [16, 64, 2, 128], "v": [16, 64, 2, 128], "table": [2, 8], "lengths": [2]},
        2**-7,
        paged,
        steps=24,
        warps=4,
    ),
    "moe": Workload(
        "MoE",
        {"tokens": 200, "experts": 2, "tiles": 3, "width": 512, "inner": 256},
        {name: [2, 512, 256] for name in ("gate", "up")}
        | {"x": [200, 512], "token_of": [384], "expert_of": [3], "hidden": [384, 256]},
        2**-7,
        moe,
        steps=48,
    ),
}
WORKLOADS = BASIC | MODELS
