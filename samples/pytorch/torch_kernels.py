"""Exported Tilepp kernels as functions of torch tensors. They run on torch's current stream, and never wait for it."""

import ctypes
import os
from ctypes import c_char_p, c_int64, c_void_p

import torch


class KernelError(RuntimeError):
    """An exported function has refused its arguments, or CUDA has failed."""


def check(tensor: torch.Tensor, name: str, dtype: torch.dtype, rank: int) -> None:
    """An exported function gets only a pointer and the dims, so it cannot check any of this."""
    if tensor.dtype != dtype:
        raise TypeError(f"{name} has dtype {tensor.dtype}, but must have {dtype}; use {name}.to({dtype})")
    if not tensor.is_cuda:
        raise ValueError(f"{name} is on the device '{tensor.device}', but must be on a GPU; use {name}.cuda()")
    if tensor.dim() != rank:
        raise ValueError(f"{name} has shape {tuple(tensor.shape)}, but must have rank {rank}")
    if not tensor.is_contiguous():
        raise ValueError(f"{name} has strides {tensor.stride()}, but must be dense; use {name}.contiguous()")
    if tensor.requires_grad and torch.is_grad_enabled():
        raise ValueError(f"{name} requires a gradient, which this kernel does not give; use {name}.detach()")


class Kernels:
    def __init__(self, library: str) -> None:
        self._library = ctypes.CDLL(os.path.abspath(library))
        # As in kernels.h: the parameters, the dynamic dims, and a stream.
        self._library.softmax.argtypes = [c_void_p, c_void_p, c_int64, c_int64, c_void_p]
        self._library.cumsum.argtypes = [c_void_p, c_void_p, c_int64, c_void_p]
        self._library.kernels_last_error.restype = c_char_p

    def softmax(self, x: torch.Tensor) -> torch.Tensor:
        """Of each row, for up to 4096 columns."""
        check(x, "x", torch.float32, rank=2)
        return self._call("softmax", x)

    def cumsum(self, x: torch.Tensor) -> torch.Tensor:
        check(x, "x", torch.float32, rank=1)
        return self._call("cumsum", x)

    def _call(self, function: str, x: torch.Tensor) -> torch.Tensor:
        y = torch.empty_like(x)
        with torch.cuda.device(x.device):  # A function runs on the current device, which need not be the tensor's.
            stream = torch.cuda.current_stream().cuda_stream
            status = getattr(self._library, function)(x.data_ptr(), y.data_ptr(), *x.shape, stream)
        if status != 0:
            raise KernelError(self._library.kernels_last_error().decode(errors="replace"))
        return y
