"""GEMM and attention in Triton, at the tiles of the samples. They are only compiled, which needs no GPU.

For sm_90 they take tensor maps; for sm_80, pointers. Like the samples, they take any length along the sum.
"""

from typing import TypeAlias

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

Integer: TypeAlias = tl.tensor
Tensor: TypeAlias = tl.tensor


@triton.jit  # type: ignore[misc]
def gemm(a: Tensor, b: Tensor, c: Tensor, m: Integer, n: Integer, k: Integer, MAPS: tl.constexpr) -> None:
    row = tl.program_id(1) * 128
    column = tl.program_id(0) * 256
    sums = tl.zeros((128, 256), tl.float32)
    if MAPS:
        for start in range(0, k, 64):
            sums = tl.dot(a.load([row, start]), b.load([start, column]), sums)
        c.store([row, column], sums.to(tl.bfloat16))
    else:
        rows = row + tl.arange(0, 128)[:, None]
        columns = column + tl.arange(0, 256)[None, :]
        across = tl.arange(0, 64)[None, :]
        down = tl.arange(0, 64)[:, None]
        left = a + rows * k + across
        right = b + down * n + columns
        for start in range(0, k, 64):
            a_tile = tl.load(left, (rows < m) & (across < k - start), 0.0)
            sums = tl.dot(a_tile, tl.load(right, (columns < n) & (down < k - start), 0.0), sums)
            left += 64
            right += 64 * n
        tl.store(c + rows * n + columns, sums.to(tl.bfloat16), (rows < m) & (columns < n))


@triton.jit  # type: ignore[misc]
def fetch(tensor: Tensor, first: Integer, length: Integer, MAPS: tl.constexpr) -> Tensor:
    if MAPS:
        return tensor.load([first, 0])
    else:
        rows = first + tl.arange(0, 128)[:, None]
        return tl.load(tensor + rows * 128 + tl.arange(0, 128)[None, :], rows < length, 0.0)


@triton.jit  # type: ignore[misc]
def attention(q: Tensor, k: Tensor, v: Tensor, out: Tensor, length: Integer, MAPS: tl.constexpr) -> None:
    """The loop over whole tiles of keys, which needs no mask on the scores."""
    first = tl.program_id(0) * 128
    queries = fetch(q, first, length, MAPS)
    peak = tl.full((128,), float("-inf"), tl.float32)
    total = tl.zeros((128,), tl.float32)
    sums = tl.zeros((128, 128), tl.float32)
    for start in range(0, length, 128):
        scores = tl.dot(queries, fetch(k, start, length, MAPS).T)
        new_peak = tl.maximum(peak, tl.max(scores, 1) * 0.1275)
        shrink = tl.exp2(peak - new_peak)
        weights = tl.exp2(scores * 0.1275 - new_peak[:, None])
        total = total * shrink + tl.sum(weights, 1)
        sums = tl.dot(weights.to(tl.float16), fetch(v, start, length, MAPS), sums * shrink[:, None])
        peak = new_peak
    places = (first + tl.arange(0, 128)[:, None]) * 128 + tl.arange(0, 128)[None, :]
    tl.store(out + places, (sums / total[:, None]).to(tl.float16))


def cubin(kernel: str, capability: int) -> bytes:
    maps = capability >= 90
    if kernel == "gemm":
        function, dtype, stages = gemm, "bf16", 3
        boxes = {"a": [128, 64], "b": [64, 256], "c": [128, 256]}
    else:
        function, dtype, stages = attention, "fp16", 2
        boxes = {name: [128, 128] for name in "qkv"}
    signature = dict.fromkeys(function.arg_names, "i32") | {"MAPS": "constexpr"}
    signature |= {name: f"tensordesc<{dtype}{box}>" if maps else f"*{dtype}" for name, box in boxes.items()}
    if "out" in signature:
        signature["out"] = f"*{dtype}"
    aligned = {(i,): [["tt.divisibility", 16]] for i, kind in enumerate(signature.values()) if kind[0] in "*i"}
    source = ASTSource(function, signature, {"MAPS": maps}, aligned)
    compiled = triton.compile(source, GPUTarget("cuda", capability, 32), {"num_warps": 8, "num_stages": stages})
    return bytes(compiled.asm["cubin"])
