"""What the processes that compile with a peer share. tilepp_side.cpp does the same for Tilepp."""

import json
import resource
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

Json: TypeAlias = dict[str, Any]
Compiled = TypeVar("Compiled")


def processor_seconds() -> float:
    """Since this process began, with the children that have ended."""
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def serve(
    compile_kernel: Callable[[str, str], Compiled], describe: Callable[[Compiled, str], tuple[bytes, str, Json]]
) -> None:
    """Times `compile_kernel(kernel, arch)`, and writes the cubin, the PTX and the launch that `describe` gives."""
    kernel, arch, repeats = sys.argv[1:]
    compiled = compile_kernel(kernel, arch)
    first = processor_seconds()
    warm = []
    for _ in range(int(repeats)):
        shutil.rmtree("cache", ignore_errors=True)
        start = processor_seconds()
        compile_kernel(kernel, arch)
        warm.append(processor_seconds() - start)
    cubin, ptx, launch = describe(compiled, kernel)
    Path("kernel.cubin").write_bytes(cubin)
    Path("kernel.ptx").write_text(ptx)
    Path("launch.json").write_text(json.dumps(launch))
    print(json.dumps({"first": first, "warm": warm}))
