import os
import re
import tempfile
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, TypedDict, Unpack, overload

from . import _installation, _native
from ._errors import ArgumentError, CompileWarning
from ._explanation import Explanation
from ._signature import Parameter
from ._template_arguments import spell

_TEXT_PATH = "<source>"
_STAGES = ("ir", "lowered", "cuda", "ptx", "cubin")
_DEPENDENT_LAUNCHES = ("never", "within_call", "across_calls")
_HOST = -1


class Options(TypedDict, total=False):
    flags: Sequence[str]
    """For Clang, such as -I and -D."""
    arch: str | None
    """What to compile for. By default the GPU's architecture, and sm_90a on the simulator."""
    checks: bool
    """False skips the simulator's checks for races, uninitialized reads and missing waits."""
    seed: int
    """Picks the order in which the simulator runs blocks and warps."""
    step_limit: int
    """The steps after which a run on the CPU takes a loop to be endless."""
    dependent_launch: Literal["never", "within_call", "across_calls"]
    """Where a kernel may start before the previous one ends. By default, within a call."""


@dataclass(frozen=True)
class _Request:
    path: str
    text: bytes
    name: str
    flags: Sequence[str] = ()
    arch: str | None = None
    checks: bool = True
    seed: int = 1
    step_limit: int = 100_000_000
    dependent_launch: str = "within_call"

    def __post_init__(self) -> None:
        if isinstance(self.flags, str):
            raise TypeError(f"`flags` is a list, as in [{self.flags!r}]")
        if self.dependent_launch not in _DEPENDENT_LAUNCHES:
            choices = ", ".join(_DEPENDENT_LAUNCHES)
            raise ValueError(f"`dependent_launch` is {self.dependent_launch!r}; use one of {choices}")
        for name, value in ("seed", self.seed), ("step_limit", self.step_limit):
            if not 0 <= value < 2**64:
                raise ValueError(f"`{name}` is {value}; use a number from 0 to 2**64 - 1")


class Kernel(_native.Kernel):
    """Call it with the inputs, in-outs and scalars, in order or by name.

    An output is allocated and returned, unless it is given by name. CUDA arrays run on their GPU, in their library's
    current stream. Arrays in the host's memory run on the simulator.
    """

    def __init__(self, request: _Request) -> None:
        self._request = request
        warned: list[str] = []
        super().__init__(
            os.fsencode(request.path),
            request.text,
            [request.name.encode()] if request.name else [],
            _installation.INCLUDE_DIRECTORY,
            [*map(os.fsencode, request.flags), *_installation.CLANG_FLAGS],
            request.arch or "",
            bool(request.checks),
            int(request.seed),
            int(request.step_limit),
            _DEPENDENT_LAUNCHES.index(request.dependent_launch),
            warned,
        )
        for text in warned:
            warnings.warn(text.rstrip(), CompileWarning, stacklevel=3)

    @property
    def name(self) -> str:
        return self._name()

    @cached_property
    def parameters(self) -> tuple[Parameter, ...]:
        return tuple(Parameter(*fields) for fields in self._parameters())

    def prepare(self, device: object = None, *, jobs: int = 0) -> None:
        """Compiles now what later calls would stop for, on `jobs` threads, or for 0 on every core.

        `device` is "cpu", "cuda:N", or an array's `device`. By default it is the first GPU, if there is one.
        """
        self._prepare(_place_of(device), jobs)

    def explain(self, /, *args: Any, **kwargs: Any) -> Explanation:
        """With a call's arguments, the kernel also runs on copies in the simulator, and each line gets its counters."""
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, _TEXT_PATH).write_bytes(self._request.text)
            return Explanation(*self._explain(args, kwargs, os.fsencode(folder)))

    @overload
    def emit(self, stage: Literal["cubin"], *, arch: str | None = None, general: bool = False) -> bytes: ...
    @overload
    def emit(
        self, stage: Literal["ir", "lowered", "cuda", "ptx"] = "cuda", *, arch: str | None = None, general: bool = False
    ) -> str: ...
    def emit(self, stage: str = "cuda", *, arch: str | None = None, general: bool = False) -> str | bytes:
        """The kernel at one stage of compilation, as `tilepp emit` gives it."""
        if stage not in _STAGES:
            raise ValueError(f"there is no stage {stage!r}; use one of {', '.join(_STAGES)}")
        emitted = self._emit(_STAGES.index(stage), arch or "", general)
        return emitted if stage == "cubin" else emitted.decode(errors="replace")

    def remarks(self) -> list[str]:
        """What the compiler had to say of the calls so far, such as hints that it dropped."""
        return list(dict.fromkeys(self._remarks()))

    def __reduce__(self) -> tuple[type["Kernel"], tuple[_Request]]:
        return type(self), (self._request,)

    def __repr__(self) -> str:
        def describe(parameter: Parameter) -> str:
            if parameter.role == "scalar":
                return f"{parameter.name}: {parameter.dtype}"
            return f"{parameter.name}: {parameter.role} {parameter.dtype}[{', '.join(map(str, parameter.shape))}]"

        return f"<tilepp.Kernel {self.name}({', '.join(map(describe, self.parameters))})>"


def _place_of(device: Any) -> int:
    if device is None:
        return 0 if _native.has_gpu() else _HOST
    # CuPy's devices print as <CUDA Device 0>.
    if found := re.fullmatch(r"(?:cuda|<CUDA Device)[: ]?(\d*)>?", str(device)):
        return int(found[1] or 0)
    if re.fullmatch(r"cpu(:\d+)?|TFRT_CPU_\d+", str(device)):
        return _HOST
    raise ArgumentError(f"there is no device {device!r}; use 'cpu' or 'cuda:N'")


def _spelled(name: str | None, template_arguments: Sequence[object]) -> str:
    if not isinstance(name, str | None):
        raise TypeError(f"a kernel's name is a string or None, but this is {name!r}; template arguments follow it")
    return (name or "") + (f"<{', '.join(map(spell, template_arguments))}>" if template_arguments else "")


def load(
    path: str | os.PathLike[str], name: str | None = None, *template_arguments: object, **options: Unpack[Options]
) -> Kernel:
    """A kernel of an annotated C++ file. Its name is needed unless the file has only one.

    Template arguments stand in the name, as in "softmax<4096, half>", or follow it as Python's values and dtypes.
    """
    file = Path(path).absolute()
    return Kernel(_Request(str(file), file.read_bytes(), _spelled(name, template_arguments), **options))


def kernel(source: str, name: str | None = None, *template_arguments: object, **options: Unpack[Options]) -> Kernel:
    """As `load`, from the text of a file."""
    if not isinstance(source, str):
        raise TypeError(f"the source is a string, but this is {source!r}; tilepp.load takes a path")
    return Kernel(_Request(_TEXT_PATH, source.encode(), _spelled(name, template_arguments), **options))
