import itertools

import numpy as np
import pytest
from helpers import DTYPES, WIDE, assert_same, case

import tiops
from tiops import _dtypes
from tiops._tensor.host import converted
from tiops.testing._samples import random_bits, special_values


def inputs(dtype):
    rng = np.random.default_rng(0)
    # Powers of two, and ties between the floats of each precision with their neighbours.
    ties = [2**e + 2 ** (e - p) * k + d for e in (30, 62) for p in (8, 11, 24) for k in (1, 3) for d in (-1, 0, 1)]
    near_ties = [1 + 2.0**-p * k + d for p in (8, 11, 24) for k in (1, 3) for d in (-(2.0**-40), 0, 2.0**-40)]
    scaled = rng.normal(size=2000) * 2.0 ** rng.integers(-30, 66, 2000)
    extra = [converted(np.array(values), dtype) for values in (ties, near_ties, scaled, [65519.9, 65520, 2.0**-25])]
    return np.concatenate([special_values(dtype), random_bits(rng, dtype, 4000), *extra])


def defined(x, target):
    """NumPy leaves undefined what a float becomes in an integer type that cannot hold it."""
    if not _dtypes.is_inexact(x.dtype) or target.kind not in "iu":
        return x
    with np.errstate(all="ignore"):
        real = np.trunc(x.real.astype(float))
        return x[(real >= np.iinfo(target).min) & (real < float(np.iinfo(target).max + 1))]


PAIRS = [
    case(source, target, quick=_dtypes.float32 in (source, target) or (number % 11 == 0))
    for number, (source, target) in enumerate(itertools.product(DTYPES, DTYPES))
]


@pytest.mark.parametrize(("source", "target"), PAIRS)
def test_astype_has_numpys_bits(source, target):
    x = defined(inputs(source), target)
    actual = tiops.to_tensor(x).astype(target)
    if target == _dtypes.bfloat16 and x.dtype.kind in "iufc" and x.real.itemsize >= 4:
        # Older ml_dtypes round twice, by way of float32, so round to odd in between, which is harmless.
        x = round_to_odd_float32(x.real)
    assert_same(actual, converted(x, target))


def round_to_odd_float32(x):
    with np.errstate(all="ignore"):
        nearest = x.astype(np.float32)
    pairs = list(zip(nearest.tolist(), x.tolist(), strict=True))  # Python compares floats with integers exactly
    beyond, short = np.array([abs(a) > abs(b) for a, b in pairs]), np.array([abs(a) < abs(b) for a, b in pairs])
    return ((nearest.view(np.uint32) - beyond) | beyond | short).astype(np.uint32).view(np.float32)


@pytest.mark.parametrize("dtype", [_dtypes.float16, _dtypes.bfloat16], ids=str)
def test_every_16_bit_float_widens_and_comes_back(dtype):
    x = np.arange(1 << 16, dtype=np.uint16).view(dtype)
    wide = tiops.to_tensor(x).astype("float32")
    assert_same(wide, converted(x, _dtypes.float32))
    assert_same(wide.astype(dtype), x)


@pytest.mark.parametrize("dtype", WIDE, ids=str)
def test_floats_out_of_range_give_the_same_integers_on_every_device(dtype):
    x = tiops.to_tensor(np.array([np.nan, np.inf, -np.inf, 1e30, -1.5, 300], dtype))
    assert x.astype("int32").numpy().tolist() == [0, 2**31 - 1, -(2**31), 2**31 - 1, -1, 300]
    assert x.astype("uint8").numpy().tolist()[-2:] == [255, 44]
