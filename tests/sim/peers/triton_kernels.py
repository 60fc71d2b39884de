"""Compiles a GEMM and an attention kernel with Triton, which needs no GPU for it, for the simulator to run.

Writes NAME.ptx and NAME.json (what a launch needs) into the folder given as the only argument.
"""

import json
import sys
from pathlib import Path

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

ROWS = 128
COLUMNS = 64


@triton.jit
def gemm(
    a,
    b,
    c,
    m,
    n,
    k,
    TRANSPOSE_A: tl.constexpr,
    TRANSPOSE_B: tl.constexpr,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
):
    """c = a * b. A transposed operand is stored with its axes swapped."""
    rows = tl.program_id(0) // (n // BN) * BM + tl.arange(0, BM)[:, None]
    columns = tl.program_id(0) % (n // BN) * BN + tl.arange(0, BN)[None, :]
    total = tl.zeros((BM, BN), c.dtype.element_ty)
    for start in range(0, k, BK):
        across = start + tl.arange(0, BK)[None, :]
        down = start + tl.arange(0, BK)[:, None]
        left = tl.load(a + (across * m + rows if TRANSPOSE_A else rows * k + across), across < k, 0.0)
        right = tl.load(b + (columns * k + down if TRANSPOSE_B else down * n + columns), down < k, 0.0)
        total = tl.dot(left, right, total, out_dtype=c.dtype.element_ty)
    tl.store(c + rows * n + columns, total)


@triton.jit
def gemm_tma(
    a,
    b,
    c,
    n,
    k,
    TRANSPOSE_A: tl.constexpr,
    TRANSPOSE_B: tl.constexpr,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
):
    """The same through tensor maps, which also handle the edges."""
    row = tl.program_id(0) // tl.cdiv(n, BN) * BM
    column = tl.program_id(0) % tl.cdiv(n, BN) * BN
    total = tl.zeros((BM, BN), tl.float32)
    for start in range(0, k, BK):
        left = a.load([start, row]).T if TRANSPOSE_A else a.load([row, start])
        right = b.load([column, start]).T if TRANSPOSE_B else b.load([start, column])
        total = tl.dot(left, right, total)
    c.store([row, column], total)


@triton.jit
def attention(q, k, v, out, length, BM: tl.constexpr, HEAD: tl.constexpr):
    """Causal, with one head and scores in units of log2."""
    rows = tl.program_id(0) * BM + tl.arange(0, BM)
    head = tl.arange(0, HEAD)
    queries = tl.load(q + rows[:, None] * HEAD + head[None, :])
    largest = tl.full((BM,), float("-inf"), tl.float32)
    weight = tl.zeros((BM,), tl.float32)
    total = tl.zeros((BM, HEAD), tl.float32)
    for start in range(0, length, 64):
        keys = start + tl.arange(0, 64)
        scores = tl.dot(queries, tl.load(k + keys[None, :] * HEAD + head[:, None])) / HEAD
        scores = tl.where(rows[:, None] >= keys[None, :], scores, float("-inf"))
        new_largest = tl.maximum(largest, tl.max(scores, 1))
        decay = tl.exp2(largest - new_largest)
        weights = tl.exp2(scores - new_largest[:, None])
        weight = weight * decay + tl.sum(weights, 1)
        values = tl.load(v + keys[:, None] * HEAD + head[None, :])
        total = tl.dot(weights.to(tl.float16), values, total * decay[:, None])
        largest = new_largest
    tl.store(out + rows[:, None] * HEAD + head[None, :], total / weight[:, None])


def write(path, function, arch, types, constants):
    signature = {name: "constexpr" if name in constants else types.get(name, "i32") for name in function.arg_names}
    aligned = {(i,): [["tt.divisibility", 16]] for i, kind in enumerate(signature.values()) if kind[0] in "*i"}
    source = ASTSource(function, signature, constants, aligned)
    kernel = triton.compile(source, GPUTarget("cuda", arch, 32), {"num_warps": 4, "num_stages": 3})
    path.with_suffix(".ptx").write_text(kernel.asm["ptx"])
    launch = {"shared_bytes": kernel.metadata.shared, "tensor_maps": kernel.metadata.tensordesc_meta}
    path.with_suffix(".json").write_text(json.dumps(launch))


def gemm_constants(order, columns, depth):
    return {"TRANSPOSE_A": order[0] == "t", "TRANSPOSE_B": order[1] == "t", "BM": ROWS, "BN": columns, "BK": depth}


def write_gemm(folder, arch, dtype, order):
    types = {"a": f"*{dtype}", "b": f"*{dtype}", "c": "*i32" if dtype == "i8" else "*fp32"}
    write(folder / f"gemm_{arch}_{dtype}_{order}", gemm, arch, types, gemm_constants(order, COLUMNS, 32))


def write_gemm_tma(folder, order, width):
    """Tiles of 16, 32 and 64 halves across take the three swizzle modes."""
    a = [width, ROWS] if order[0] == "t" else [ROWS, width]
    types = {"a": f"tensordesc<fp16{a}>", "b": f"tensordesc<fp16{[width, width]}>"}
    types["c"] = f"tensordesc<fp32{[ROWS, width]}>"
    write(folder / f"tma_{order}_{width}", gemm_tma, 90, types, gemm_constants(order, width, width))


def main():
    folder = Path(sys.argv[1])
    for arch in (80, 90):
        for dtype, order in (("fp16", "nn"), ("bf16", "tt"), ("fp32", "nt"), ("i8", "nt")):
            write_gemm(folder, arch, dtype, order)
        types = {"q": "*fp16", "k": "*fp16", "v": "*fp16", "out": "*fp32"}
        write(folder / f"attention_{arch}", attention, arch, types, {"BM": 64, "HEAD": 64})
    for arch, dtype in ((89, "fp8e4nv"), (90, "fp8e5")):
        write_gemm(folder, arch, dtype, "nt")
    for order in ("nn", "tt"):
        for width in (16, 32, 64):
            write_gemm_tma(folder, order, width)


if __name__ == "__main__":
    main()
