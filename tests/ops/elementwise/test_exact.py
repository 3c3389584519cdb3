"""Rounding, division, bits and extrema: what the table's rows do not cover."""

import math
import operator
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from helpers import COMPLEXES, FLOATS, WIDE, assert_same, case

import tiops
from tiops import _dtypes, to_tensor
from tiops.testing._samples import random_bits, special_values

INF, NAN = math.inf, math.nan
RELATIONS = [operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge]
INTEGER_OPS = {
    "floor_divide": np.floor_divide,
    "remainder": np.remainder,
    "fmod": np.fmod,
    "bitwise_left_shift": np.left_shift,
    "bitwise_right_shift": np.right_shift,
}


def gradients(function, *inputs):
    tensors = [to_tensor(item, requires_grad=True) for item in inputs]
    out = function(*tensors)
    out.backward(np.ones(out.shape))
    return [tensor.grad.numpy().tolist() for tensor in tensors]


@pytest.mark.parametrize("name", INTEGER_OPS)
@pytest.mark.parametrize("dtype", [case(d, quick=d.name in ("int8", "int32", "uint64")) for d in _dtypes.INTEGERS])
def test_integers_at_every_edge(name, dtype):
    """Every pair of 8-bit values; for wider ones, the extremes, zero, and counts around the width."""
    values = np.arange(256).astype(dtype) if dtype.itemsize == 1 else special_values(dtype)
    x, y = (grid.ravel() for grid in np.meshgrid(values, values))
    with np.errstate(all="ignore"):
        assert_same(getattr(tiops, name)(x, y), INTEGER_OPS[name](x, y))


def test_integer_division_rounds_down():
    x, y = to_tensor([-9, 9]), to_tensor([4, -4])
    assert [part.numpy().tolist() for part in (x // y, x % y, tiops.fmod(x, y))] == [[-3, -3], [3, -3], [-1, 1]]


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_remainders_over_the_widest_gaps(dtype):
    """Each element takes the loop's most steps, and there are enough that a GPU's thread takes several."""
    info, rng = ml_dtypes.finfo(dtype), np.random.default_rng(0)
    x = (rng.uniform(-1, 1, 100_000) * float(info.max)).astype(dtype)
    y = (rng.integers(1, 100, x.size) * float(info.smallest_subnormal)).astype(dtype)
    assert_same(tiops.remainder(x, y), np.remainder(x.astype(float), y.astype(float)).astype(dtype))


@pytest.mark.parametrize("dtype", WIDE, ids=str)
def test_floor_divide_is_the_floor_of_the_true_quotient(dtype):
    rng = np.random.default_rng(0)
    y = rng.uniform(-2, 2, 1000).astype(dtype)
    x = (y * rng.integers(1, 2 ** (np.finfo(dtype).nmant - 1), y.size)).astype(dtype)
    expected = [Fraction(a) // Fraction(b) for a, b in zip(x.tolist(), y.tolist(), strict=True)]
    assert tiops.floor_divide(x, y).numpy().tolist() == expected


def test_floor_divide_at_infinities_follows_the_standard():
    x, y = [INF, INF, -INF, 1, 1, -1, -1, INF, 0, -0.0, 1], [2, -2, 2, INF, -INF, INF, -INF, INF, -2, -2, -0.0]
    assert_same(to_tensor(x) // y, np.float32([INF, -INF, -INF, 0, -0.0, -0.0, 0, NAN, -0.0, 0, -INF]))


def test_round_takes_ties_to_even():
    assert_same(tiops.round([0.5, 1.5, 2.5, -0.5, -3.5, 0.49999997]), np.float32([0, 2, 2, -0.0, -4, 0]))
    assert_same(tiops.round(np.complex64([complex(2.5, -0.5)])), np.complex64([complex(2, -0.0)]))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_a_nan_has_a_sign(dtype):
    nans = tiops.copysign(np.array([NAN, NAN], dtype), np.array([-0.0, 0.0], dtype))
    assert tiops.signbit(nans).numpy().tolist() == [True, False]
    assert_same(tiops.copysign(2, nans), np.array([-2, 2], dtype))


def test_clip_keeps_nans():
    assert_same(tiops.clip([5, NAN, -5], -1, 1), np.float32([1, NAN, -1]))
    assert_same(tiops.clip([0.0, 0.0, 0.0], [NAN, -1, 2], [1, NAN, 1]), np.float32([NAN, NAN, 1]))
    assert_same(tiops.clip([INF, -INF, NAN, -0.0]), np.float32([INF, -INF, NAN, -0.0]))
    assert_same(tiops.clip([INF, -INF], max=1), np.float32([1, -INF]))


def test_clip_keeps_the_dtype_of_x():
    x = np.uint8([0, 100, 255])
    assert_same(tiops.clip(x, min=50), np.uint8([50, 100, 255]))
    assert_same(tiops.clip(x, -1, 2**70), x)
    assert_same(tiops.clip(x, [-5, 120, -5], [300, 300, 200]), np.uint8([0, 120, 200]))
    assert_same(tiops.clip(np.float16([0, 3]), np.float32([0.1]), np.float64(2)), np.float16([0.1, 2]))
    assert_same(tiops.clip(3, 0, 2), np.int64(2))


def test_nan_to_num_takes_numpys_keywords():
    x = np.complex64([complex(NAN, INF), complex(-INF, 2)])
    assert_same(tiops.nan_to_num(x, nan=7, posinf=8, neginf=9), np.complex64([7 + 8j, 9 + 2j]))
    tensor = to_tensor([NAN, 1])
    assert tiops.nan_to_num(tensor, copy=False, nan=-1) is tensor
    assert_same(tensor, np.float32([-1, 1]))


def test_logical_ops_mix_dtypes():
    assert tiops.logical_and(np.float32([1e-45, NAN, -0.0]), np.uint64(2**63)).numpy().tolist() == [True, True, False]
    assert tiops.logical_xor(np.int8([0, -128]), 256).numpy().tolist() == [True, False]


def test_gradients_at_ties_and_kinks():
    x, y = [1.0, 2.0, 3.0, NAN], [2.0, 2.0, 2.0, 2.0]
    assert gradients(tiops.maximum, x, y) == [[0, 0.5, 1, 1], [1, 0.5, 0, 1]]
    assert gradients(tiops.minimum, x, y) == [[1, 0.5, 0, 1], [0, 0.5, 1, 1]]
    x, low, high = [0.0, 1.0, 2.0, 3.0, NAN, 0.0], [1.0] * 5 + [3.0], [2.0] * 6
    assert gradients(tiops.clip, x, low, high) == [[0, 1, 1, 0, 0, 0], [1, 0, 0, 0, 0, 0], [0, 0, 0, 1, 0, 1]]
    assert gradients(lambda x: tiops.clip(x, max=np.float64(0.1)), [0.1, 0.2, -INF]) == [[1, 0, 1]]
    assert gradients(tiops.copysign, [-2.0, 0.0, INF], [1.0, 1.0, -0.0]) == [[-1, 0, -1], [0, 0, 0]]
    assert gradients(tiops.nan_to_num, [NAN, INF, 1.0]) == [[0, 0, 1]]
    assert gradients(tiops.floor, [1.0, 1.5]) == [[0, 0]]


def test_gradients_of_remainders_use_the_true_quotient():
    """1 / 0.1 rounds to 10, but 0.1 goes into 1 only nine times."""
    assert gradients(tiops.remainder, [1.0, -1.0], [0.1, 0.1]) == [[1, 1], [-9, 10]]
    assert gradients(tiops.fmod, [1.0, -1.0], [0.1, 0.1]) == [[1, 1], [-9, 9]]
    assert gradients(lambda y: 7 % y + tiops.fmod(7, y), [2.0]) == [[-6]]


def test_gradient_of_reciprocal_does_not_overflow_on_the_way():
    x = to_tensor([2.0**-80, 2.0**80], requires_grad=True)
    tiops.reciprocal(x).backward([2.0**-100, 2.0**100])
    assert_same(x.grad, np.float32([-(2.0**60), -(2.0**-60)]))


@pytest.mark.parametrize("name", ["floordiv", "mod", "and", "or", "xor", "lshift", "rshift"])
def test_operators(name):
    forward, in_place = getattr(operator, f"__{name}__"), getattr(operator, f"__i{name}__")
    x, y = np.int32([-9, 9, 5]), np.int32([4, 3, 1])
    assert_same(forward(to_tensor(x), to_tensor(y)), forward(x, y))
    assert_same(forward(77, to_tensor(y)), forward(77, y))
    assert isinstance(forward(x, to_tensor(y)), tiops.Tensor)
    tensor = to_tensor(x)
    assert in_place(tensor, y) is tensor
    assert_same(tensor, forward(x, y))


def test_divmod_and_invert():
    x = np.int32([-9, 9])
    assert_same([*divmod(to_tensor(x), 4), *divmod(20, to_tensor(x))], [*divmod(x, 4), *divmod(20, x)])
    assert_same(~to_tensor(x), ~x)
    mask = to_tensor([True, True, False])
    assert_same(~mask & to_tensor(True), [False, False, True])
    assert_same(mask & to_tensor(False), [False] * 3)


def test_a_0d_integer_is_an_index():
    assert "abc"[to_tensor(1, "uint8")] == "b"
    for other in [1], 1.0, True:
        with pytest.raises(TypeError, match="index: only a 0-d integer tensor"):
            operator.index(to_tensor(other))


@pytest.mark.parametrize("relation", RELATIONS)
def test_comparing_with_an_int_outside_the_dtype(relation):
    for x, numbers in (np.uint8([[0, 255]]), [-1, 256]), (np.uint64([0, 2**64 - 1]), [-1, 2**64, -(10**400)]):
        for number in numbers:
            assert_same(relation(to_tensor(x), number), relation(x, number))
    assert_same(tiops.less(200, np.int8([127])), [False])
    assert_same(tiops.less(2**70, 2**71), True)


@pytest.mark.parametrize("relation", RELATIONS)
def test_comparing_signed_with_uint64(relation):
    x = np.int64([-(2**63), -1, 0, 2**53 + 1, 2**63 - 1])[:, None]
    y = np.uint64([0, 2**53, 2**53 + 1, 2**63 - 1, 2**63, 2**64 - 1])
    assert_same(relation(to_tensor(x), to_tensor(y)), relation(x.astype(object), y.astype(object)))
    assert_same(relation(to_tensor(y), np.int8(-1)), relation(y.astype(object), -1))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: to_tensor([1.0]) & 1, TypeError, "bitwise_and: unsupported dtype float32"),
        (lambda: to_tensor([True]) << True, TypeError, "bitwise_left_shift: unsupported dtype bool"),
        (lambda: to_tensor([1j]) % 2, TypeError, "remainder: unsupported dtype complex64"),
        (lambda: tiops.floor([1j]), TypeError, "floor: unsupported dtype complex64"),
        (lambda: tiops.maximum([1j], 0), TypeError, "maximum: unsupported dtype complex64"),
        (lambda: tiops.clip([1, 2], 0.5), TypeError, "clip: the result has x's dtype, int64"),
        (lambda: tiops.clip([True], False), TypeError, "clip: unsupported dtype bool"),
        (lambda: tiops.clip(np.uint8([1]), 300), OverflowError, "clip: the integer 300 does not fit uint8"),
        (lambda: tiops.nan_to_num([1.0], nan=1j), TypeError, "nan_to_num: nan, posinf and neginf must be real"),
        (lambda: to_tensor([1.0]) < 10**400, OverflowError, "less: the integer"),
        (lambda: operator.ifloordiv(to_tensor([1]), 0.5), TypeError, "in-place floor_divide: a int64 tensor cannot"),
    ],
)
def test_errors(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("dtype", COMPLEXES, ids=str)
def test_complex_parts_are_rounded_separately(dtype):
    x = np.concatenate([special_values(dtype), random_bits(np.random.default_rng(0), dtype, 100)])
    with np.errstate(invalid="ignore"):
        assert_same(tiops.round(x), np.rint(x))
