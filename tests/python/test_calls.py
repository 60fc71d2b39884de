import gc
import signal
import subprocess
import sys
import threading
import weakref

import numpy as np
import pytest
from support import HERE, KERNELS, PRELUDE, load

import tilepp

X = np.arange(8, dtype=np.float32)
MATRIX = np.random.default_rng(0).random((5, 12), np.float32)


def test_arguments_go_in_order_or_by_name():
    add = load("add")
    for result in add(X, X + 1), add(X, b=X + 1), add(b=X + 1, a=X), add(X, X + 1, c=None):
        assert type(result) is np.ndarray
        np.testing.assert_array_equal(result, 2 * X + 1)


def test_given_outputs_and_in_outs_are_written_in_place():
    y = np.zeros(10, np.float32)
    assert load("add")(X, X, c=y[1:9]) is None
    assert load("axpy")(0.5, X, y[1:9]) is None
    np.testing.assert_array_equal(y, [0, *(2.5 * X), 0])


def test_several_outputs_make_a_tuple_and_strides_are_followed():
    for x in MATRIX, MATRIX[::2, 3:7], MATRIX[::-1], np.broadcast_to(MATRIX[0], (3, 12)):
        low, high = load("row_extremes")(x)
        np.testing.assert_array_equal([low, high], [x.min(1), x.max(1)])
    np.testing.assert_array_equal(load("row_extremes")(MATRIX, low=np.empty(5, np.float32)), MATRIX.max(1))


def test_an_outputs_shape_follows_from_a_requirement_or_a_keyword():
    for step in 1, 3, 8, 3:
        np.testing.assert_array_equal(load("every_nth")(X, step), X[::step])
    values = np.array([0, 2, 2], np.int32)
    for bins in 3, 4:
        np.testing.assert_array_equal(load("count_values")(values, bins=bins), np.bincount(values, minlength=bins))
    assert load("add")(X[:0], X[:0]).shape == (0,)


def test_a_scalar_may_have_a_dims_name():
    body = "{ for (auto i : T.Kernel(N, {.threads = 32})) y(i) = x(i) + n; }"
    shift = tilepp.kernel(f"{PRELUDE}TILEPP_KERNEL void shift(In<float, N> x, int n, Out<float, N> y) {body}")
    np.testing.assert_array_equal(shift(X, n=-3), X - 3)


def test_numbers_of_every_kind():
    store = load("store_numbers")
    np.testing.assert_array_equal(store(-128, 2**64 - 1, True, 1e300), [-128, 2.0**64, 1, 1e300])
    np.testing.assert_array_equal(store(np.int64(5), 7.0, np.False_, np.float32(0.5)), [5, 7, 0, 0.5])


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint16", "int64", "float16", "float64"])
def test_numpys_dtypes(dtype):
    y = load("copy", np.dtype(dtype))(X.astype(dtype))
    np.testing.assert_array_equal(y, X.astype(dtype), strict=True)


def read_only(array):
    return np.lib.stride_tricks.as_strided(array, writeable=False)


@pytest.mark.parametrize(
    ("name", "args", "kwargs", "message"),
    [
        ("add", [X, X.astype(np.float64)], {}, "'b' has dtype float64, but must have dtype float32"),
        ("add", [X, X.astype(np.complex64)], {}, "'b' has dtype complex64"),
        ("add", [X, X.astype(">f4")], {}, "'b' cannot be read through DLPack"),
        ("add", [X, X[:7]], {}, r"'b' has shape \(7\), but must have shape \(n\) = \(8\)"),
        ("add", [X, X], {"c": X[:7].copy()}, r"'c' has shape \(7\)"),
        ("add", [X, MATRIX], {}, "'b' has shape .* of rank 2"),
        ("add", [X[:4], X[::2]], {}, r"'b' has strides \(2\)"),
        ("add", [X, [1.0] * 8], {}, "'b' must be an array of float32, but is a list"),
        ("add", [X], {}, r"add\(a, b, \*, c\) is missing the argument 'b'"),
        ("add", [X, X, X], {}, "an Out is passed by name"),
        ("add", [X, X], {"a": X}, "'a' is given twice"),
        ("add", [X, X], {"d": X}, "no parameter or dim named 'd'"),
        ("add", [X, X], {"n": 9}, "'a' has shape"),
        ("add", [X, X], {"c": read_only(X.copy())}, "'c'.* read-only"),
        ("add", [X[:4], X[:4]], {"c": X[3:7]}, "'c' is written, but overlaps the argument 'a'"),
        ("add", [X, np.zeros(33, np.uint8)[1:].view(np.float32)], {}, "'b' has an address that is no multiple"),
        ("row_extremes", [MATRIX.T], {}, "'x' has strides"),
        ("axpy", [X[:1], X, X.copy()], {}, "'a' must be a number"),
        ("axpy", ["1", X, X.copy()], {}, "'a' must be a number, but is a str"),
        ("every_nth", [X, 1.5], {}, "'step' is of type i32, which cannot hold 1.5"),
        ("store_numbers", [128, 0, 0, 0], {}, "'small' is of type i8, which cannot hold 128"),
        ("store_numbers", [0, 2**64, 0, 0], {}, "'large' is an integer of more than 64 bits"),
        ("count_values", [X.astype(np.int32)], {}, "nothing gives the value of bins"),
    ],
)
def test_a_wrong_argument_is_named(name, args, kwargs, message):
    with pytest.raises(tilepp.ArgumentError, match=message):
        load(name)(*args, **kwargs)
    np.testing.assert_array_equal(X, np.arange(8))


def test_a_read_only_array_may_be_an_input():
    np.testing.assert_array_equal(load("add")(read_only(X), X), 2 * X)


def test_a_call_keeps_no_array():
    x = X.copy()
    y = load("add")(x, x)
    with pytest.raises(tilepp.ArgumentError):
        load("add")(x, x, c=x)
    watched = [weakref.ref(x), weakref.ref(y)]
    del x, y
    gc.collect()
    assert [alive() for alive in watched] == [None, None]


def test_the_simulator_reports_faults_at_their_line():
    np.testing.assert_array_equal(load("forgets_last")(X), [*X[:7], np.nan])
    with pytest.raises(tilepp.Error, match=r"(?s)kernels.cpp:\d+.*race.*y\(0\) = block;"):
        load("races")(X[:1].copy())
    y = np.full(1, 9, np.float32)
    tilepp.load(KERNELS, "races", checks=False)(y)
    assert y[0] in (0, 1)
    with pytest.raises(tilepp.Error, match="step limit"):
        tilepp.load(KERNELS, "spins", step_limit=1000)(np.ones(1, np.uint32), 10**6)


def test_the_reference_interpreter_can_take_the_simulators_place(monkeypatch):
    monkeypatch.setenv("TILEPP_DEVICE", "reference")
    np.testing.assert_array_equal(tilepp.load(KERNELS, "reverse")(np.arange(5, dtype=np.int32)), [4, 3, 2, 1, 0])
    # Only the compiler minds the size of shared memory.
    np.testing.assert_array_equal(tilepp.load(KERNELS, "through_shared", 100_000)(X), X)


def test_other_threads_run_during_a_simulation(capsys):
    """The kernel works on the array itself, and ends only once this thread has changed it."""
    source = """#include <tilepp/annotated.h>
    using namespace tilepp::annotated;
    TILEPP_KERNEL void waits(InOut<int, 2> flags) {
      for (auto block : T.Kernel(1, {.threads = 32})) {
        T.print("waiting");
        for (int turn = 1; T.atomic_load(flags(1)) == 0; ++turn) flags(0) = turn;
      }
    }"""
    flags = np.zeros(2, np.int32)
    kernel, ended = tilepp.kernel(source), []
    thread = threading.Thread(target=lambda: ended.append(kernel(flags)))
    thread.start()
    while flags[0] == 0 and thread.is_alive():
        thread.join(0.001)
    flags[1] = 1
    thread.join()
    assert ended == [None]
    assert capsys.readouterr().out == "waiting\n"


@pytest.mark.parametrize("device", ["sim", "reference"])
def test_ctrl_c_stops_a_run_and_the_kernel_still_works(device, monkeypatch):
    monkeypatch.setenv("TILEPP_DEVICE", device)
    code = """
import signal, numpy, support, tilepp
signal.signal(signal.SIGINT, signal.default_int_handler)
spins, y = tilepp.load(support.KERNELS, "spins", step_limit=2**62), numpy.ones(1, numpy.uint32)
try:
    spins(y, 2**60)
except KeyboardInterrupt:
    spins(y, 2)
    print(y[0])
"""
    with subprocess.Popen([sys.executable, "-uc", code], cwd=HERE, stdout=subprocess.PIPE, text=True) as child:
        try:
            assert child.stdout.readline() == "spinning\n"
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=120)[0] == "spinning\n19\n"
        finally:
            child.kill()


def test_a_prepared_kernel_compiles_nothing_more(tmp_path, monkeypatch):
    monkeypatch.setenv("TILEPP_CACHE_DIR", str(tmp_path))
    kernel = tilepp.load(KERNELS, "by_length")
    kernel.prepare("cpu")
    compiled = set(tmp_path.iterdir())
    assert compiled
    for start, length in (0, 8), (0, 7), (1, 64), (0, 1024), (0, 1001), (3, 600):
        x = np.arange(2000, dtype=np.float32)[start : start + length]
        np.testing.assert_array_equal(kernel(x), x + (1 if length <= 64 else 2))
    assert set(tmp_path.iterdir()) == compiled


def test_jax_arrays_come_back_as_jax_arrays():
    jax = pytest.importorskip("jax")  # CI has it, but the GPU kit's machine may not.
    jnp = jax.numpy
    x = jnp.arange(8, dtype=jnp.bfloat16)
    first, second = (load("add", jnp.bfloat16)(x, other) for other in (x, x * 2))
    assert isinstance(first, jax.Array) and first.device == x.device
    np.testing.assert_array_equal(jnp.stack([first, second, jnp.empty_like(x)]).astype(float), [2 * X, 3 * X, 0 * X])
    with pytest.raises(tilepp.ArgumentError, match="'y', but its library's arrays never change"):
        load("axpy")(1, jnp.ones(8), jnp.ones(8))
