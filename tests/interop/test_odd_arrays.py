"""Arrays as people hold them give what a clean one gives, through every door; what holds no numbers is named."""

import array
import datetime
import tempfile

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import assert_same

import tiops
from tiops import static, to_tensor

FLOATS = np.float32([3, -1, 4, 1.5, -5, 9])
GRID = FLOATS.reshape(2, 3)
INDICES = np.int64([2, 0, -1, 1])
MASK = np.array([True, False, True, True, False, True])


def big_endian(x):
    return x.astype(x.dtype.newbyteorder(">"))


def reversed_in_memory(x):
    return np.flip(np.flip(x).copy())


def unaligned(x, by=1):
    found = np.zeros(x.nbytes + by, np.uint8)[by:].view(x.dtype).reshape(x.shape)
    found[...] = x
    return found


def field(x, before):
    records = np.zeros(x.shape, [("before", before), ("x", x.dtype)])
    records["x"] = x
    return records["x"]


def read_only(x):
    return np.frombuffer(x.tobytes(), x.dtype).reshape(x.shape)


def mapped(x, mode):
    """The system kills a process that writes to a mapping of mode r."""
    with tempfile.TemporaryFile() as file:
        file.write(b"odd" + x.tobytes())
        file.flush()
        return np.memmap(file, x.dtype, mode, offset=3, shape=x.shape)


def nullable(x):
    return (pd.Series if x.ndim == 1 else pd.DataFrame)(x).astype(
        {"f": "Float32", "i": "Int64", "b": "boolean"}[x.dtype.kind]
    )


def spaced_torch(x):
    return torch.from_numpy(np.stack([x, x], -1))[..., 1]


FORMS = {
    "big-endian": big_endian,
    "Fortran order": np.asfortranarray,
    "negative strides": reversed_in_memory,
    "unaligned by 1": unaligned,
    "unaligned by 2": lambda x: unaligned(x, 2),
    "packed field": lambda x: field(x, "u1"),
    "aligned field": lambda x: field(x, x.dtype),
    "read-only": read_only,
    "mapped r": lambda x: mapped(x, "r"),
    "mapped r+": lambda x: mapped(x, "r+"),
    "all at once": lambda x: np.flip(read_only(big_endian(np.flip(x)))),
    "pandas": lambda x: (pd.Series if x.ndim == 1 else pd.DataFrame)(x),
    "nullable pandas": nullable,
    "torch": lambda x: torch.from_numpy(x.copy()),
    "spaced torch": spaced_torch,
    "memoryview": lambda x: memoryview(x.copy()),
    "array.array": lambda x: array.array(x.dtype.char, x) if x.ndim == 1 and x.dtype != bool else x,
    "matrix": lambda x: x.view(np.matrix) if x.ndim == 2 else x,
    "lists": lambda x: x.tolist(),
    "list of odd rows": lambda x: [*map(big_endian if x.ndim == 1 else spaced_torch, x)],
}


def assigned(key, values, shape):
    x = tiops.zeros(shape)
    x[key] = values
    return x


def added_to(x, values):
    x += values
    return x


def fed(data, shape, dtype):
    tiops.enable_static()
    try:
        with static.program_guard(static.Program()):
            x = static.data("x", shape, dtype)
            return static.Executor().run(feed={"x": data}, fetch_list=[x + x])[0]
    finally:
        tiops.disable_static()


def pulled_back(cotangent, shape):
    return tiops.vjp(lambda x: x + x, tiops.zeros(shape))[1](cotangent)[0]


_doubled = tiops.jit(lambda x: tiops.add(x, x))
_vectorized = tiops.vectorize(lambda x: x + x)

# Each takes the data and its shape. With it is the result for a clean array.
DOORS = {
    "asarray": (lambda x, shape: tiops.asarray(x), lambda x: x),
    "asarray with a dtype": (lambda x, shape: tiops.asarray(x, "float64"), lambda x: x.astype("float64")),
    "to_tensor": (lambda x, shape: to_tensor(x), lambda x: x),
    "array": (lambda x, shape: tiops.array([x, x]), lambda x: np.array([x, x])),
    "elementwise": (lambda x, shape: tiops.add(tiops.ones(shape), x), lambda x: x + 1),
    "in place": (lambda x, shape: added_to(tiops.ones(shape), x), lambda x: x + 1),
    "view": (lambda x, shape: tiops.flip(x), np.flip),
    "reduction": (lambda x, shape: tiops.max(x, -1), lambda x: x.max(-1)),
    "scan": (lambda x, shape: tiops.cumsum(x, -1), lambda x: x.cumsum(-1)),
    "sort": (lambda x, shape: tiops.sort(x), np.sort),
    "take": (lambda x, shape: tiops.take(x, [1, 0], -1), lambda x: x[..., [1, 0]]),
    "concat": (lambda x, shape: tiops.concat([tiops.ones(shape), x]), lambda x: np.concat([np.ones_like(x), x])),
    "matmul": (lambda x, shape: tiops.matmul(x, tiops.ones(shape[-1])), lambda x: x.sum(-1)),
    "host library": (lambda x, shape: tiops.fft.fft(x, 1).real, lambda x: x[..., :1]),
    "full": (lambda x, shape: tiops.full(shape, x), lambda x: x),
    "linspace": (lambda x, shape: tiops.linspace(x, x, 1)[0], lambda x: x),
    "assigned": (lambda x, shape: assigned(..., x, shape), lambda x: x),
    "scattered": (lambda x, shape: assigned([0], x, (1, *shape)), lambda x: x[None]),
    "jit": (lambda x, shape: _doubled(x), lambda x: x + x),
    "vectorize": (lambda x, shape: _vectorized(x), lambda x: x + x),
    "feed": (lambda x, shape: fed(x, shape, "float32"), lambda x: x + x),
    "grad": (lambda x, shape: tiops.array(tiops.grad(lambda y: tiops.array(y).sum())(x)), np.ones_like),
    "cotangent": (pulled_back, lambda x: x + x),
}
_SLOW_TO_COMPILE = {"linspace", "sort"}


def doors():
    return [pytest.param(door, marks=[pytest.mark.full] if door in _SLOW_TO_COMPILE else []) for door in DOORS]


@pytest.mark.parametrize("door", doors())
def test_every_form_through_a_door(door):
    call, reference = DOORS[door]
    for name, form in FORMS.items():
        for clean in FLOATS, GRID:
            if door == "jit" and name.startswith("list"):
                continue  # there a list is a tree of arguments
            data = form(clean.copy())
            try:
                assert_same(call(data, clean.shape), reference(clean))
                assert_same(to_tensor(data), clean)
            except Exception as error:
                raise AssertionError(f"{name}, of shape {clean.shape}") from error


@pytest.mark.parametrize("name", FORMS)
def test_indices_and_masks(name):
    for key in INDICES, INDICES.reshape(2, 2), MASK:
        expected = np.zeros_like(FLOATS)
        expected[key] = 7
        assert_same(to_tensor(FLOATS)[FORMS[name](key)], FLOATS[key])
        assert_same(assigned(FORMS[name](key), 7, 6), expected)
    assert_same(tiops.take(FLOATS, FORMS[name](INDICES)), FLOATS[INDICES])
    assert_same(tiops.repeat(FLOATS[:4], FORMS[name](abs(INDICES))), FLOATS[:4].repeat(abs(INDICES)))


@pytest.mark.parametrize("dtype", ["int16", "float64", "complex128"])
def test_long_unaligned_arrays_of_each_width(dtype):
    """Vector loads and stores that assumed an alignment would crash here."""
    clean = (np.arange(70_001) % 251).astype(dtype)
    x = tiops.asarray(unaligned(clean))
    x += x
    assert_same(x, clean * 2)


def test_ranges():
    for numbers in range(5), range(9, -3, -4), range(0), range(2**63 - 2, 2**63):
        assert_same(to_tensor(numbers), np.array(numbers, np.int64))
    assert_same(to_tensor([range(3), range(3, 6)], "float32"), np.float32([[0, 1, 2], [3, 4, 5]]))
    assert_same(tiops.ones(6) + range(6), np.arange(1, 7, dtype="float32"))
    assert_same(to_tensor(FLOATS)[range(4, 0, -2)], FLOATS[4:0:-2])
    assert_same(assigned(range(2), range(5, 7), 3), np.float32([5, 6, 0]))
    assert_same(fed(range(6), [6], "float32"), np.arange(0, 12, 2, dtype="float32"))


@pytest.mark.parametrize("form", ["read-only", "mapped r", "pandas"])
def test_what_is_read_only_is_never_written(form, device):
    data = FORMS[form](FLOATS.copy())
    if form == "pandas" and pd.__version__ < "3":
        pytest.skip("this release lends its memory for writing")
    for change in (lambda x: x.fill(0), lambda x: added_to(x[1:], 1), lambda x: x.__setitem__([0], 1)):
        if device == "cpu":
            with pytest.raises(ValueError, match="read-only"):
                change(tiops.asarray(data))
        else:
            change(tiops.asarray(data))
        change(to_tensor(data))
    assert_same(data, FLOATS)


@pytest.mark.cpu_only
@pytest.mark.parametrize("form", ["mapped r+", "unaligned by 1", "aligned field", "spaced torch", "array.array"])
def test_what_is_writable_is_shared(form):
    data = FORMS[form](FLOATS.copy())
    added_to(tiops.asarray(data, copy=False), 1)
    assert_same(data, FLOATS + 1)


def test_lazy_and_bfloat16_torch_tensors():
    z = np.complex64([1 + 2j, -3j])
    assert_same(tiops.asarray(torch.from_numpy(z).conj()), z.conj())
    assert_same(tiops.asarray(torch.from_numpy(z).conj().imag), -z.imag)
    brain, expected = torch.from_numpy(GRID).bfloat16().T, GRID.T.astype(tiops.bfloat16)
    assert_same(tiops.asarray(brain), expected)
    assert_same(to_tensor([brain[0, 0], brain[1, 1]]), expected.diagonal())
    assert tiops.result_type(brain, 1.0) == tiops.bfloat16
    assert_same(pulled_back(brain, (3, 2)), 2 * GRID.T)
    with pytest.raises(ValueError, match="copy=False"):
        tiops.asarray(torch.from_numpy(z).conj(), copy=False)


def test_missing_values_are_nan_or_an_error():
    counts, flags = pd.Series([1, None], dtype="Int32"), pd.Series([True, None], dtype="boolean")
    assert_same(tiops.asarray(counts), np.array([1, np.nan]))
    assert_same(tiops.asarray(counts.astype("Float32")), np.float32([1, np.nan]))
    assert_same(tiops.asarray(flags, "float32"), np.float32([1, np.nan]))
    assert_same(tiops.asarray(pd.DataFrame({"n": counts, "b": [True, False]})), np.array([[1, 1], [np.nan, 0]]))
    assert_same(tiops.asarray(pd.Series([2**62 + 1], dtype="Int64")), np.int64([2**62 + 1]))
    for call in lambda: to_tensor(counts, "int32"), lambda: to_tensor(flags), lambda: tiops.ones(2)[flags]:
        with pytest.raises(ValueError, match=r"missing values.*fillna"):
            call()


def test_any_byte_but_zero_is_true():
    odd = np.uint8([2, 0, 255, 1, 0, 128]).view(bool)
    assert_same(tiops.equal(odd, MASK), np.ones(6, bool))
    assert_same(tiops.bitwise_xor(odd, MASK), np.zeros(6, bool))
    assert_same(tiops.sum(odd), MASK.sum())
    assert_same(tiops.astype(odd, "float32"), MASK.astype("float32"))
    assert_same(tiops.argsort(odd), np.argsort(MASK, kind="stable"))
    assert_same(tiops.unique_counts(odd).counts, np.int64([2, 4]))
    assert_same(to_tensor(FLOATS)[odd], FLOATS[MASK])
    assert_same(to_tensor(FLOATS)[to_tensor(odd)], FLOATS[MASK])


def test_a_list_that_holds_itself():
    items = []
    items.append(items)
    with pytest.raises(ValueError, match="hold themselves"):
        to_tensor(items)


def test_a_program_keeps_its_own_copy_of_a_constant():
    for form in "torch", "array.array", "mapped r+":
        data = FORMS[form](FLOATS.copy())
        tiops.enable_static()
        try:
            with static.program_guard(static.Program()):
                y = tiops.add(static.data("x", [6], "float32"), data)
                data[0] = 100
                assert_same(static.Executor().run(feed={"x": FLOATS}, fetch_list=[y])[0], 2 * FLOATS)
        finally:
            tiops.disable_static()


MASKED = np.ma.array([1, 2], mask=[False, True])
REFUSED = {
    "not a rectangular array": [[[1.0], [2.0, 3.0]], [1, [2]], [np.ones(2), np.ones(3)]],
    "not strings": [np.array(["1", "2"]), [1.0, "2"], np.array(["1"], np.dtypes.StringDType())],
    "not bytes": [np.array([b"1"])],
    "not Python objects such as this (str|int)": [np.array([1, 2], object), pd.Series(["a"]), [np.array([1], object)]],
    "not Python objects such as this NoneType": [[1.0, None]],
    "not (dates|Python objects such as this date)": [
        np.array([0], "M8[D]"),
        [datetime.date.min],
        pd.DataFrame({"a": [1], "b": np.zeros(1, "M8[s]")}),
    ],
    "not time spans": [np.array([0], "m8[s]"), [np.timedelta64(1, "s")]],
    "structured array.*'a'": [np.zeros(2, [("a", "f4")]), [np.zeros(2, [("a", "f4")])]],
    "masked array": [MASKED, [MASKED, MASKED], [1, np.ma.masked]],
    "PyTorch tensor that requires a gradient": [
        torch.ones(2, requires_grad=True),
        [torch.ones((), requires_grad=True)],
    ],
    "cannot read this PyTorch tensor": [torch.ones(2).to_sparse(), torch.ones(2, device="meta")],
}


@pytest.mark.parametrize("cause", REFUSED)
def test_what_is_refused_is_named_at_every_door(cause):
    calls = {name: call for name, (call, _) in DOORS.items()} | {"index": lambda x, shape: tiops.ones(shape)[x]}
    for data in REFUSED[cause]:
        for door, call in calls.items():
            if door in ("jit", "grad") and isinstance(data, list):
                continue  # there a list is a tree of arguments
            with pytest.raises((TypeError, ValueError, IndexError)) as caught:
                call(data, (2,))
            caught.match(rf"^[\w. ()<>-]+: .*{cause}")


@pytest.mark.parametrize(
    ("scalar", "cause"),
    [
        ("1", "strings"),
        (np.str_("1"), "strings"),
        (np.datetime64(0, "s"), "dates"),
        (np.timedelta64(1, "s"), "time spans"),
    ],
)
def test_a_scalar_that_is_no_number(scalar, cause):
    for call in tiops.asarray, lambda x: tiops.add(1, x), lambda x: tiops.full(2, x), lambda x: assigned(0, x, 2):
        with pytest.raises(TypeError, match=f"not {cause}"):
            call(scalar)


def updated(x, key, value):
    x[key] = value


INTEGER_DOORS = {
    "to_tensor": lambda n, x: to_tensor(n, x.dtype),
    "list": lambda n, x: tiops.asarray([[1, n]], x.dtype),
    "list with a NumPy number": lambda n, x: tiops.asarray([x.dtype.type(1), n]),
    "list with a tensor": lambda n, x: tiops.array([x[0], n]),
    "range": lambda n, x: to_tensor(range(n, n + 1), x.dtype),
    "full": lambda n, x: tiops.full(2, n, x.dtype),
    "full_like": lambda n, x: tiops.full_like(x, n),
    "arange": lambda n, x: tiops.arange(n, n + 2, dtype=x.dtype),
    "add": lambda n, x: x + n,
    "add to nothing": lambda n, x: x[:0] + n,
    "in place": lambda n, x: added_to(x, n),
    "maximum": lambda n, x: tiops.maximum(n, x),
    "clip": lambda n, x: tiops.clip(x, n) if n > 0 else tiops.clip(x, max=n),
    "where": lambda n, x: tiops.where(MASK[:2], x, n),
    "pad": lambda n, x: tiops.pad(x, 1, constant_values=n),
    "item": lambda n, x: updated(x, 0, n),
    "items": lambda n, x: updated(x, [0, 1], [1, n]),
    "mask": lambda n, x: updated(x, to_tensor(MASK[:2]), n),
    "jit argument": lambda n, x: tiops.jit(lambda y, m: y + m)(x, n),
    "jit constant": lambda n, x: tiops.jit(lambda y: tiops.full_like(y, n))(x),
    "feed": lambda n, x: fed([1, n], [2], x.dtype),
}
TOO_LARGE = {
    "int8": [128, -129, 2**63],
    "uint32": [-1, 2**32],
    "int64": [2**63, 2**64, -(2**63) - 1, 10**400, 10**5000],
    "uint64": [2**64, -1],
    "bfloat16": [10**400],
    "float32": [10**400, -(10**5000)],
    "complex64": [10**400],
}


@pytest.mark.parametrize("door", INTEGER_DOORS)
def test_an_integer_that_does_not_fit(door):
    for dtype, numbers in TOO_LARGE.items():
        x = to_tensor([1, 2], dtype)
        for n in numbers if door not in ("clip", "maximum") or dtype != "complex64" else ():
            with pytest.raises(OverflowError, match=f"does not fit {dtype}"):
                INTEGER_DOORS[door](n, x)
        assert x.tolist() == [1, 2]


def test_a_large_integer_without_a_dtype():
    for n in 2**63, 2**64, 10**400:
        for call in to_tensor, lambda n: to_tensor([-1, n]), lambda n: tiops.full(1, n), lambda n: tiops.add(n, 1):
            with pytest.raises(OverflowError, match="does not fit int64"):
                call(n)
        for key in n, [n], [-1, n]:
            with pytest.raises(IndexError, match="out of range"):
                tiops.ones(2)[key]


@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
def test_a_large_integer_is_rounded_to_a_float(dtype):
    expected = np.float32([2.0**64]).astype(dtype)
    for found in to_tensor([2**64 + 1], dtype), tiops.full(1, 2**64, dtype), tiops.zeros(1, dtype) + 2**64:
        assert_same(found, expected)
    assert_same(to_tensor([2**200], dtype), np.float32([np.inf]).astype(dtype))
