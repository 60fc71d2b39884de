"""Python's values and dtypes as C++ template arguments."""

import numbers

from ._errors import CompileError

_CPP_TYPES = {
    "bool": "bool",
    "bool_": "bool",
    **{f"{sign}int{bits}": f"std::{sign}int{bits}_t" for sign in ("", "u") for bits in (8, 16, 32, 64)},
    "int4": "int4_t",
    "uint4": "uint4_t",
    "float4_e2m1fn": "float4_e2m1",
    "float4_e2m1fn_x2": "float4_e2m1",
    "float8_e8m0fnu": "float8_e8m0",
    "float8_e4m3fn": "float8_e4m3",
    "float8_e5m2": "float8_e5m2",
    "float16": "half",
    "bfloat16": "bfloat16",
    "float32": "float",
    "float64": "double",
}


def spell(value: object) -> str:
    """A string is C++ text."""
    if isinstance(value, str):
        return value
    if type(value).__name__ in ("bool", "bool_"):
        return "true" if value else "false"
    if isinstance(value, numbers.Integral):
        return str(int(value)) + ("u" if int(value) >= 2**63 else "")
    if isinstance(value, numbers.Real):
        return repr(float(value))
    # A class such as numpy.float16, or a dtype that prints as "float16" or "torch.float16".
    name = value.__name__ if isinstance(value, type) else str(value).removeprefix("torch.")
    if name not in _CPP_TYPES:
        raise CompileError(
            f"{value!r} is no template argument; use a number, a dtype such as float32, or C++ as a string"
        )
    return _CPP_TYPES[name]
