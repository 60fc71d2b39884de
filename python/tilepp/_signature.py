"""A kernel's parameters, and its outputs' shapes as formulas that PyTorch's symbolic sizes can pass through."""

import operator
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from ._errors import Error

# A number, ("dim", name), ("scalar", name), or (operation, dtype, *operands).
Formula = Any

# The dtypes of the arrays that hold 4-bit elements, two in each byte.
_PAIRS = {"float4_e2m1fn": ("float4_e2m1fn_x2", "uint8"), "int4": ("uint8",), "uint4": ("uint8",)}


@dataclass(frozen=True)
class Parameter:
    name: str
    role: Literal["in", "out", "inout", "scalar"]
    dtype: str
    """As NumPy and PyTorch spell it."""
    extents: tuple[Formula, ...] = field(default=(), repr=False)
    layout: Literal["dense", "strided", "exact"] = "dense"
    """Row-major; any strides with the last equal to 1; or the strides that the source gives."""

    @property
    def shape(self) -> tuple[int | str, ...]:
        """Each extent is a number, or the name of a dim."""
        return tuple(extent if isinstance(extent, int) else extent[1] for extent in self.extents)

    @property
    def is_packed(self) -> bool:
        """Whether its elements have 4 bits. An array's last extent then counts pairs of them."""
        return self.dtype in _PAIRS

    @property
    def array_dtypes(self) -> tuple[str, ...]:
        """Those that its array may have. An output gets the first."""
        return _PAIRS.get(self.dtype, (self.dtype,))

    def sizes_of(self, array: Any) -> list[Any]:
        """The array's shape, in this parameter's elements."""
        sizes = list(array.shape)
        return [*sizes[:-1], 2 * sizes[-1]] if self.is_packed and sizes else sizes


@dataclass(frozen=True)
class ShapeRules:
    """How a kernel's dims follow from the parameters that a call gives."""

    given: list[Parameter]
    free_dims: list[str]
    """Those that follow from nothing, so that the call must give them too."""
    equations: list[tuple[str, Formula]]

    def solve(self, arguments: Mapping[str, Any]) -> dict[Any, Any]:
        dims = {name: arguments[name] for name in self.free_dims}
        for parameter in (parameter for parameter in self.given if parameter.role != "scalar"):
            for extent, size in zip(parameter.shape, parameter.sizes_of(arguments[parameter.name]), strict=True):
                if isinstance(extent, str):
                    dims.setdefault(extent, size)
        for name, formula in self.equations:
            dims[name] = _evaluate(formula, dims, arguments)
        return dims


def _truncated_quotient(a: Any, b: Any) -> Any:
    return a // b if (a >= 0) == (b > 0) else -(-a // b)


# An operation that calls `int` makes torch.compile specialize on that size.
_INTEGER_OPERATIONS: dict[str, Callable[..., Any]] = {
    **{
        name: getattr(operator, name)
        for name in ["abs", "add", "eq", "floordiv", "le", "lt", "mul", "ne", "neg", "sub"]
    },
    "bit_and": lambda a, b: int(a) & int(b),
    "bit_not": lambda a: -a - 1,
    "bit_or": lambda a, b: int(a) | int(b),
    "bit_xor": lambda a, b: int(a) ^ int(b),
    "cast": lambda a: a,
    "ceil_log2": lambda a: max(int(a) - 1, 0).bit_length(),
    "ceildiv": lambda a, b: (a + b - 1) // b if b > 0 else -(-a // b),
    "div": _truncated_quotient,
    "floormod": operator.mod,
    "logical_not": operator.not_,
    "max": lambda a, b: sys.modules["torch"].sym_max(a, b),
    "min": lambda a, b: sys.modules["torch"].sym_min(a, b),
    "mod": lambda a, b: a - b * _truncated_quotient(a, b),
    "shl": lambda a, b: a * 2 ** int(b),
    "shr": lambda a, b: a // 2 ** int(b),
}


def _evaluate(formula: Formula, dims: Mapping[str, Any], scalars: Mapping[str, Any]) -> Any:
    def value(part: Formula) -> Any:
        match part:
            case int():
                return part
            case ("dim", name):
                return dims[name]
            case ("scalar", name) if not isinstance(scalars[name], float):
                return scalars[name]
            case ("select", _, condition, if_true, if_false):
                return value(if_true if value(condition) else if_false)
            case ("logical_and", _, left, right):
                return value(left) and value(right)
            case ("logical_or", _, left, right):
                return value(left) or value(right)
            case ("cast", "bool", operand):
                return value(operand) != 0
            case (name, dtype, *operands) if name in _INTEGER_OPERATIONS and "float" not in dtype:
                return _INTEGER_OPERATIONS[name](*map(value, operands))
        raise Error("an operator's shapes must follow by plain integer arithmetic; pass this size as an integer scalar")

    return value(formula)
