"""`tiops.float32` and its kin are dtypes that can also be called."""

import copy
import pickle

import numpy as np
import pytest
from helpers import DTYPES, assert_same

import tiops

pytestmark = pytest.mark.cpu_only


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_a_name_stands_for_its_dtype(dtype):
    named = getattr(tiops, dtype.name)
    x = tiops.asarray(np.zeros(2, named))
    assert x.dtype == named
    assert named == x.dtype == dtype.name
    assert [other for other in DTYPES if other == named or not named != other] == [dtype]  # noqa: SIM202
    assert {named: 1}[x.dtype] == {x.dtype: 1}[named]
    assert isinstance(named, np.dtype) or np.lib.NumpyVersion(np.__version__) >= "2.6.0"
    assert np.dtype(named) == np.result_type(named) == tiops.result_type(named) == tiops.dtype(named) == dtype
    assert (named.name, named.kind, named.itemsize, named.type) == (dtype.name, dtype.kind, dtype.itemsize, dtype.type)
    assert (str(named), repr(named)) == (str(dtype), repr(dtype))
    assert pickle.loads(pickle.dumps(named)) is copy.deepcopy(named) is named
    assert x.astype(named, copy=False) is x


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_a_call_converts(dtype):
    named = getattr(tiops, dtype.name)
    assert type(named(1)) is dtype.type
    assert isinstance(named(1), named)
    assert not isinstance(1, named)
    assert (named(1), named()) == (1, 0)
    assert isinstance(named([1, 0]), tiops.Tensor)
    assert_same(named([1, 0]), np.array([1, 0], dtype))


def test_names_are_ordered_by_safe_casting():
    assert tiops.float64 > tiops.float32 >= tiops.int16 <= tiops.int16 < tiops.int32
    assert not tiops.int32 <= tiops.float32


def test_a_call_under_transforms():
    def function(x, scale, dtype):
        return (dtype(x) * tiops.float32(scale)).sum()

    x, fused = tiops.ones(2), tiops.jit(function)
    assert [fused(x, scale, tiops.float32).item() for scale in (1.5, 2.0)] == [3, 4]
    assert fused(x, 1.5, tiops.float64).dtype == tiops.float64
    assert tiops.grad(function)(x, 1.5, tiops.float32).tolist() == [1.5, 1.5]


def test_classes_and_further_names():
    for name in "bool_ byte short intc int_ intp uint ubyte half single double csingle cdouble".split():  # noqa: SIM905
        assert getattr(tiops, name) == getattr(np, name)
    for dtype in DTYPES:
        model = np.float32 if dtype == tiops.bfloat16 else dtype
        for name in "generic number integer signedinteger unsignedinteger inexact floating complexfloating".split():  # noqa: SIM905
            assert tiops.issubdtype(getattr(tiops, dtype.name), getattr(tiops, name)) == np.issubdtype(
                model, getattr(np, name)
            )
    assert np.finfo(tiops.float32).eps == tiops.finfo(tiops.float32).eps
    assert np.iinfo(tiops.int8).max == 127
    assert tiops.rand((2,), tiops.float64).dtype == tiops.uniform([2], tiops.float64).dtype == np.float64
    with pytest.raises(OverflowError):
        tiops.uint8(300)
