"""Compiles a kernel with Triton, which needs no GPU, and says how to launch it."""

import math
from typing import NamedTuple, TypeVar

import triton
import triton_kernels
import triton_models
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource, CompiledKernel
from worker import Json, serve

Value = TypeVar("Value")


class Setting(NamedTuple):
    function: triton.JITFunction
    grid: list[int]
    """For the workload's sizes."""
    dtypes: dict[str, str]
    """Of the tensors."""
    warps: int
    stages: int = 1
    boxes: dict[str, list[int]] | None = None


def each(names: str, value: Value) -> dict[str, Value]:
    return dict.fromkeys(names.split(), value)


SETTINGS = {
    "cumsum": Setting(triton_kernels.cumsum, [8, 1, 1], each("x y", "fp32"), 4),
    "softmax": Setting(triton_kernels.softmax, [8, 1, 1], each("x y", "fp32"), 8),
    "gemm": Setting(
        triton_kernels.gemm, [2, 2, 1], each("a b c", "bf16"), 8, 3, {"a": [128, 64], "b": [64, 256], "c": [128, 256]}
    ),
    "nvfp4": Setting(
        triton_kernels.nvfp4,
        [2, 2, 1],
        each("a b", "u8") | each("a_scales b_scales", "fp8e4nv") | {"c": "bf16"},
        8,
        4,
        each("a b c", [128, 128]) | each("a_scales b_scales", [128, 16]),
    ),
    "attention": Setting(
        triton_kernels.attention, [4, 2, 1], each("q k v out", "fp16"), 8, 2, each("q k v out", [1, 128, 128])
    ),
    "backward": Setting(
        triton_models.backward,
        [2, 2, 1],
        each("q k v dout dk dv", "fp16") | each("log2_totals deltas dq_sums", "fp32"),
        8,
        2,
        each("q dout dq_sums", [1, 64, 128]) | each("k v dk dv", [1, 128, 128]),
    ),
    "mla": Setting(
        triton_models.mla,
        [1, 2, 1],
        each("q cache cache_again out", "bf16") | {"lengths": "i32"},
        8,
        2,
        {"cache": [1, 64, 512], "cache_again": [1, 64, 64]},
    ),
    "paged": Setting(
        triton_models.paged,
        [2, 2, 1],
        each("q k v out", "bf16") | each("table lengths", "i32"),
        4,
        3,
        each("k v", [1, 64, 128]),
    ),
    "moe": Setting(
        triton_models.moe,
        [2, 3, 1],
        each("x gate up hidden", "bf16") | each("token_of expert_of", "i32"),
        8,
        3,
        each("gate up", [1, 64, 128]),
    ),
}


def compile_kernel(kernel: str, arch: str) -> CompiledKernel:
    setting = SETTINGS[kernel]
    function, dtypes = setting.function, setting.dtypes
    boxes = setting.boxes if setting.boxes and arch != "sm_80" else {}
    signature = {name: f"*{dtypes[name]}" if name in dtypes else "i32" for name in function.arg_names}
    signature |= {name: f"tensordesc<{dtypes[name]}{box}>" for name, box in boxes.items()}
    signature |= {"scale": "fp32"} if "scale" in signature else {}
    constants = {parameter.name: parameter.default for parameter in function.params if parameter.has_default}
    constants |= {"MAPS": bool(boxes)} if "MAPS" in function.arg_names else {}
    constants |= {"SPECIALIZE": arch == "sm_100a"} if "SPECIALIZE" in constants else {}
    signature |= dict.fromkeys(constants, "constexpr")
    # What Triton's launcher would find out from the arguments.
    aligned = {
        (i,): [["tt.divisibility", 16]]
        for i, (name, kind) in enumerate(signature.items())
        if kind[0] in "*i" and name not in ("heads", "group", "table_width")
    }
    options = {"num_warps": setting.warps, "num_stages": setting.stages}
    return triton.compile(
        ASTSource(function, signature, constants, aligned), GPUTarget("cuda", int(arch[3:].rstrip("a")), 32), options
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
    for parameter, kind in compiled.src.signature.items():
        name = parameter.removesuffix("_again")
        if kind.startswith("tensordesc"):
            *outer, last = shapes[name]
            # Triton takes pairs of 4-bit elements as bytes.
            parameters += descriptor(name, [*outer, last // 2 if "<u8" in kind else last], next(maps))
        elif kind != "constexpr":
            parameters.append({"tensor": name} if name in shapes else {"value": sizes[name]})
    launch = {
        "symbol": compiled.name,
        "grid": SETTINGS[kernel].grid,
        "threads": 32 * compiled.metadata.num_warps,
        "shared_bytes": compiled.metadata.shared,
        "parameters": [*parameters, {"value": 0}, {"value": 0}],  # Two pointers to scratch memory, which is not used.
    }
    return compiled.asm["cubin"], compiled.asm["ptx"], launch


if __name__ == "__main__":
    serve(compile_kernel, describe)
