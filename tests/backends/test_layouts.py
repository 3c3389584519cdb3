"""Any rank, size and strides, on one op of each kind."""

import math

import numpy as np
import pytest
from helpers import assert_same, launches
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst

import tiops
from tiops._backends.gpu import schedule as gpu
from tiops._backends.gpu import transfer
from tiops._tensor.tensor import view


def as_view(base, array):
    """Return a tensor that views a copy of `base` on the device just as `array` views `base`."""
    tensor = tiops.to_tensor(base)
    strides = tuple(stride // array.itemsize for stride in array.strides)
    layout = tensor._layout._replace(shape=array.shape, strides=strides)
    return view(tensor._buffer, layout, array.ctypes.data - base.ctypes.data if array.size else 0)


@st.composite
def strided(draw, shape):
    """Draw a NumPy view of a shape, with any order of axes and any steps, and the same view as a tensor."""
    order = draw(st.permutations(range(len(shape))))
    steps = [draw(st.sampled_from([1, 1, 2, -1, -3])) for _ in shape]
    sizes = [shape[axis] * abs(steps[axis]) for axis in order]
    base = np.random.default_rng(math.prod(sizes)).integers(-99, 99, sizes).astype(np.float32)
    array = base.transpose(np.argsort(order).astype(int))[(*(slice(None, None, step) for step in steps), ...)]
    return array, as_view(base, array)


@given(st.data(), npst.mutually_broadcastable_shapes(num_shapes=2, min_side=0, max_side=5, max_dims=5))
def test_broadcast_and_strided_inputs(data, shapes):
    (x, x_tensor), (y, y_tensor) = (data.draw(strided(shape)) for shape in shapes.input_shapes)
    assert_same(x_tensor, x)
    assert_same(x_tensor - y_tensor, x - y)
    assert_same(tiops.subtract(x, y), x - y)


@given(st.data(), npst.array_shapes(min_dims=0, min_side=0, max_side=5, max_dims=5), st.booleans())
def test_sums_over_any_axes_of_any_view(data, shape, keepdims):
    x, tensor = data.draw(strided(shape))
    axes = data.draw(st.none() | npst.valid_tuple_axes(len(shape)))
    assert_same(tensor.sum(axes, keepdims=keepdims), x.sum(axes, keepdims=keepdims) + np.float32(0))


@given(st.data(), npst.array_shapes(min_dims=0, max_side=4, max_dims=3))
def test_updates_write_through_any_view(data, shape):
    x, tensor = data.draw(strided(shape))
    tensor *= 2
    assert_same(tensor, x * 2)


@pytest.mark.parametrize("size", [1, 15, 16, 63, 64, 65, 127, 129, 1000, 65_535, 65_536, 65_537, 131_073, 1_000_003])
def test_awkward_sizes(size):
    x = np.arange(size, dtype=np.float32)
    assert_same(tiops.sqrt(x), np.sqrt(x))
    assert_same(tiops.nextafter(x[::-1], 0), np.nextafter(x[::-1], 0))


@pytest.mark.parametrize("shape", [(70_001, 3), (3, 70_001), (37, 41, 43, 3)])
def test_large_broadcasts(shape):
    x = np.random.default_rng(0).random(shape, np.float32)
    for y in x[0], x[..., :1], x.T.copy().T, np.broadcast_to(np.float32(2), shape):
        assert_same(tiops.subtract(x, y), x - y)


def test_rank_12_with_no_axes_to_merge():
    base = np.arange(2**12, dtype=np.float32).reshape((2,) * 12)
    assert_same(as_view(base, base.T) - base, base.T - base)
    assert_same(as_view(base, base.T).sum((0, 2, 3, 7, 11)), base.T.sum((0, 2, 3, 7, 11)))


def test_numpys_highest_rank():
    x = np.float32([1, 4]).reshape((1,) * 63 + (2,))
    assert_same(tiops.sqrt(x), np.sqrt(x))


@pytest.mark.parametrize("shape", [(0,), (3, 0, 2)])
def test_empty_tensors(shape):
    x = np.zeros(shape, np.float32)
    for op in tiops.exp, tiops.bernoulli, lambda x: tiops.pow(x, 2.5), lambda x: tiops.rand(x.shape):
        assert_same(op(x), x)


def test_arrays_as_people_hold_them():
    x = np.arange(1, 13, dtype=np.float32).reshape(3, 4)
    unaligned = np.frombuffer(b"\0" + x.tobytes(), np.float32, offset=1).reshape(3, 4)  # read-only too
    field = np.zeros((3, 4), [("flag", "u1"), ("value", "f4")])["value"]
    field[...] = x
    for held in x.astype(">f4"), np.asfortranarray(x), unaligned, field, x.tolist(), memoryview(x):
        assert_same(tiops.sqrt(held), np.sqrt(x))


def test_an_elementwise_op_is_one_launch():
    x, y = tiops.ones((5, 7)), tiops.ones(7, "float16")
    before = launches()
    x - y
    assert launches() == before + 1


@pytest.mark.gpu_only
def test_a_job_too_long_for_one_launch_is_split(monkeypatch):
    monkeypatch.setattr(gpu, "ITERATIONS_A_THREAD", 1)
    monkeypatch.setattr(transfer, "_PIECE_BYTES", 1 << 18)
    x = np.arange(2 * gpu._THREADS + 11, dtype=np.float32)
    tensor = tiops.to_tensor(x)
    before = launches()
    result = tiops.sqrt(tensor)
    assert launches() == before + 3
    assert_same(result, np.sqrt(x))


@pytest.mark.cpu_only
@pytest.mark.full
def test_more_than_2_to_the_31_elements():
    x = np.broadcast_to(np.int8(-3), (2**31 + 77,))
    result = np.asarray(tiops.abs(x))
    assert result.min() == result.max() == 3
