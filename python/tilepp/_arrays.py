"""What DLPack leaves to each array library: making an array, and naming the current stream."""

import sys
from typing import Any

from ._errors import ArgumentError


class Library:
    """Any library that follows the array API standard. That has no streams, so a call waits for its kernels."""

    has_streams = False
    is_immutable = False

    def export(self, array: Any, stream: int | None) -> object:
        try:
            return array.__dlpack__(stream=stream, max_version=(1, 0))
        except TypeError:  # Before DLPack 1, there is no `max_version`.
            return array.__dlpack__(stream=stream)

    def empty(self, like: Any, shape: list[int], dtype: str, name: str) -> object:
        if not hasattr(like, "__array_namespace__"):
            raise ArgumentError(f"a {type(like).__name__} has no __array_namespace__ to make '{name}' with")
        namespace = like.__array_namespace__()
        return namespace.empty(tuple(shape), dtype=_dtype_in(namespace, dtype, name), device=like.device)


class Jax(Library):
    is_immutable = True


class NumPy(Library):
    def empty(self, like: Any, shape: list[int], dtype: str, name: str) -> object:
        numpy = sys.modules["numpy"]
        return numpy.empty(shape, _dtype_in(numpy, "bool_" if dtype == "bool" else dtype, name))


class CuPy(Library):
    has_streams = True

    def stream(self, array: Any) -> int:
        with array.device:
            return int(sys.modules["cupy"].cuda.get_current_stream().ptr)

    def empty(self, like: Any, shape: list[int], dtype: str, name: str) -> object:
        cupy = sys.modules["cupy"]
        with like.device:
            return cupy.empty(shape, _dtype_in(cupy, "bool_" if dtype == "bool" else dtype, name))


class Torch(Library):
    has_streams = True

    def __init__(self) -> None:
        self.torch = sys.modules["torch"]
        self.is_grad_enabled = self.torch.is_grad_enabled
        self.increment_version = self.torch._C._increment_version

    def export(self, array: Any, stream: int | None) -> object:
        return super().export(array.detach(), stream)

    def stream(self, array: Any) -> int:
        return int(self.torch.cuda.current_stream(array.device).cuda_stream)

    def empty(self, like: Any, shape: list[int], dtype: str, name: str) -> object:
        # PyTorch parses separate extents faster than a list of them.
        extents: list[object] = [*shape] or [()]
        return like.new_empty(*extents, dtype=getattr(self.torch, dtype))


def _dtype_in(namespace: Any, dtype: str, name: str) -> object:
    if dtype == "float4_e2m1fn_x2":  # Only PyTorch has a dtype for pairs.
        dtype = "uint8"
    if not hasattr(namespace, dtype):
        raise ArgumentError(f"'{name}' has dtype {dtype}, which {namespace.__name__} lacks; use PyTorch or JAX")
    return getattr(namespace, dtype)


_BY_PACKAGE = {"cupy": CuPy, "jax": Jax, "jaxlib": Jax, "numpy": NumPy, "torch": Torch}


def library_of(array_type: type) -> Library:
    packages = (base.__module__.partition(".")[0] for base in reversed(array_type.__mro__))
    return next((_BY_PACKAGE[package] for package in packages if package in _BY_PACKAGE), Library)()


def default_array(name: str) -> object:
    """Stands for the first array of a call that has none."""
    try:
        import numpy
    except ImportError:
        raise ArgumentError(f"the call has no array, so '{name}' needs NumPy; install it, or pass '{name}'") from None
    return numpy.empty(0)
