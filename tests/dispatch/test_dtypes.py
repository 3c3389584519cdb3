"""Which dtype a result has."""

import numpy as np
import pytest
from helpers import DTYPES, assert_same

import tiops
from tiops import _dtypes


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_a_dtype_is_named_by_an_object_or_a_string(dtype):
    assert getattr(tiops, str(dtype)) == dtype
    for name in dtype, str(dtype), dtype.type:
        assert_same(tiops.to_tensor([1, 0], dtype=name), np.array([1, 0], dtype))


@pytest.mark.parametrize(
    ("data", "dtype"),
    [
        *[(True, "bool"), (1, "int64"), (1.0, "float32"), (1j, "complex64"), ([], "float32"), (range(3), "int64")],
        *[([[1, 2.5]], "float32"), ([True, 2], "int64"), (np.float16(1), "float16"), ([np.int8([1])], "int8")],
        *[([1.5, np.float32(2)], "float32"), ([1.5, np.int64(2)], "float32"), ([np.float64(1), 2], "float64")],
    ],
)
def test_python_data_takes_the_defaults(data, dtype):
    assert tiops.to_tensor(data).dtype == dtype


@pytest.mark.cpu_only
@pytest.mark.parametrize(
    ("operands", "expected"),
    [
        *[(("int8", "uint8"), "int16"), (("int32", "uint32"), "int64"), (("bool", "uint8"), "uint8")],
        *[
            (("float16", "float32"), "float32"),
            (("float16", "bfloat16"), "float32"),
            (("float32", "float64"), "float64"),
        ],
        *[(("int64", "float16"), "float16"), (("bool", "bfloat16"), "bfloat16"), (("int64", "complex64"), "complex64")],
        *[(("float64", "complex64"), "complex128"), (("bfloat16", "complex64"), "complex64")],
        *[
            (("int8", int), "int8"),
            (("bool", int), "int64"),
            (("int64", float), "float32"),
            (("float16", float), "float16"),
        ],
        *[(("float64", complex), "complex128"), (("int8", complex), "complex64"), ((int, float), "float32")],
    ],
)
def test_promotion(operands, expected):
    given = [_dtypes.parse("test", item) if isinstance(item, str) else item for item in operands]
    assert _dtypes.promote("test", given) == _dtypes.promote("test", given[::-1]) == expected


def test_integers_become_the_default_float_unless_they_are_divided():
    x = tiops.to_tensor([1, 4])
    assert_same(x / 2, np.float64([0.5, 2]))
    assert_same(tiops.sqrt(x), np.float32([1, 2]))
    assert_same(x.mean(), np.float32(2.5))
    assert_same(x * np.float16([0.5]), np.float16([0.5, 2]))


def test_a_numpy_scalar_keeps_its_dtype():
    assert_same(tiops.to_tensor(np.float16([3])) * np.float32(0.5), np.float32([1.5]))
    assert_same(np.float32(0.5) * tiops.to_tensor(np.float16([3])), np.float32([1.5]))


def test_the_default_dtype_can_be_set():
    x = tiops.to_tensor([1, 4], "int16")
    assert (x / 2).dtype == tiops.float32
    tiops.set_default_dtype("float16")
    try:
        results = [x / 2, tiops.to_tensor(1.5), tiops.zeros(2), tiops.full(2, 0.5), tiops.rand(2)]
    finally:
        tiops.set_default_dtype(tiops.float32)
    assert {result.dtype for result in results} == {tiops.float16}
