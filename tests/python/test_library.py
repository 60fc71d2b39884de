"""The library's operations on NumPy's views, and the samples that use them."""

import numpy as np
import pytest
from support import PRELUDE, SAMPLES

import tilepp

SOURCE = (
    PRELUDE
    + """
constexpr Dim Step{"step"}, Bounds{"bounds"}, Segments{"segments"}, Room{"room"};
using Vector = In<int, N>::Strides<Step>;

TILEPP_KERNEL void sorted(Vector x, Out<int, N> y) { T.sort(x, y); }
TILEPP_KERNEL void sums(Vector x, In<int64_t, Bounds> offsets, Out<int, Segments> y) {
  T.require(Segments == Bounds - 1);
  T.reduce_sum(T.segments(x, offsets), y);
}
TILEPP_KERNEL void positives(Vector x, InOut<int, Room> kept, Out<int, 1> count) {
  T.select(x, [](int value) { return value > 0; }, kept, count);
}
"""
)
VALUES = np.random.default_rng(0).integers(-99, 99, 3000, np.int32)
VIEWS = VALUES[:0], VALUES[1::3], VALUES[::-1]


def test_sort_takes_views():
    sort = tilepp.kernel(SOURCE, "sorted")
    for x in VIEWS:
        np.testing.assert_array_equal(sort(x), np.sort(x))


def test_segments_take_views_and_refuse_bad_offsets():
    sums = tilepp.kernel(SOURCE, "sums")
    for x in VIEWS:
        offsets = np.array([0, 0, len(x) // 3, len(x)])
        np.testing.assert_array_equal(sums(x, offsets), [part.sum() for part in np.split(x, offsets[1:-1])])
    with pytest.raises(tilepp.Error, match="offset"):
        sums(VALUES, np.array([0, 9, 8]))


def test_select_takes_views_and_refuses_a_small_output():
    positives = tilepp.kernel(SOURCE, "positives", dependent_launch="across_calls")
    for x in VIEWS:
        kept = np.zeros(len(x), np.int32)
        (count,) = positives(x, kept)
        np.testing.assert_array_equal(kept[:count], x[x > 0])
    with pytest.raises(tilepp.Error, match="more to keep than the 5 elements"):
        positives(VALUES, np.zeros(5, np.int32))


def test_the_stencil_loops_until_it_converges():
    heat = np.ones((4, 5), np.float32)
    heat[1:-1, 1:-1] = 0
    (sweeps,) = tilepp.load(SAMPLES / "stencil/annotated.cpp")(heat, 1e-6, 1000)
    assert 8 < sweeps < 1000
    np.testing.assert_allclose(heat, 1, atol=1e-5)


def test_dependent_launch_is_an_option():
    def waits(choice):
        return (
            tilepp.kernel(SOURCE, "positives", dependent_launch=choice).emit(arch="sm_90a").count("griddepcontrol.wait")
        )

    assert waits("never") == 0
    assert waits("across_calls") > waits("within_call")
    with pytest.raises(ValueError, match="across_calls"):
        waits(True)
