"""The PyTorch sample without a GPU: its kernels run on the stand-in CUDA runtime, and its tensors are the CPU's.

Mocks play torch.cuda, so this says nothing of how real streams and graphs order their work.
"""

import contextlib
import ctypes
import importlib.util
import sys
import unittest
from ctypes import byref, c_size_t, c_void_p
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

if not importlib.util.find_spec("torch"):
    print("skipped: this Python has no PyTorch")
    sys.exit(77)

sys.path.insert(0, str(Path(__file__).parents[2] / "samples" / "pytorch"))
import demo
import torch
from torch_kernels import KernelError, Kernels

LIBRARY = sys.argv.pop(1)
MEMCPY_DEFAULT = 4
cudart = ctypes.CDLL(LIBRARY)
host_pointer = torch.Tensor.data_ptr


def succeed(status):
    assert status == 0, f"CUDA error {status}"


class PretendedCuda:
    """Tensors go to the simulator when asked for their address, and come back when `torch.cuda.device` is left."""

    def __init__(self):
        self.stream = SimpleNamespace(cuda_stream=0)
        self.lent = []

    def data_ptr(self, tensor):
        pointer, size = c_void_p(), c_size_t(tensor.nbytes)
        succeed(cudart.cudaMalloc(byref(pointer), size))
        succeed(cudart.cudaMemcpy(pointer, c_void_p(host_pointer(tensor)), size, MEMCPY_DEFAULT))
        self.lent.append((tensor, pointer, size))
        return pointer.value

    @contextlib.contextmanager
    def device(self, _):
        yield
        while self.lent:
            tensor, pointer, size = self.lent.pop()
            succeed(cudart.cudaMemcpy(c_void_p(host_pointer(tensor)), pointer, size, MEMCPY_DEFAULT))
            succeed(cudart.cudaFree(pointer))

    def new_stream(self):
        handle = c_void_p()
        succeed(cudart.cudaStreamCreate(byref(handle)))
        return mock.Mock(spec=self.stream_class, cuda_stream=handle.value)

    stream_class = torch.cuda.Stream

    def patches(self):
        yield mock.patch.multiple(torch.Tensor, is_cuda=True, data_ptr=lambda tensor: self.data_ptr(tensor))
        yield mock.patch.multiple(
            torch.cuda,
            device=self.device,
            current_stream=lambda: self.stream,
            Stream=self.new_stream,
            stream=lambda stream: mock.patch.object(self, "stream", stream),
            synchronize=lambda: succeed(cudart.cudaDeviceSynchronize()),
        )


class SampleTest(unittest.TestCase):
    def setUp(self):
        self.kernels = Kernels(LIBRARY)
        self.cuda = PretendedCuda()
        for patch in self.cuda.patches():
            self.enterContext(patch)

    def test_the_demo(self):
        calls = []
        call = self.kernels._call

        def recording(function, x):
            calls.append((function, x, call(function, x)))
            return calls[-1][2]

        def replay():
            function, x, y = calls[-1]
            y.copy_(call(function, x))

        graph = mock.Mock(spec=torch.cuda.CUDAGraph, replay=replay)
        self.kernels._call = recording
        with mock.patch.multiple(torch.cuda, CUDAGraph=lambda: graph, graph=contextlib.nullcontext):
            demo.run(self.kernels, "cpu", rows=20)
        self.assertEqual([function for function, _, _ in calls], 3 * ["softmax"] + 3 * ["cumsum"])

    def test_empty_tensors(self):
        self.assertEqual(self.kernels.softmax(torch.zeros(0, 7)).shape, (0, 7))
        self.assertEqual(self.kernels.cumsum(torch.zeros(0)).shape, (0,))

    def test_the_current_stream_reaches_the_launch(self):
        self.cuda.stream = self.cuda.new_stream()
        self.assertEqual(self.kernels.cumsum(torch.ones(3)).tolist(), [1, 2, 3])
        succeed(cudart.cudaStreamDestroy(c_void_p(self.cuda.stream.cuda_stream)))
        with self.assertRaisesRegex(KernelError, "handle"):
            self.kernels.softmax(torch.ones(1, 3))

    def test_refusals(self):
        x = torch.zeros(4, 6)
        for wrong, error, words in [
            (x.half(), TypeError, "torch.float16"),
            (x[0], ValueError, "rank 2"),
            (x.t(), ValueError, "contiguous"),
            (x.clone().requires_grad_(), ValueError, "gradient"),
            (torch.zeros(1, 4097), KernelError, r"kernel\.h:\d+.*a row must fit the tile"),
        ]:
            with self.subTest(words), self.assertRaisesRegex(error, words):
                self.kernels.softmax(wrong)
        with mock.patch.object(torch.Tensor, "is_cuda", False), self.assertRaisesRegex(ValueError, "'cpu'"):
            self.kernels.softmax(x)


unittest.main()
