"""Ranges, patterned matrices, and questions about dtypes."""

import itertools

import numpy as np
import pytest
from helpers import DTYPES, assert_fuses_exactly, assert_same, launches_of

import tiops


@pytest.mark.parametrize(
    ("arguments", "dtype"),
    [
        ((7,), None),
        ((5, 2), None),
        ((2**53 + 1, 2**53 + 8, 3), None),
        ((-(2**63), 2**63 - 1, 2**63 + 5), None),
        ((0, 108086391056891901, 1080863910568919), None),
        ((2**64 - 1, 2**64 - 9, -3), "uint64"),
        ((250, 3, -50), "uint8"),
        ((-128, 127, 200), "int8"),
    ],
)
def test_integer_ranges_are_pythons(arguments, dtype):
    assert_same(tiops.arange(*arguments, dtype=dtype), np.array(range(*arguments), dtype or "int64"))


def test_float_ranges_are_numpys_float64_rounded_once():
    rng = np.random.default_rng(0)
    drawn = [(start, start + step * rng.uniform(-3, 50), step) for start, step in rng.normal(size=(30, 2)).tolist()]
    for arguments in [(6.0,), (0, 1, 0.1), (1000, 1001, 0.001), (1, 1.3, 0.1), (0, 1e-300, 1e300), *drawn]:
        assert_same(tiops.arange(*arguments, dtype=float), np.arange(*arguments))
        assert_same(tiops.arange(*arguments), np.arange(*arguments).astype("float32"))
    assert_same(tiops.arange(-3, 3, 1.5, dtype=int), np.arange(-3, 3, 1.5, dtype=int))


def test_ranges_take_scalars_of_any_sort():
    assert_same(tiops.arange(stop=5, step=2), [0, 2, 4])
    assert_same(tiops.arange(np.int8(1), tiops.asarray(9), np.array(2)), np.arange(1, 9, 2))
    assert_same(tiops.arange(np.float64(0.5), 3), np.arange(0.5, 3))
    assert_same(tiops.linspace(tiops.asarray(1, "float64"), np.int8(2), np.int64(4)), np.linspace(1, 2, 4))
    assert_same(tiops.linspace(0, np.float32(1), tiops.asarray(3)), np.float32([0, 0.5, 1]))


@pytest.mark.full_on_gpu
def test_linspace_has_numpys_bits():
    rng = np.random.default_rng(1)
    ends = [(0, 5e-324), (2.0, 2.0), (0, 1), *(rng.normal(size=(6, 2)) * 10.0 ** rng.integers(-9, 9, (6, 2))).tolist()]
    for (start, stop), num, endpoint in itertools.product(ends, (0, 1, 2, 50), (True, False)):
        expected = np.linspace(start, stop, num, endpoint)
        assert_same(tiops.linspace(start, stop, num, endpoint, dtype=float), expected)
        assert_same(tiops.linspace(start, stop, num, endpoint), expected.astype("float32"))
    assert_same(tiops.linspace(-7, 9, 6, dtype=int), np.linspace(-7, 9, 6, dtype=int))
    assert_same(tiops.linspace([0.1, 1], 3, 4, dtype=float, axis=-1), np.linspace([0.1, 1], 3, 4, axis=-1))
    assert_same(tiops.linspace(0, 2 + 4j, 3), np.complex64([0, 1 + 2j, 2 + 4j]))


def test_linspace_keeps_ends_that_its_formula_would_lose():
    assert_same(tiops.linspace(start=2**53 + 1, stop=2**60 + 1, num=2, dtype=int), [2**53 + 1, 2**60 + 1])
    assert_same(tiops.linspace(-1e308, 1e308, 2, dtype=float), [-1e308, 1e308])


def test_ranges_and_triangles_in_a_graph():
    def function(x, stop):
        return tiops.tril(x * tiops.linspace(0, stop, 3)) + tiops.eye(3) * tiops.arange(1, 7, 2)

    x = tiops.full((3, 3), 0.7)
    assert_fuses_exactly(function, x, 0.3)
    assert launches_of(tiops.jit(lambda: tiops.arange(2, 9, 3) * 2)) == 1


@pytest.mark.parametrize("k", [-9, -2, 0, 1, 3, 9])
def test_diagonals_and_triangles(k):
    for rows, columns in [(3, 4), (4, 1), (0, 2)]:
        x = np.full((2, rows, columns), np.nan, "float32")
        assert_same(tiops.eye(rows, columns, k), np.eye(rows, columns, k, "float32"))
        assert_same(tiops.tril(x, k), np.tril(x, k))
        assert_same(tiops.triu(x, k), np.triu(x, k))
        assert_same(tiops.diag(x[0], k), np.diag(x[0], k))
    vector = np.float32([1, 2, 3])
    assert_same(tiops.diag(vector, k), np.diag(vector, k))
    assert_same(tiops.tril(vector, k), np.tril(vector, k))


@pytest.mark.parametrize(("indexing", "sparse"), list(itertools.product(("xy", "ij"), (False, True))))
def test_meshgrid(indexing, sparse):
    vectors = [np.arange(size, dtype="float32") for size in (2, 3, 4)]
    for count in range(4):
        found, right = (xp.meshgrid(*vectors[:count], indexing=indexing, sparse=sparse) for xp in (tiops, np))
        for grid, expected in zip(found, right, strict=True):
            assert_same(grid, expected)


def test_like_functions_follow_their_model():
    model = tiops.asarray(np.int8([[1, 2]]), device="cpu")
    assert tiops.ones_like(model).device == "cpu"
    assert_same(tiops.full_like(model, tiops.asarray(2.5)), np.int8([[2, 2]]))
    assert_same(tiops.zeros_like([1.5], dtype=bool), [False])
    assert tiops.astype(tiops.ones(2), "int8", device="cpu").to_device("cpu").device == "cpu"
    assert tiops.astype(model, "int8", device="cpu", copy=False) is model
    assert not np.shares_memory(tiops.astype(model, "int8", device="cpu"), model)


@pytest.mark.cpu_only
def test_result_type_and_can_cast_agree_with_ops():
    for one, other in itertools.product(DTYPES, [*DTYPES, True, 1, 1.0, 1j]):
        operand = tiops.zeros(0, other) if isinstance(other, np.dtype) else other
        try:
            dtype = tiops.multiply(tiops.zeros(0, one), operand).dtype
        except TypeError:
            assert not tiops.can_cast(one, other)
            with pytest.raises(TypeError, match="result_type: no integer dtype"):
                tiops.result_type(one, other)
            continue
        assert tiops.result_type(one, other) == tiops.result_type(operand, one) == dtype
        assert operand is other or tiops.can_cast(one, other) == (dtype == other)


def test_limits_and_kinds():
    limits = tiops.finfo(tiops.bfloat16)
    assert (limits.bits, limits.eps, limits.max, limits.tiny) == (16, 2**-7, (2 - 2**-7) * 2**127, 2**-126)
    assert tiops.finfo(tiops.zeros(0, "complex64")).dtype == tiops.float32
    assert tiops.iinfo("uint64").max == 2**64 - 1
    assert tiops.isdtype(tiops.bfloat16, ("integral", "real floating"))
    assert not tiops.isdtype(tiops.bool, ("numeric", tiops.int8))
    assert (tiops.shape([[1, 2, 3]]), tiops.ndim(2.0), tiops.size(tiops.zeros((0, 3)), -1)) == ((1, 3), 0, 3)


def test_the_namespace_describes_itself(device):
    assert tiops.zeros(0).__array_namespace__(api_version=tiops.__array_api_version__) is tiops
    info = tiops.__array_namespace_info__()
    assert info.default_device() == device
    assert device in info.devices()
    assert info.dtypes(kind="real floating") == {"float32": tiops.float32, "float64": tiops.float64}
    tiops.set_default_dtype("float64")
    try:
        assert info.default_dtypes()["complex floating"] == tiops.complex128
    finally:
        tiops.set_default_dtype("float32")


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: tiops.arange(0, 5, 0), ZeroDivisionError, "arange: step"),
        (lambda: tiops.arange(np.inf), ValueError, "arange: there is no finite"),
        (lambda: tiops.arange(2**70), ValueError, "arange: .* too many"),
        (lambda: tiops.arange(-1, 2, dtype="uint8"), OverflowError, "arange: the integer -1"),
        (lambda: tiops.arange(2**63 - 1, 2**63 + 1), OverflowError, "arange: the integer"),
        (lambda: tiops.arange(tiops.ones(2)), TypeError, "arange: .* real numbers"),
        (lambda: tiops.arange("3"), TypeError, "arange: .* real numbers"),
        (lambda: tiops.arange(1j), TypeError, "arange: .* real numbers"),
        (lambda: tiops.jit(tiops.arange)(3.0), tiops.TraceError, "traced"),
        (lambda: tiops.linspace(0, 1, -1), ValueError, "linspace: num"),
        (lambda: tiops.linspace(0, 1, 2.5), TypeError, "linspace: num"),
        (lambda: tiops.linspace(0, "1"), TypeError, "linspace: unsupported"),
        (lambda: tiops.diag(tiops.ones((1, 1, 1))), ValueError, "diag: needs"),
        (lambda: tiops.tril(1.0), ValueError, "tril: needs"),
        (lambda: tiops.meshgrid([1], indexing="yx"), ValueError, "meshgrid: indexing"),
        (lambda: tiops.finfo(int), ValueError, "use iinfo"),
        (lambda: tiops.iinfo(bool), ValueError, "iinfo: bool"),
        (lambda: tiops.isdtype(tiops.int8, ("integral", "float")), ValueError, "isdtype: unknown kind"),
        (lambda: tiops.ones(1).to_device("cpu", stream=1), ValueError, "no streams"),
        (lambda: tiops.ones(1).__array_namespace__(api_version="1999.12"), ValueError, "unknown version"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()
