"""Repeating, padding, joining and splitting, against NumPy on views of any shape."""

import numpy as np
import pytest
from helpers import assert_fuses_exactly, assert_same, assert_same_trees, case

import tiops

EACH_DTYPE = pytest.mark.parametrize(
    "dtype", [case(name, quick=name == "float32") for name in ("float32", "bool", "uint8", "bfloat16", "complex128")]
)


def views(dtype, count=12, least=0):
    """Yield a generator, an array, and a tensor with its values whose axes are permuted and may be reversed."""
    rng = np.random.default_rng(0)
    for number in range(count):
        base = rng.integers(0, 99, rng.integers(least, 5, number % 3 + 1)).astype(dtype)
        order, flipped = rng.permutation(base.ndim), tuple(np.flatnonzero(rng.random(base.ndim) < 0.5))
        yield rng, *(xp.flip(xp.transpose(xp.asarray(base), order), flipped) for xp in (np, tiops))


@EACH_DTYPE
def test_tile_repeat_and_roll(dtype):
    for rng, array, x in views(dtype):
        reps, axis = rng.integers(0, 4, rng.integers(0, 5)).tolist(), int(rng.integers(-array.ndim, array.ndim))
        assert_same(tiops.tile(x, reps), np.tile(array, reps))
        counts = rng.integers(0, 4, array.shape[axis])
        for repeats, along in [(2, None), (0, axis), (np.array([3]), axis), (counts, axis)]:
            assert_same(tiops.repeat(x, repeats, along), np.repeat(array, repeats, along))
        assert_same(tiops.repeat(x, tiops.asarray(counts, "uint8"), axis), np.repeat(array, counts, axis))
        for shift, axes in [(7, None), (-1, axis), ((1, 2), axis), (1, (0, axis)), ((5, -7), (0, axis)), (0, axis)]:
            assert_same(tiops.roll(x, shift, axes), np.roll(array, shift, axes))


@EACH_DTYPE
@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "symmetric", "wrap"])
def test_pad(mode, dtype):
    for rng, array, x in views(dtype, least=mode != "constant"):
        for width in (1, (0, 2), rng.integers(0, 11, (array.ndim, 2))):
            assert_same(tiops.pad(x, width, mode), np.pad(array, width, mode))
        if mode == "constant":
            values = rng.integers(0, 9, (array.ndim, 2)).tolist()
            assert_same(tiops.pad(x, 1, constant_values=values), np.pad(array, 1, constant_values=values))


@EACH_DTYPE
def test_joining_and_splitting(dtype):
    for _, array, x in views(dtype):
        for name in ("vstack", "hstack", "column_stack", "concatenate", "array"):
            assert_same(getattr(tiops, name)([x, array]), getattr(np, name)([array, array]))
        assert_same(tiops.ravel(x), array.ravel())
        assert_same_trees(tiops.atleast_2d(x, np.int8(1)), np.atleast_2d(array, np.int8(1)))
        for sections in (1, 3, [], [3, 1, -1, 9], np.array([1])):
            assert_same_trees(tiops.array_split(x, sections, -1), np.array_split(array, sections, -1))


def test_no_axes_and_twelve():
    for array in (np.array(2, "float32"), np.arange(2**12, dtype="float32").reshape((2,) * 12).T):
        x, reps = tiops.asarray(array.T).T, (2, 1, 1) * (array.ndim // 3)
        assert_same(tiops.tile(x, reps), np.tile(array, reps))
        assert_same(tiops.repeat(x, 2), np.repeat(array, 2))
        assert_same(tiops.roll(x, 3), np.roll(array, 3))
        assert_same(tiops.pad(x, (0, 1)), np.pad(array, (0, 1)))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: tiops.tile(x, 1),
        lambda x: tiops.repeat(x, 1),
        lambda x: tiops.roll(x, 2),
        lambda x: tiops.pad(x, 0, "wrap"),
        lambda x: tiops.meshgrid(x)[0],
        tiops.array,
    ],
)
def test_a_call_that_changes_nothing_still_copies(function):
    x = tiops.ones(2)
    out = function(x)
    out += 1
    assert_same(x, np.ones(2, "float32"))


def test_array_stacks_tensors_and_keeps_their_gradients():
    x = tiops.to_tensor(3.0, "float64", requires_grad=True)
    out = tiops.array([[x, 0.1], (1, x * x)], ndmin=3)
    assert_same(out, [[[3, 0.1], [1, 9]]])
    out.sum().backward()
    assert x.grad.item() == 7


def test_padding_values_get_gradients():
    gradient = tiops.grad(lambda c: tiops.pad(tiops.ones(1), (2, 3), constant_values=c).sum())
    assert_same(gradient(tiops.ones(2)), np.float32([2, 3]))


def test_traced_numbers_as_data():
    assert_fuses_exactly(
        lambda x, c: tiops.pad(x, 1, constant_values=c) * tiops.array([c, 1, 2, c]), tiops.ones(2), 0.1
    )


def test_broadcasting():
    assert tiops.broadcast_shapes((3, 1), 4, ()) == (3, 4)
    assert tiops.broadcast_shapes() == tiops.broadcast_arrays() == ()
    arrays = np.int8([[1], [2]]), np.float32([3, 4, 5])
    assert_same_trees(tiops.broadcast_arrays(*arrays), np.broadcast_arrays(*arrays))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: tiops.tile(x, -1), ValueError, "tile: .* negative"),
        (lambda x: tiops.repeat(x, [1, 2]), ValueError, "repeat: needs one count"),
        (lambda x: tiops.repeat(x, tiops.asarray([2**63 - 1, 2**63 - 1, 2])), ValueError, "repeat: .* too large"),
        (lambda x: tiops.repeat(x, 1.5), TypeError, "repeat: .* integers"),
        (lambda x: tiops.repeat(x, [2, -1, 1]), ValueError, "repeat: .* negative"),
        (lambda x: tiops.repeat(x, tiops.asarray([2, -1, 1])), ValueError, "repeat: .* negative"),
        (lambda x: tiops.jit(tiops.repeat)(x, x.astype(int)), tiops.TraceError, "repeat: .* shape"),
        (lambda x: tiops.roll(x, (1, 2), (0, 0, 0)), ValueError, "roll: .* differ"),
        (lambda x: tiops.roll(x, 1, 1), IndexError, "roll: axis 1"),
        (lambda x: tiops.pad(x, -1), ValueError, "pad: .* negative"),
        (lambda x: tiops.pad(x, 0.5), TypeError, "pad: pad_width"),
        (lambda x: tiops.pad(x, (1, 2, 3)), ValueError, "pad: pad_width must be"),
        (lambda x: tiops.pad(x, 1, "middle"), ValueError, "pad: unknown mode"),
        (lambda x: tiops.pad(x, 1, "edge", constant_values=1), ValueError, "pad: constant_values"),
        (lambda x: tiops.pad([], 1, "edge"), ValueError, "pad: axis 0 is empty"),
        (lambda x: tiops.split(x, 2), ValueError, "use array_split"),
        (lambda x: tiops.array_split(x, 0), ValueError, "array_split: needs"),
        (lambda x: tiops.broadcast_arrays(x, [1, 2]), ValueError, "broadcast_arrays: shapes"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call(tiops.ones(3))


def test_a_number_keeps_its_digits_beside_float64():
    x = tiops.asarray(np.float64(2))
    assert_same(tiops.stack([x, 0.1]), np.array([2, 0.1]))
    assert_same_trees(tiops.broadcast_arrays(x, 0.1j, 3), np.broadcast_arrays(2.0, 0.1j, 3))
    assert_same(tiops.jit(tiops.broadcast_arrays)(x, 0.1)[1], np.float64(0.1))
    assert tiops.broadcast_arrays(tiops.asarray(2.0), 0.1)[1].dtype == tiops.float32
