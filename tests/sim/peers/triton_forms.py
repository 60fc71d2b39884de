"""Compiles Triton's uses of single instructions into the folder given, as triton_kernels.py does."""

import sys
from pathlib import Path

import triton
import triton.language as tl
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import ampere, hopper
from triton.language.extra import cuda, libdevice
from triton_kernels import write


@triton.jit
def add_one(x, out):
    """A kernel for dependent launches."""
    columns = tl.program_id(0) * 128 + tl.arange(0, 128)
    cuda.gdc_wait()
    cuda.gdc_launch_dependents()
    tl.store(out + columns, tl.load(x + columns) + 1)


@triton.jit
def fast_math(x, y, out):
    """Six rows of 128 results."""
    columns = tl.arange(0, 128)
    a = tl.load(x + columns)
    b = tl.load(y + columns)
    tl.store(out + columns, tl.minimum(a, b, tl.PropagateNan.ALL))
    tl.store(out + 128 + columns, tl.maximum(a, b, tl.PropagateNan.ALL))
    tl.store(out + 256 + columns, libdevice.fast_log2f(a))
    tl.store(out + 384 + columns, tl.sqrt(a))
    tl.store(out + 512 + columns, tl.rsqrt(a))
    tl.store(out + 640 + columns, a / b)


@gluon.jit
def copy_with_policy(x, out, count, WIDTH: gl.constexpr):
    """Copies 512 floats by cp.async, WIDTH at a time, with zeros from `count` on."""
    layout: gl.constexpr = gl.BlockedLayout([WIDTH], [32], [4], [0])
    columns = gl.arange(0, 512, layout)
    staged = gl.allocate_shared_memory(gl.float32, [512], gl.SwizzledSharedLayout(1, 1, 1, [0]))
    policy: gl.constexpr = ampere.CachePolicy(l2=ampere.FractionalEvictionPolicy("evict_last", 1.0))
    ampere.async_copy.async_load(staged, x + columns, columns < count, cache_policy=policy)
    ampere.async_copy.commit_group()
    ampere.async_copy.wait_group()
    gl.store(out + columns, staged.load(layout))


@gluon.jit
def copy_box(x, out, total, RANK: gl.constexpr):
    """Copies the box at (1, ..., 1, 16) to the origin of `out` with cache policies, and adds it to `total` there."""
    staged = gl.allocate_shared_memory(x.dtype, x.block_shape, x.layout)
    full = hopper.mbarrier.allocate_mbarrier()
    hopper.mbarrier.init(full, count=1)
    policy: gl.constexpr = ampere.CachePolicy(l2=ampere.FractionalEvictionPolicy("evict_first", 1.0))
    hopper.mbarrier.expect(full, x.nbytes_per_cta)
    hopper.tma.async_load(x, (1, 1, 1, 1, 16)[5 - RANK :], full, staged, cache_policy=policy)
    hopper.mbarrier.wait(full, 0)
    hopper.tma.async_store(out, (0, 0, 0, 0, 0)[:RANK], staged, cache_policy=policy)
    hopper.tma.async_atomic_add(total, (0, 0, 0, 0, 0)[:RANK], staged)
    hopper.tma.store_wait(0)


def main():
    folder = Path(sys.argv[1])
    floats = dict.fromkeys(("x", "y", "out"), "*fp32")
    write(folder / "add_one", add_one, 90, floats, {})
    write(folder / "fast_math", fast_math, 90, floats, {})
    for width in (1, 2, 4):
        write(folder / f"policy_{width}", copy_with_policy, 90, floats, {"WIDTH": width})
    for rank in range(1, 6):
        box = f"tensordesc<fp32{[2] * (rank - 1) + [32]},NVMMASharedLayout(0, 32, rank={rank})>"
        write(folder / f"box_{rank}", copy_box, 90, dict.fromkeys(("x", "out", "total"), box), {"RANK": rank})


if __name__ == "__main__":
    main()
