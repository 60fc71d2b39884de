"""The four kernels in Triton, with the samples' tiles, warps and run-time sizes.

With MAPS, which is for sm_90a and later, the matrix kernels' tensors are descriptors and not pointers. SPECIALIZE is
for sm_100a.
"""

import math
from typing import TypeAlias

import triton
import triton.language as tl

Integer: TypeAlias = tl.tensor
Tensor: TypeAlias = tl.tensor

LOG2_E = tl.constexpr(math.log2(math.e))
TO_EXPONENT = tl.constexpr(math.log2(math.e) / math.sqrt(128))


@triton.jit  # type: ignore[misc]
def cumsum(x: Tensor, y: Tensor) -> None:
    places = tl.program_id(0) * 4096 + tl.arange(0, 4096)
    tl.store(y + places, tl.cumsum(tl.load(x + places), 0))


@triton.jit  # type: ignore[misc]
def softmax(x: Tensor, y: Tensor, columns: Integer) -> None:
    across = tl.arange(0, 4096)
    start = tl.program_id(0) * columns
    values = tl.load(x + start + across, across < columns, float("-inf"))
    weights = tl.exp2((values - tl.max(values, 0)) * LOG2_E)  # tl.exp spends instructions on subnormals.
    tl.store(y + start + across, weights * (1 / tl.sum(weights, 0)), across < columns)


@triton.jit  # type: ignore[misc]
def gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor,
    m: Integer,
    n: Integer,
    k: Integer,
    MAPS: tl.constexpr,
    SPECIALIZE: tl.constexpr = False,
) -> None:
    down, across = tl.swizzle2d(tl.program_id(1), tl.program_id(0), tl.num_programs(1), tl.num_programs(0), 16)
    row = down * 128
    column = across * 256
    sums = tl.zeros((128, 256), tl.float32)
    if MAPS:
        for start in tl.range(0, k, 64, warp_specialize=SPECIALIZE):
            sums = tl.dot(a.load([row, start]), b.load([start, column]), sums)
        c.store([row, column], sums.to(tl.bfloat16))
    else:
        rows = row + tl.arange(0, 128)[:, None]
        columns = column + tl.arange(0, 256)[None, :]
        depths = tl.arange(0, 64)
        left = a + rows * k + depths[None, :]
        right = b + depths[:, None] * n + columns
        for start in range(0, k, 64):
            a_tile = tl.load(left, (rows < m) & (depths[None, :] < k - start), 0.0)
            sums = tl.dot(a_tile, tl.load(right, (columns < n) & (depths[:, None] < k - start), 0.0), sums)
            left += 64
            right += 64 * n
        tl.store(c + rows * n + columns, sums.to(tl.bfloat16), (rows < m) & (columns < n))


@triton.jit  # type: ignore[misc]
def nvfp4(
    a: Tensor,
    a_scales: Tensor,
    b: Tensor,
    b_scales: Tensor,
    scale: Integer,
    c: Tensor,
    m: Integer,
    n: Integer,
    k: Integer,
    groups: Integer,
    SPECIALIZE: tl.constexpr = False,
) -> None:
    down, across = tl.swizzle2d(tl.program_id(1), tl.program_id(0), tl.num_programs(1), tl.num_programs(0), 16)
    row = down * 128
    column = across * 128
    sums = tl.zeros((128, 128), tl.float32)
    for step in tl.range(0, tl.cdiv(k, 256), warp_specialize=SPECIALIZE):
        left, left_scales = a.load([row, step * 128]), a_scales.load([row, step * 16])
        right, right_scales = b.load([column, step * 128]), b_scales.load([column, step * 16])
        sums = tl.dot_scaled(left, left_scales, "e2m1", right.T, right_scales, "e2m1", sums)
    c.store([row, column], (sums * scale).to(tl.bfloat16))


@triton.jit  # type: ignore[misc]
def tile_pointers(tensor: Tensor, first: Integer, length: Integer, heads: Integer) -> Tensor:
    start = ((tl.program_id(2) * length + first) * heads + tl.program_id(1)) * 128
    return tensor + start + (tl.arange(0, 128)[:, None] * heads * 128 + tl.arange(0, 128)[None, :])


@triton.jit  # type: ignore[misc]
def fetch(tensor: Tensor, first: Integer, length: Integer, heads: Integer, MAPS: tl.constexpr) -> Tensor:
    if MAPS:
        return tensor.load([tl.program_id(2), first, tl.program_id(1) * 128]).reshape(128, 128)
    else:
        return tl.load(tile_pointers(tensor, first, length, heads))


@triton.jit  # type: ignore[misc]
def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    out: Tensor,
    length: Integer,
    heads: Integer,
    MAPS: tl.constexpr,
    SPECIALIZE: tl.constexpr = False,
) -> None:
    """For lengths that are whole tiles, which need no masks."""
    first = tl.program_id(0) * 128
    queries = fetch(q, first, length, heads, MAPS)
    peak = tl.full((128,), float("-inf"), tl.float32)
    total = tl.zeros((128,), tl.float32)
    sums = tl.zeros((128, 128), tl.float32)
    for start in tl.range(0, length, 128, warp_specialize=SPECIALIZE):
        scores = tl.dot(queries, fetch(k, start, length, heads, MAPS).T)
        new_peak = tl.maximum(peak, tl.max(scores, 1) * TO_EXPONENT)
        shrink = tl.exp2(peak - new_peak)
        weights = tl.exp2(scores * TO_EXPONENT - new_peak[:, None])
        total = total * shrink + tl.sum(weights, 1)
        sums = tl.dot(weights.to(tl.float16), fetch(v, start, length, heads, MAPS), sums * shrink[:, None])
        peak = new_peak
    result = (sums * (1 / total)[:, None]).to(tl.float16)
    if MAPS:
        out.store([tl.program_id(2), first, tl.program_id(1) * 128], result.reshape(1, 128, 128))
    else:
        tl.store(tile_pointers(out, first, length, heads), result)
