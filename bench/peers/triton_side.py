"""Compiles a kernel with Triton, which needs no GPU, and says how to launch it."""

import math
from typing import NamedTuple

import triton
import triton_kernels
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource, CompiledKernel
from worker import Json, serve


class Setting(NamedTuple):
    dtype: str
    warps: int
    stages: int = 1
    boxes: dict[str, list[int]] | None = None


SETTINGS = {
    "cumsum": Setting("fp32", 4),
    "softmax": Setting("fp32", 8),
    "gemm": Setting("bf16", 8, 3, {"a": [128, 64], "b": [64, 256], "c": [128, 256]}),
    "attention": Setting("fp16", 8, 2, {name: [1, 128, 128] for name in ("q", "k", "v", "out")}),
}


def compile_kernel(kernel: str, arch: str) -> CompiledKernel:
    function, setting = getattr(triton_kernels, kernel), SETTINGS[kernel]
    boxes = setting.boxes if setting.boxes and arch == "sm_90a" else {}
    tensors = setting.boxes or ("x", "y")
    signature = {name: f"*{setting.dtype}" if name in tensors else "i32" for name in function.arg_names}
    signature |= {name: f"tensordesc<{setting.dtype}{box}>" for name, box in boxes.items()}
    constants = {"MAPS": bool(boxes)} if setting.boxes else {}
    signature |= dict.fromkeys(constants, "constexpr")
    # What Triton's launcher would find out from the arguments.
    aligned = {
        (i,): [["tt.divisibility", 16]]
        for i, (name, kind) in enumerate(signature.items())
        if kind[0] in "*i" and name != "heads"
    }
    options = {"num_warps": setting.warps, "num_stages": setting.stages}
    return triton.compile(
        ASTSource(function, signature, constants, aligned), GPUTarget("cuda", int(arch[3:5]), 32), options
    )


def descriptor(name: str, shape: list[int], wanted: Json) -> list[Json]:
    """A tensor map, and then its extents and strides."""
    shape = [*shape[:2], math.prod(shape[2:])] if len(shape) > 2 else shape
    strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    swizzle_bytes = 16 << wanted["swizzle"] if wanted["swizzle"] else 0
    tensor_map = {"shape": shape, "strides": strides, "box": list(wanted["block_size"]), "swizzle": swizzle_bytes}
    return [{"tensor": name, "map": tensor_map}, *({"value": value} for value in shape + strides)]


def describe(compiled: CompiledKernel, kernel: str) -> tuple[bytes, str, Json]:
    from workloads import WORKLOADS  # Not at the top, where NumPy would count as Triton's time.

    sizes, shapes = WORKLOADS[kernel].sizes, WORKLOADS[kernel].shapes
    maps = iter(compiled.metadata.tensordesc_meta or [])
    parameters: list[Json] = []
    for name, kind in compiled.src.signature.items():
        if kind.startswith("tensordesc"):
            parameters += descriptor(name, shapes[name], next(maps))
        elif kind != "constexpr":
            parameters.append({"tensor": name} if name in shapes else {"value": sizes[name]})
    if kernel == "gemm":
        grid = [triton.cdiv(sizes["n"], 256), triton.cdiv(sizes["m"], 128), 1]
    elif kernel == "attention":
        grid = [triton.cdiv(sizes["length"], 128), sizes["heads"], sizes["batches"]]
    else:
        grid = [sizes["rows"], 1, 1]
    launch = {
        "symbol": compiled.name,
        "grid": grid,
        "threads": 32 * compiled.metadata.num_warps,
        "shared_bytes": compiled.metadata.shared,
        "parameters": [*parameters, {"value": 0}, {"value": 0}],  # Two pointers to scratch memory, which is not used.
    }
    return compiled.asm["cubin"], compiled.asm["ptx"], launch


if __name__ == "__main__":
    serve(compile_kernel, describe)
