"""Compiles Triton's uses of Blackwell's instructions into the folder given, as triton_kernels.py does."""

import sys
from pathlib import Path

import triton
import triton.language as tl
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import blackwell
from triton.experimental.gluon.language.nvidia.blackwell import clc, mbarrier, tma
from triton_kernels import attention, gemm, gemm_constants, gemm_tma, write, write_gemm


@triton.jit
def gemm_specialized(a, b, c, k):
    """c[512, 128] = a * b^T, with one warp that fetches and one that multiplies."""
    for row in tl.range(0, 512, 128, warp_specialize=True):
        total = tl.zeros((128, 128), tl.float32)
        for start in range(0, k, 64):
            total = tl.dot(a.load([row, start]), b.load([0, start]).T, total)
        c.store([row, 0], total)


@triton.jit
def gemm_scaled(a, b, a_scales, b_scales, c, k, A: tl.constexpr, B: tl.constexpr, GROUP: tl.constexpr):
    """c[128, 256] = a * b^T, where all four inputs are row-major."""
    rows = tl.arange(0, 128)[:, None]
    columns = tl.arange(0, 256)[:, None]
    A_PER_BYTE: tl.constexpr = 2 if A == "e2m1" else 1
    B_PER_BYTE: tl.constexpr = 2 if B == "e2m1" else 1
    total = tl.zeros((128, 256), tl.float32)
    for start in tl.range(0, k, 128, num_stages=2):
        left = tl.load(a + (rows * k + start) // A_PER_BYTE + tl.arange(0, 128 // A_PER_BYTE)[None, :])
        right = tl.load(b + (columns * k + start) // B_PER_BYTE + tl.arange(0, 128 // B_PER_BYTE)[None, :])
        groups = start // GROUP + tl.arange(0, 128 // GROUP)[None, :]
        left_scales = tl.load(a_scales + rows * k // GROUP + groups)
        right_scales = tl.load(b_scales + columns * k // GROUP + groups)
        total = tl.dot_scaled(left, left_scales, A, right.T, right_scales, B, total)
    tl.store(c + rows * 256 + tl.arange(0, 256)[None, :], total)


@triton.jit
def load_tiled_scales(scales, step, GROUP: tl.constexpr):
    tiles = scales.load([0, 0, step * (64 // GROUP), 0, 0]).reshape(1, 64 // GROUP, 32, 4, 4)
    return tiles.trans(0, 3, 2, 1, 4).reshape(128, 256 // GROUP)


@triton.jit
def gemm_scaled_tma(a, b, a_scales, b_scales, c, k, A: tl.constexpr, B: tl.constexpr, GROUP: tl.constexpr):
    """The same through tensor maps. Scales lie in cuBLAS's tiles of 128 x 4, which tcgen05.cp can take."""
    total = tl.zeros((128, 128), tl.float32)
    for step in range(k // 256):
        left = a.load([0, step * a.block_shape[1]])
        right = b.load([0, step * b.block_shape[1]])
        left_scales = load_tiled_scales(a_scales, step, GROUP)
        total = tl.dot_scaled(left, left_scales, A, right.T, load_tiled_scales(b_scales, step, GROUP), B, total)
    tl.store(c + tl.arange(0, 128)[:, None] * 128 + tl.arange(0, 128)[None, :], total)


@gluon.jit
def offsets_in(layout: gl.constexpr, ROWS: gl.constexpr, COLUMNS: gl.constexpr):
    rows = gl.arange(0, ROWS, gl.SliceLayout(1, layout))
    return rows[:, None] * COLUMNS + gl.arange(0, COLUMNS, gl.SliceLayout(0, layout))[None, :]


@gluon.jit
def through_tensor_memory(x, out, IN: gl.constexpr, OUT: gl.constexpr, ROWS: gl.constexpr):
    """Copies x[ROWS, 64] with one shape of tcgen05.st, or with tcgen05.cp, and another shape of tcgen05.ld."""
    dtype: gl.constexpr = x.dtype.element_ty
    cells: gl.constexpr = blackwell.TensorMemoryLayout((ROWS, 64), col_stride=32 // dtype.primitive_bitwidth)
    tile = blackwell.allocate_tensor_memory(dtype, [ROWS, 64], cells)
    stored: gl.constexpr = tile.get_reg_layout(instr_variant="32x32b" if IN == "cp" else IN)
    values = gl.load(x + offsets_in(stored, ROWS, 64))
    if IN == "cp":
        staged = gl.allocate_shared_memory(dtype, [ROWS, 64], gl.NVMMASharedLayout(128, 32), values)
        done = mbarrier.allocate_mbarrier()
        mbarrier.init(done, count=1)
        blackwell.fence_async_shared()
        blackwell.tcgen05_copy(staged, tile)
        blackwell.tcgen05_commit(done)
        mbarrier.wait(done, 0, deps=[staged])
    else:
        tile.store(values)
    loaded: gl.constexpr = tile.get_reg_layout(instr_variant=OUT)
    gl.store(out + offsets_in(loaded, ROWS, 64), tile.load(loaded))


@gluon.jit
def gemm_in_pairs(a, b, c, k):
    """c[:, 128] = a * b, with a pair of blocks for each tile of rows."""
    ROWS: gl.constexpr = a.block_shape[0]
    left = gl.allocate_shared_memory(a.dtype, a.block_shape, a.layout)
    right = gl.allocate_shared_memory(b.dtype, b.block_shape, b.layout)
    full = mbarrier.allocate_mbarrier(two_ctas=True)
    empty = mbarrier.allocate_mbarrier()
    mbarrier.init(full, count=1)
    mbarrier.init(empty, count=1)
    cells: gl.constexpr = blackwell.TensorMemoryLayout((ROWS // 2, 128), 1, cga_layout=[(1, 0)], two_ctas=True)
    total = blackwell.allocate_tensor_memory(gl.float32, [ROWS, 128], cells)
    for step in range(k // 64):
        mbarrier.expect(full, a.nbytes_per_cta + b.nbytes_per_cta)
        tma.async_load(a, [gl.program_id(0) * ROWS, step * 64], full, left)
        tma.async_load(b, [step * 64, 0], full, right)
        mbarrier.wait(full, step % 2, deps=[left, right])
        blackwell.tcgen05_mma(left, right, total, use_acc=step != 0, mbarriers=[empty])
        mbarrier.wait(empty, step % 2, deps=[left, right])
    layout: gl.constexpr = total.get_reg_layout()
    gl.store(c + gl.program_id(0) * ROWS * 128 + offsets_in(layout, ROWS, 128), total.load(layout))


@gluon.jit
def steal_blocks(takers):
    """Adds one more than the block's own index to the element of each block whose work it does."""
    answer = gl.allocate_shared_memory(gl.int64, [2], gl.SwizzledSharedLayout(1, 1, 1, [0]))
    answered = mbarrier.allocate_mbarrier()
    mbarrier.init(answered, count=1)
    index = gl.program_id(0)
    phase = 0
    has_work = gl.to_tensor(True)
    while has_work:
        mbarrier.expect(answered, 16)
        clc.try_cancel(answer, answered)
        gl.atomic_add(takers + index, gl.program_id(0) + 1, sem="relaxed")
        mbarrier.wait(answered, phase)
        result = clc.load_result(answer)
        has_work = result.is_canceled()
        index = result.program_id(0)
        phase ^= 1


def write_gemms(folder):
    for dtype, order in (
        ("fp16", "nn"),
        ("bf16", "tt"),
        ("fp32", "nt"),
        ("i8", "nt"),
        ("fp8e4nv", "nt"),
        ("fp8e5", "tn"),
    ):
        write_gemm(folder, 100, dtype, order)
    write_gemm(folder, 120, "fp8e4nv", "nt")
    types = {"a": "*fp16", "b": "*fp16", "c": "*fp32"}
    write(folder / "gemm_100_rows64_nn", gemm, 100, types, gemm_constants("nn", 128, 32) | {"BM": 64})
    types = {"q": "*fp16", "k": "*fp16", "v": "*fp16", "out": "*fp32"}
    for rows in (64, 128):
        write(folder / f"attention_100_{rows}", attention, 100, types, {"BM": rows, "HEAD": 64})
    types = {"a": "tensordesc<fp16[128, 64]>", "b": "tensordesc<fp16[64, 64]>", "c": "tensordesc<fp32[128, 64]>"}
    for arch in (100, 103, 120, 121):
        write(folder / f"tma_{arch}", gemm_tma, arch, types, gemm_constants("nn", 64, 64))
    types = {"a": "tensordesc<fp16[128, 64]>", "b": "tensordesc<fp16[128, 64]>", "c": "tensordesc<fp32[128, 128]>"}
    write(folder / "specialized", gemm_specialized, 100, types, {})
    for rows in (128, 256):
        types = {
            "a": f"tensordesc<fp16[{rows}, 64],NVMMASharedLayout(128, 16, cga_layout=[[1, 0]])>",
            "b": "tensordesc<fp16[64, 128],NVMMASharedLayout(128, 16, cga_layout=[[0, 1]])>",
            "c": "*fp32",
        }
        write(folder / f"pairs_{rows}", gemm_in_pairs, 100, types, {}, blocks=2)


def write_scaled_gemms(folder):
    elements = {"e4m3": "fp8e4nv", "e5m2": "fp8e5", "e2m1": "u8"}
    for a, b, group in (("e4m3", "e5m2", 32), ("e4m3", "e2m1", 32), ("e2m1", "e2m1", 32), ("e2m1", "e2m1", 16)):
        constants = {"A": a, "B": b, "GROUP": group}
        scale = "u8" if group == 32 else "fp8e4nv"
        types = {"a": f"*{elements[a]}", "b": f"*{elements[b]}", "c": "*fp32"}
        types |= dict.fromkeys(("a_scales", "b_scales"), f"*{scale}")
        for arch in (100, 120):
            write(folder / f"scaled_{arch}_{a}_{b}_{group}", gemm_scaled, arch, types, constants)
        for name, kind in (("a", a), ("b", b)):
            types[name] = f"tensordesc<{elements[kind]}[128, {128 if kind == 'e2m1' else 256}]>"
        types |= dict.fromkeys(("a_scales", "b_scales"), f"tensordesc<{scale}[1, 1, {64 // group}, 2, 256]>")
        write(folder / f"scaled_tma_{a}_{b}_{group}", gemm_scaled_tma, 100, types, constants)


def write_moves(folder):
    for dtype in ("fp32", "fp16"):
        types = dict.fromkeys(("x", "out"), f"*{dtype}")
        for shape in ("16x64b", "16x128b", "16x256b", "16x32bx2"):
            # Triton turns 32x32b into 16x32bx2 where there are 64 rows.
            own, other, rows = ("32x32b", "16x256b", 64) if shape == "16x32bx2" else (shape, "32x32b", 128)
            for way, constants in (("st", {"IN": own, "OUT": other}), ("ld", {"IN": other, "OUT": own})):
                write(folder / f"{way}_{shape}_{dtype}", through_tensor_memory, 100, types, constants | {"ROWS": rows})
    types = dict.fromkeys(("x", "out"), "*fp32")
    write(folder / "cp_128x256b_fp32", through_tensor_memory, 100, types, {"IN": "cp", "OUT": "32x32b", "ROWS": 128})


def main():
    folder = Path(sys.argv[1])
    write(folder / "steal_blocks", steal_blocks, 100, {"takers": "*i32"}, {})
    write_moves(folder)
    write_scaled_gemms(folder)
    write_gemms(folder)


if __name__ == "__main__":
    main()
