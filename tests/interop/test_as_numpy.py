"""`import tiops as np`: the names that it has, and what they give beside NumPy's, with float64 as the default dtype."""

import re
import zlib
from operator import attrgetter
from pathlib import Path

import numpy as np
import pytest
import test_numpy_sweep as sweep
from helpers import case
from numpy_calls import calls

import tiops
from tiops import _trees

LACKS = {
    "they make or read strings": "array_repr array_str fromstring",
    "they read or write files, for which tiops has `load` and `save`": "fromfile savez",
    "NumPy 2 removed these names of float64 and complex128": "float_ complex_",
}


@pytest.mark.cpu_only
def test_it_has_what_cupy_and_jax_both_have_but_for_these():
    def is_missing(name):
        module, _, last = name.rpartition(".")
        return last not in (getattr(tiops, module) if module else tiops).__all__

    names = Path(__file__).with_name("common_names.txt").read_text().partition("\n")[2].split()
    assert set(filter(is_missing, names)) == set(" ".join(LACKS.values()).split())


@pytest.fixture(autouse=True)
def _in_float64():
    tiops.set_default_dtype("float64")
    yield
    tiops.set_default_dtype("float32")


def listed(text):
    return [part.strip() for line in text.splitlines() for part in line.split(";") if part.strip()]


# What takes no array, or is no function, and so is not in the sweep.
PROGRAMS = listed(
    """
    np.add(x, 1, x), x; np.sum(x, 0, None, None, True); np.zeros((2, 3), int, 'F').strides
    np.r_[0:3, 7.5, v]; np.r_[1, k]; np.r_[-1:1:5j, [0] * 2]; np.r_['1', x, x]; np.r_['0,2', v, [1, 2, 3]]
    np.r_['1,2,0', v, k]; np.r_['0,3,1', v, v]; np.r_['0,3,-2', x, x]; np.r_[f, 0.1]; np.r_[True, b]
    np.r_[[v[0], 2], 3]
    np.c_[v, k]; np.c_[x, 0:2]; np.c_[1, 2.5]; np.c_[v]; x[np.s_[1:, ::2]]; x[np.index_exp[0]]; x[np.ix_([1, 0], b)]
    np.indices((2, 3)); np.indices((2, 0, 1), float); np.indices((2, 3), sparse=True); np.indices(())
    np.fromfunction(lambda i, j, c: i * c - j, (2, 3), c=2); np.fromfunction(lambda i, j: i, (2, 2), dtype=int)
    np.fromiter((n * n for n in range(5)), float, 3); np.frombuffer(b'12345678', '>u2', 2, 2).astype(int)
    np.frombuffer(bytes(16))
    np.tri(3); np.tri(2, 4, -1, int); np.tri(0); np.diag_indices(3, 3); np.mask_indices(3, np.triu, 1)
    [(np.tril_indices(n, k, m), np.triu_indices(n, k, m)) for n in (0, 4) for m in (None, 0, 6) for k in range(-6, 8)]
    [f(n) for f in (np.bartlett, np.blackman, np.hamming, np.hanning) for n in (-1, 0, 1, 2, 7, 10)]
    [np.kaiser(n, beta) for n in (0, 1, 2, 7) for beta in (0, 5, -8.5, 600.0)]
    np.logspace(0, 3, 4); np.logspace(0, 3, 4, base=2, dtype=int); np.geomspace(1, 1000, 4)
    np.geomspace(-8, -1, 3, False)
    np.geomspace(-1, 1, 5, dtype=complex); np.linspace(0, 1, 5, True, True); np.linspace(0, 9, 4, False, False, int)
    np.eye(N=2, M=3, dtype=float); np.eye(2, 3, 1, int, 'F').strides; np.full((2, 3), v, order='F').strides
    np.array([[1, 2], [3, 4]], order='F', subok=True).strides; np.asarray(x.T, None, 'C').strides; np.asanyarray([1.5])
    np.ascontiguousarray(x.T).strides; np.asfortranarray(x).strides; np.ascontiguousarray(2); np.ones_like(x, shape=4)
    np.piecewise(x, [x < 0, x > 2], [lambda x: -x, 7, np.sqrt]); np.piecewise(v, v > 0, [np.cumsum])
    np.piecewise(d, [d > 2], [1, 2])
    np.piecewise(k, [k > 0, k > 1], [lambda x, c: x * c, 9], 1.5); np.piecewise(d, d > 0, [np.exp])
    np.piecewise(v, [True, False, True], [1, 2])
    np.apply_along_axis(np.sum, 0, x); np.apply_along_axis(np.diag, 1, t)
    np.apply_along_axis(lambda r: (r[0], 1), -1, x)
    np.apply_over_axes(np.sum, t, [0, -1]); np.apply_over_axes(np.cumsum, t, 1)
    [np.isscalar(item) for item in (2, 'a', np.float32(1), x.sum(), x, [1])]
    [np.iterable(item) for item in (x, d, 2, [1])]
    [np.iscomplexobj(item) for item in (1j, [1j], z, x, 2)]; np.isrealobj(z); np.promote_types('f4', 'c8').itemsize
    np.shares_memory(x[:, ::2], x[:, 1::2]), np.may_share_memory(x[:, ::2], x[:, 1::2]), np.shares_memory(x, x.T)
    np.sum([1, 2], initial=0.5, dtype=float); np.max([1.5, 2], where=[True, False], initial=0)
    np.concatenate([[1], [2]], dtype=float)
    np.sum(a=x, axis=1); np.clip(x, a_min=0, a_max=1); np.clip(x, 0, 1, x), x; np.mean(x, out=None)
    np.round(a=x, decimals=0)
    np.modf(x, None, x), x; np.divmod(v, 2, out=(v, None)), v; np.arctan2(v, 1, out=v), v
    np.sqrt(k, dtype=None, where=True)
    np.matmul(s, s, out=s), s; np.logical_not(b, b), b; np.exp([0.0, 1], np.empty(2)); np.einsum('ij->j', x, out=v), v
    np.cov(x, fweights=[1, 2, 3]); np.cov(z, aweights=[0.5, 2, 0]); np.cov(v, k, ddof=2, fweights=k + 1, aweights=v * v)
    isinstance(np.add, np.ufunc), isinstance(np.sum, np.ufunc), np.euler_gamma, [*np.ndindex(2, 1)]
    """
)


@pytest.mark.parametrize("text", [case(text, quick=text in PROGRAMS[:3]) for text in PROGRAMS])
def test_a_program(text, device):
    def evaluated(xp):
        arrays = {name: xp.array(array) for name, array in sweep.ARRAYS.items()}
        return _trees.flatten(eval(text, {"np": xp, **arrays}))[0]

    for found, right in zip(evaluated(tiops), evaluated(np), strict=True):
        if isinstance(right, np.ndarray):
            assert found.device == device
            np.testing.assert_allclose(found.numpy(), right, rtol=1e-13, atol=1e-15, strict=True)
        else:
            assert np.asarray(found) == pytest.approx(right, rel=1e-13)


@pytest.mark.cpu_only
@pytest.mark.parametrize(
    ("text", "error", "message"),
    [
        ("np.exp(x, x.numpy())", TypeError, "exp: has no kernel for out as given, and any `out` must be a tensor"),
        ("np.sum(x, 0, out=v.numpy())", TypeError, "sum: has no kernel for axis, out"),
        ("np.add(x, x, x, x)", TypeError, "add: takes 2 arrays"),
        ("np.add(x, x, x, out=x)", TypeError, "add: takes 2 arrays"),
        ("np.add(x, 0.5, k)", TypeError, "cannot cast"),
        ("np.add(x, x, colour=1)", TypeError, "colour"),
        ("np.sum(x, colour=1)", TypeError, "colour"),
        ("np.sort(x, colour=1)", TypeError, "colour"),
        ("np.pad(x, 1, colour=1)", TypeError, "colour"),
        ("np.zeros(2, order='Z')", ValueError, "zeros: order"),
        ("np.asarray(x.T, order='C', copy=False)", ValueError, "needs a copy"),
        ("np.choose(k - 1, [v, v, v])", ValueError, "choose: an index numbers no choice"),
        ("np.put(v.numpy(), 0, 1)", TypeError, "put: changes a tensor"),
        ("np.ldexp(v, 0.5)", TypeError, "ldexp: the exponent must be an integer"),
        ("np.gcd(v, 2)", TypeError, "gcd: unsupported dtype"),
        ("np.geomspace(0, 1)", ValueError, "geomspace: neither end may be 0"),
        ("np.partition(v, 3)", ValueError, "partition: kth is 3"),
        ("np.block([[v], v])", ValueError, "nested equally deep"),
        ("np.r_['r', v]", ValueError, "r_: takes 'axis'"),
        ("np.vsplit(v, 3)", ValueError, "vsplit: axis"),
        ("np.cov(x, fweights=v)", ValueError, "whole numbers"),
        ("np.cov(x, aweights=v)", ValueError, "negative"),
        ("np.linalg.tensorinv(x, 1)", np.linalg.LinAlgError, "tensorinv"),
    ],
)
def test_a_refusal(text, error, message):
    with pytest.raises(error, match=message):
        eval(text, {"np": tiops, **{name: tiops.array(sweep.ARRAYS[name]) for name in "xvk"}})


@pytest.mark.cpu_only
def test_numpys_arguments_keep_the_default_dtype_and_work_under_transforms():
    def function(x):
        y = tiops.multiply(x, x, tiops.zeros_like(x), where=x > 0)
        return tiops.sum(y, 0, None, None, True, 1.0)

    tiops.set_default_dtype("float32")
    assert tiops.sum([1.0, 2.0], initial=1).dtype == tiops.eye(N=2).dtype == tiops.float32
    x = tiops.asarray([-1.0, 3.0])
    assert function(x).tolist() == tiops.jit(function)(x).tolist() == tiops.vmap(function)(x[None])[0].tolist() == [10]
    assert tiops.grad(lambda x: function(x)[0])(x).tolist() == [0, 6]
    with tiops.static.program_guard(main := tiops.static.Program()):
        y = function(tiops.static.data("x", [-1]))
    assert tiops.static.Executor().run(main, {"x": x}, y)[0].tolist() == [10]


# Where tiops's own function differs: patterns of a call's text, and of its fault.
DIFFERENCES = {
    "integers take the dtype of a float beside them, and otherwise the default": (
        r"\b[ikuhqmbjg]\b|-1|300",
        r"^dtype (float\d+, not float|complex\d+, not complex)",
    ),
    "a Python integer takes its partner's dtype": (r"dot|inner|outer|kron|diff|polyval", r"^dtype u?int|does not fit"),
    "a 0-d tensor has no axis": (r"\([dj]\b", "out of range for a tensor of rank 0"),
    "infinities, and no degrees of freedom": (
        r"(floor_divide|divmod).*\b[nw]\b|ddof|correction|(var|std|cov)\(",
        "^values",
    ),
    "bools are no numbers": (
        r"\b[mb]\b|True",
        r"unsupported dtype bool|^dtype bool|valid indices|must (hold|be) integers",
    ),
    "complex numbers have no order": (r"\b[zc]\b", "unsupported dtype complex"),
    "quantiles and reciprocals are floats, and variances real": (r"quantile|reciprocal|(var|std).*complex", "^dtype"),
    "NumPy leaves the integer of an infinity open": ("reciprocal", "^values"),
    "`ravel` gives a view where it can": ("ravel", "a view"),
    "`clip` keeps x's dtype": (r"clip", r"cannot hold|^dtype"),
    "no axis is named twice, and none is no transform": (r"fft.*(\(0, 0\)|\(\)|\([dj]\b)", ""),
    "`diff` joins its ends first": (r"diff.*\b0\b", "^shape"),
    "only a tensor is changed in place": ("", "changes a tensor in place"),
    "what NumPy computes on the host has no kernel": (
        r"dtype|bool|int|'u1'|'f4'|float|complex|ldexp\.|clip\([bmcz]\b",
        "has no kernel",
    ),
    "these take fewer shapes or options": (
        r"cross|matrix_rank|qr.*raw|sliding_window|subok|broadcast_to.*False|reflect_type|_norm|nan_to_num.*\bv\b",
        "^raises",
    ),
}
# NumPy's private marker, and what it takes against its documentation.
UNSPELLED = r"_NoValue|ddof=0, correction|'f'\)|'f',|full_like\([^=]*None|(cov|corrcoef)\([zc].*(float|'f4')"
NAMESAKES = [name for name in sweep.FUNCTIONS if name.startswith("np.")]


def fault_of(text):
    fault = None if re.search(UNSPELLED, text) else sweep.fault_of(text, tiops)
    is_known = any(re.search(call, text) and re.search(how, fault or "") for call, how in DIFFERENCES.values())
    return None if is_known else fault


@pytest.mark.full
@pytest.mark.cpu_only
@pytest.mark.parametrize("name", NAMESAKES)
def test_a_function_follows_numpy(name):
    """It makes a share of the calls that the sweep makes through NumPy's dispatch."""
    assert callable(attrgetter(name.removeprefix("np."))(tiops))
    texts = [text for text in calls(name, sweep.FUNCTIONS[name]) if not zlib.crc32(text.encode()) // 7 % 4]
    assert {text: fault for text in texts if (fault := fault_of(text))} == {}
