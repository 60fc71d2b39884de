import functools
import runpy

import numpy as np
import pytest
import torch
from support import DEVICE, PRELUDE, SAMPLES, load
from torch._dynamo.testing import CompileCounterWithBackend
from torch.testing import assert_close

import tilepp


def random(*shape, dtype=torch.float32, **options):
    return torch.randn(shape, dtype=dtype, device=DEVICE, **options)


@functools.cache
def operator(name, has_backward=False):
    backward = load(name + "_backward") if has_backward else None
    return tilepp.torch_op(f"test::{name}{int(has_backward)}", load(name), backward=backward)


@pytest.mark.parametrize("dtype", [torch.bool, torch.bfloat16, torch.float8_e4m3fn, torch.float8_e5m2, torch.int16])
def test_dtypes(dtype):
    x = (random(16) * 3).to(dtype)
    y = load("copy", dtype)(x)
    assert (y.dtype, y.device) == (x.dtype, x.device)
    assert_close(y.float(), x.float(), rtol=0, atol=0)


CONVERT = """
template <class From, class To>
TILEPP_KERNEL void convert(In<From, 2, N> x, Out<To, 2, N> y) {
  for (auto block : T.Kernel(1, {.threads = 32})) T.copy(x, y);
}"""


def converter(source, result):
    return tilepp.kernel(PRELUDE + CONVERT, "convert", source, result)


def test_exponents_round_as_pytorch_does():
    x = torch.tensor([[0.7, 0.75, 1, 1.5], [3, 5, 1e-20, 1e30]], device=DEVICE)
    y = converter(torch.float32, torch.float8_e8m0fnu)(x)
    assert y.dtype == torch.float8_e8m0fnu
    assert_close(y.view(torch.uint8), x.to(torch.float8_e8m0fnu).view(torch.uint8))
    assert_close(converter(torch.float8_e8m0fnu, torch.float32)(y), y.float(), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("dtype", "pairs", "values"),
    [
        (torch.float4_e2m1fn_x2, torch.float4_e2m1fn_x2, [[0.5, 1, 1.5, 2], [6, -6, -0.5, 0]]),
        (torch.int4, torch.uint8, [[1, 2, 3, 4], [7, -1, -7, 0]]),
    ],
)
def test_the_last_extent_of_four_bit_arrays_counts_pairs(dtype, pairs, values):
    x = torch.tensor(values, dtype=torch.float32, device=DEVICE)
    pack, unpack = converter(torch.float32, dtype), converter(dtype, torch.float32)
    name = str(dtype).removeprefix("torch.")
    pack_op, unpack_op = tilepp.torch_op(f"test::pack_{name}", pack), tilepp.torch_op(f"test::unpack_{name}", unpack)
    for packed in pack(x), pack_op(x):
        assert packed.dtype == pairs
        assert packed.view(torch.uint8).tolist() == [[0x21, 0x43], [0xF7, 0x09]]
    for unpacked in unpack(packed), unpack(packed.view(torch.uint8)), unpack_op(packed):
        assert_close(unpacked, x)
    assert pack_op(x.to("meta")).shape == (2, 2)
    assert unpack_op(packed.to("meta")).shape == (2, 4)
    np.testing.assert_array_equal(pack(x.cpu().numpy()), np.uint8([[0x21, 0x43], [0xF7, 0x09]]), strict=True)
    with pytest.raises(tilepp.ArgumentError, match="make its last extent even"):
        pack(x[:, :3].contiguous())
    with pytest.raises(tilepp.ArgumentError, match="in each byte"):
        unpack(x)
    with pytest.raises(tilepp.ArgumentError, match="a 4-bit tensor is dense"):
        unpack(packed.view(torch.uint8).t())


def test_views_and_mixed_libraries():
    x = random(6, 10)[1::2, 3:]
    assert_close(load("row_extremes")(x), (x.amin(1), x.amax(1)))
    assert_close(load("add")(torch.ones(4), np.ones(4, np.float32)), torch.full([4], 2.0))
    np.testing.assert_array_equal(
        load("add")(np.ones(4, np.float32), torch.ones(4)), np.full(4, 2, np.float32), strict=True
    )


def test_a_pytorch_without_the_exchange_table():
    class Older(torch.Tensor):
        __dlpack_c_exchange_api__ = None

    x = random(4, requires_grad=True).as_subclass(Older)
    with pytest.raises(tilepp.ArgumentError, match="'a' needs a gradient"):
        load("add")(x, x)
    with torch.no_grad():
        assert_close(load("add")(x, x), 2 * x)


def test_tensors_of_rank_0():
    source = (
        PRELUDE + "TILEPP_KERNEL void twice(In<float> x, Out<float> y) { for (auto b : T.Kernel(1)) y() = 2 * x(); }"
    )
    x = random()
    assert_close(tilepp.kernel(source)(x), 2 * x)


def test_what_dlpack_leaves_out_is_never_misread():
    x, numbers = random(4), random(1, dtype=torch.complex64)
    for wrong, message in [
        (random(4, requires_grad=True), "'b' needs a gradient"),
        (numbers.conj().imag, "'b' is a view that negates"),
        (numbers.conj(), "'b' has dtype torch.complex64"),
        (x.to_sparse(), "'b' cannot be read"),
        (x.to("meta"), "'b'"),
        (torch._efficientzerotensor(4, device=DEVICE), "'b'"),
    ]:
        with pytest.raises(tilepp.ArgumentError, match=message):
            load("add")(x, wrong)
    with torch.no_grad():
        assert_close(load("add")(x, torch.nn.Parameter(x)), 2 * x)
    with torch.inference_mode():
        y = x.clone()
        load("axpy")(1, x, y)
        assert_close(y, 2 * x)


def test_autograd_notices_that_a_saved_tensor_was_overwritten():
    x, weight = random(4), random(4, requires_grad=True)
    loss = (x * weight).sum()
    load("axpy")(1, random(4), x)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_the_schema_comes_from_the_parameters():
    for name, schema in [
        ("axpy", "(float a, Tensor x, Tensor(a2!) y) -> ()"),
        ("row_extremes", "(Tensor x) -> (Tensor, Tensor)"),
        ("every_nth", "(Tensor x, SymInt step) -> Tensor"),
        ("count_values", "(Tensor values, SymInt bins) -> Tensor"),
    ]:
        operator(name)
        assert str(getattr(torch.ops.test, name + "0").default._schema) == f"test::{name}0{schema}"


def test_opcheck():
    learned = functools.partial(random, dtype=torch.float64, requires_grad=True)
    torch.library.opcheck(operator("weigh", True), (learned(3, 4), learned(4), 0.5))
    torch.library.opcheck(operator("every_nth", True), (random(11, requires_grad=True), 3))
    torch.library.opcheck(operator("axpy"), (2.0, random(8), random(8)))
    torch.library.opcheck(operator("row_extremes"), (random(5, 3).T,))
    torch.library.opcheck(operator("count_values"), (torch.tensor([1, 1, 0], dtype=torch.int32, device=DEVICE), 3))


def test_fake_tensors_do_the_kernels_own_arithmetic():
    size = "T.max(N - 7, 0) + T.min(N, 5) + (3 - N) / 2 + (3 - N) % 4 + T.floormod(-N, 3) + (N >> 1) + (N > 4 ? 9 : N)"
    kernel = tilepp.kernel(f"""{PRELUDE}constexpr Dim M{{"m"}};
        TILEPP_KERNEL void sized(In<float, N> x, Out<float, M> y) {{
          T.require(M == {size} + (1 << T.ceil_log2(N)));
        }}""")
    sized = tilepp.torch_op("test::sized", kernel)
    for length in range(14):
        assert sized(torch.empty(length, device="meta")).shape == kernel(random(length)).shape


def test_gradcheck():
    x, weight = (random(*shape, dtype=torch.float64, requires_grad=True) for shape in [(3, 4), (4,)])
    assert torch.autograd.gradcheck(operator("weigh", True), (x, weight, 0.5), nondet_tol=1e-12)
    assert_close(operator("weigh", True)(x, weight=weight, scale=2), 2 * x @ weight)


def test_an_operator_takes_any_view():
    x, y = random(4, dtype=torch.complex64).conj().imag, random(8)
    expected = y.clone()
    expected[::2] += 3 * x
    operator("axpy")(3, x, y[::2])
    assert_close(y, expected)


def test_one_graph_serves_every_size():
    every_nth, axpy = operator("every_nth", True), operator("axpy")

    def ours(x, total):
        y = every_nth(x.sin(), 3)
        axpy(2.0, y.detach(), total)
        return y.square().sum() * y.shape[0]

    counter = CompileCounterWithBackend("aot_eager")
    compiled = torch.compile(ours, backend=counter, fullgraph=True, dynamic=True)
    for length in 10, 17, 30:
        x = random(length, requires_grad=True)
        y = x.sin()[::3]
        total, expected = torch.ones_like(y), y.square().sum() * len(y)
        loss = compiled(x, total)
        assert_close((loss, total), (expected, 1 + 2 * y))
        assert_close(torch.autograd.grad(loss, x), torch.autograd.grad(expected, x))
    assert counter.frame_count == 1


def test_parameters_may_have_names_that_python_reserves():
    body = "{ for (auto i : T.Kernel(N, {.threads = 32})) self(i) += lambda * in(i); }"
    kernel = tilepp.kernel(f"{PRELUDE}TILEPP_KERNEL void f(In<float, N> in, float lambda, InOut<float, N> self) {body}")
    reserved, x, y = tilepp.torch_op("test::reserved", kernel), random(4), torch.zeros(4, device=DEVICE)
    torch.compile(lambda: reserved(x, lambda_=2.0, self_=y), backend="aot_eager", fullgraph=True)()
    kernel(x, 1, self=y)
    assert_close(y, 3 * x)


def test_mistakes_with_operators_are_explained():
    with pytest.raises(ValueError, match="has a namespace"):
        tilepp.torch_op("add", load("add"))
    with pytest.raises(ValueError, match="'y' of the backward kernel 'every_nth' must be named one of: grad_a, grad_b"):
        tilepp.torch_op("test::misnamed", load("add"), backward=load("every_nth"))
    with pytest.raises(ValueError, match="has an InOut"):
        tilepp.torch_op("test::in_place", load("axpy"), backward=load("add"))
    with pytest.raises(RuntimeError, match="no autograd formula"):
        operator("add")(random(4, requires_grad=True), random(4)).sum().backward()
    with pytest.raises(RuntimeError, match="'b' must have shape"):
        operator("add")(torch.empty(4, device="meta"), torch.empty(5, device="meta"))


def test_the_sample_trains_under_inductor(capsys):
    runpy.run_path(str(SAMPLES / "pytorch/demo.py"))
    losses = [float(line.split()[-1]) for line in capsys.readouterr().out.splitlines()]
    assert losses[0] > losses[1] > losses[2]
