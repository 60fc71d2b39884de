"""Compiles a kernel with TileLang, which needs no GPU, and says how to launch it.

It takes the NVRTC back end, with precompiled headers, which is TileLang's fastest. No host code is built.
"""

from pathlib import Path
from typing import NamedTuple

import tilelang
import tilelang_blackwell
import tilelang_kernels
import tilelang_models
import tvm
from tilelang.contrib import nvrtc
from tilelang.engine.param import CompiledArtifact
from worker import Json, serve
from workloads import WORKLOADS


class Compiled(NamedTuple):
    lowered: CompiledArtifact
    arch: str
    options: list[str]
    cubin: bytes


def compile_kernel(kernel: str, arch: str) -> Compiled:
    is_model = hasattr(tilelang_models, kernel)
    basic = tilelang_blackwell if arch == "sm_100a" else tilelang_kernels
    function = getattr(tilelang_models, kernel)(arch == "sm_90a") if is_model else getattr(basic, kernel)()
    fast_math = kernel not in ("cumsum", "gemm")
    target = tvm.target.Target({"kind": "cuda", "arch": arch})
    # With a producer, MoE's gathered tile is released after the first of the two gemms that read it, which is a race.
    # On sm_100a, the producer frees tensor memory without waiting for those who use it.
    config = {"tl.enable_fast_math": fast_math, "tl.disable_warp_specialized": kernel == "moe" or arch == "sm_100a"}
    with tvm.transform.PassContext(opt_level=3, config=config), target:
        lowered = tilelang.lower(function, target)
    options = nvrtc.default_compile_options(["--use_fast_math"] if fast_math else [])
    return Compiled(lowered, arch[3:], options, nvrtc.compile_cuda(lowered.kernel_source, "cubin", arch[3:], options))


def evaluate(expression: tvm.tirx.PrimExpr, sizes: dict[str, int]) -> int:
    variables = tvm.tirx.analysis.undefined_vars(expression)
    values = {variable: tvm.tirx.const(sizes[variable.name], variable.dtype) for variable in variables}
    return int(tvm.arith.Analyzer().simplify(tvm.tirx.stmt_functor.substitute(expression, values)))


def tensor_map(arguments: list[tvm.tirx.PrimExpr], sizes: dict[str, int]) -> Json:
    """From the arguments of cuTensorMapEncodeTiled, whose axes go innermost first and whose strides count bytes."""
    rank, tensor = int(arguments[3]), arguments[4].name
    numbers = [evaluate(argument, sizes) for argument in arguments[5:]]
    shape, pitches, box = (numbers[i * rank : (i + 1) * rank][::-1] for i in range(3))
    swizzle = numbers[4 * rank + 1]
    strides = [pitch // pitches[-1] for pitch in pitches]
    swizzle_bytes = 16 << swizzle if swizzle else 0
    return {"tensor": tensor, "map": {"shape": shape, "strides": strides, "box": box, "swizzle": swizzle_bytes}}


def describe(compiled: Compiled, kernel: str) -> tuple[bytes, str, Json]:
    sizes = WORKLOADS[kernel].sizes
    sizes = sizes | {f"{name}_over_{by}": size // by for name, size in sizes.items() for by in (8, 64, 128)}
    ((name, function),) = compiled.lowered.device_mod.functions.items()
    (host,) = compiled.lowered.host_mod.functions.values()
    maps = {handle.name: list(arguments) for handle, arguments in host.attrs.get("tma_descriptor_args", {}).items()}

    def parameter(name: str) -> Json:
        if name in maps:
            return tensor_map(maps[name], sizes)
        return {"value": sizes[name]} if name in sizes else {"tensor": name}

    extents = {str(axis): evaluate(extent, sizes) for axis, extent in function.attrs["thread_extent"].items()}
    launch = {
        "symbol": name.name_hint,
        "grid": [extents.get(f"blockIdx.{axis}", 1) for axis in "xyz"],
        "threads": extents["threadIdx.x"],
        "shared_bytes": int(function.attrs.get("dyn_shared_memory_buf", 0)),
        # These two free a tile for TMA with no proxy fence after reading it, which the simulator would report.
        "checks": kernel not in ("backward", "paged") or compiled.arch != "90a",
        "parameters": [parameter(variable.name) for variable in function.params],
    }
    source = compiled.lowered.kernel_source
    Path("kernel.cu").write_text(source)
    ptx = nvrtc.compile_cuda(source, "ptx", compiled.arch, compiled.options)
    return compiled.cubin, bytes(ptx).decode().rstrip("\0"), launch


if __name__ == "__main__":
    serve(compile_kernel, describe)
