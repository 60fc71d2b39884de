"""Compiles GEMM, attention and reduction kernels with Triton, which needs no GPU for it, for the simulator to run.

Writes NAME.ptx and NAME.json (what a launch needs) into the folder given as the only argument.
"""

import json
import sys
from pathlib import Path

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon._runtime import GluonASTSource
from triton.experimental.gluon.language.nvidia import hopper
from triton.experimental.gluon.language.nvidia.ampere import async_copy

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


@triton.jit
def reduce_tiles(x, out, tiles, MAX: tl.constexpr):
    """Each program sums its tiles of 32 x 64, from TMA stages that it reads itself, and reduces that into `out`."""
    total = tl.zeros((32, 64), x.dtype)
    for tile in tl.range(tl.program_id(0) * tiles, (tl.program_id(0) + 1) * tiles, num_stages=3):
        total += x.load([tile * 32, 0])
    if MAX:
        out.atomic_max([0, 0], total)
    else:
        out.atomic_add([0, 0], total)


@triton.jit
def add_rows(x, out, WIDTH: tl.constexpr):
    """Each program adds its row of `x` to `out`, with a cache policy and vector atomics."""
    columns = tl.arange(0, WIDTH)
    row = tl.load(x + tl.program_id(0) * WIDTH + columns, eviction_policy="evict_first")
    tl.atomic_add(out + columns, row, sem="relaxed")


@gluon.jit
def gemm_mixed(a, b, c, k, INCREMENTS: gl.constexpr):
    """c[64, 64] = a[64, k] * b[k, 64]. One mbarrier tracks A's cp.async, and the four TMA boxes that fill B's tile."""
    swizzled: gl.constexpr = gl.NVMMASharedLayout(128, 16)
    blocked: gl.constexpr = gl.BlockedLayout([1, 8], [4, 8], [4, 1], [1, 0])
    mma: gl.constexpr = gl.NVMMADistributedLayout([3, 0], [4, 1], [16, 64, 16])
    left = gl.allocate_shared_memory(gl.float16, [64, 64], swizzled)
    right = gl.allocate_shared_memory(gl.float16, [64, 64], swizzled)
    full = gl.allocate_shared_memory(gl.int64, [1], hopper.mbarrier.MBarrierLayout())
    hopper.mbarrier.init(full, count=3 if INCREMENTS else 131)
    rows = gl.arange(0, 64, gl.SliceLayout(1, blocked))[:, None]
    columns = gl.arange(0, 64, gl.SliceLayout(0, blocked))[None, :]
    total = gl.zeros((64, 64), gl.float32, mma)
    for step in range(k // 64):
        hopper.mbarrier.expect(full, 64 * 64 * 2)
        for box in gl.static_range(4):
            hopper.tma.async_load(b, [step * 64 + box * 16, 0], full, right.slice(box * 16, 16))
        async_copy.async_load(left, a + rows * k + step * 64 + columns)
        async_copy.mbarrier_arrive(full, increment_count=INCREMENTS)
        gl.barrier()
        hopper.mbarrier.arrive(full, count=2)
        hopper.mbarrier.wait(full, step % 2)
        hopper.fence_async_shared()
        total = hopper.warpgroup_mma(left, right, total)
        gl.barrier()
    gl.store(c + rows * 64 + columns, gl.convert_layout(total, blocked))


def write(path, function, arch, types, constants, blocks=1):
    signature = {name: "constexpr" if name in constants else types.get(name, "i32") for name in function.arg_names}
    aligned = {(i,): [["tt.divisibility", 16]] for i, kind in enumerate(signature.values()) if kind[0] in "*i"}
    source = (GluonASTSource if function.is_gluon() else ASTSource)(function, signature, constants, aligned)
    options = {"num_warps": 4, "num_stages": 3, "num_ctas": blocks}
    kernel = triton.compile(source, GPUTarget("cuda", arch, 32), options)
    path.with_suffix(".ptx").write_text(kernel.asm["ptx"])
    launch = {
        "threads": 32 * kernel.metadata.num_warps,
        "shared_bytes": kernel.metadata.shared,
        "tensor_maps": kernel.metadata.tensordesc_meta,
    }
    path.with_suffix(".json").write_text(json.dumps(launch))


def gemm_constants(order, columns, depth):
    return {"TRANSPOSE_A": order[0] == "t", "TRANSPOSE_B": order[1] == "t", "BM": ROWS, "BN": columns, "BK": depth}


def write_gemm(folder, arch, dtype, order):
    types = {"a": f"*{dtype}", "b": f"*{dtype}", "c": {"i8": "*i32", "fp64": "*fp64"}.get(dtype, "*fp32")}
    write(folder / f"gemm_{arch}_{dtype}_{order}", gemm, arch, types, gemm_constants(order, COLUMNS, 32))


def write_gemm_tma(folder, order, width):
    """Tiles of 16, 32 and 64 halves across take the three swizzle modes."""
    a = [width, ROWS] if order[0] == "t" else [ROWS, width]
    types = {"a": f"tensordesc<fp16{a}>", "b": f"tensordesc<fp16{[width, width]}>"}
    types["c"] = f"tensordesc<fp32{[ROWS, width]}>"
    write(folder / f"tma_{order}_{width}", gemm_tma, 90, types, gemm_constants(order, width, width))


def write_reductions(folder):
    for dtype, operation in (("fp32", "add"), ("fp16", "add"), ("bf16", "add"), ("i32", "add"), ("i32", "max")):
        types = dict.fromkeys(("x", "out"), f"tensordesc<{dtype}[32, 64]>")
        write(folder / f"tiles_{dtype}_{operation}", reduce_tiles, 90, types, {"MAX": operation == "max"})
    for dtype in ("fp32", "fp16", "bf16"):
        for width in (256, 1024):
            types = dict.fromkeys(("x", "out"), f"*{dtype}")
            write(folder / f"rows_{dtype}_{width}", add_rows, 90, types, {"WIDTH": width})


def main():
    folder = Path(sys.argv[1])
    for arch in (80, 90):
        for dtype, order in (("fp16", "nn"), ("bf16", "tt"), ("fp32", "nt"), ("i8", "nt"), ("fp64", "nt")):
            write_gemm(folder, arch, dtype, order)
        types = {"q": "*fp16", "k": "*fp16", "v": "*fp16", "out": "*fp32"}
        write(folder / f"attention_{arch}", attention, arch, types, {"BM": 64, "HEAD": 64})
    for arch, dtype in ((89, "fp8e4nv"), (90, "fp8e5")):
        write_gemm(folder, arch, dtype, "nt")
    for order in ("nn", "tt"):
        for width in (16, 32, 64):
            write_gemm_tma(folder, order, width)
    write_reductions(folder)
    types = {"a": "*fp16", "b": "tensordesc<fp16[16, 64],NVMMASharedLayout(128, 16)>", "c": "*fp32"}
    for name, increments in (("mixed_inc", True), ("mixed_noinc", False)):
        write(folder / name, gemm_mixed, 90, types, {"INCREMENTS": increments})


if __name__ == "__main__":
    main()
