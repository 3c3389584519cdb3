"""Every NumPy function that tiops takes over, against the same call on arrays, over odd inputs and all its arguments.

Values, shapes, kinds of dtype, writes and views must be NumPy's. Where NumPy raises, tiops may answer.
"""

import re
import warnings
import zlib

import numpy as np
import pytest
import scipy.special
from helpers import assert_same
from numpy_calls import ARRAYS, calls, dispatched

import tiops
from tiops import _trees
from tiops._interop.numpy import functions

FUNCTIONS = dispatched()

# SciPy's lose digits at large arguments, and differ at poles, infinities and zeros. The table holds these to mpmath.
LOOSE = r"sp\.(beta(ln|incinv)?|binom|boxcox|[ijky][vn]e?|poch|sici|stdtrit)\b"
# Calls whose values are not compared, by a pattern of their text.
OPEN = {
    "the order is left open": r"partition|unique_values|argsort\((?!.*(stable=True|'stable'|'mergesort'))",
    "NumPy leaves the integer of a NaN or an infinity open": r"\b[nw]\b.*(\bint\b|'u1')|xlog.*\.at\([ku].*h\[",
    "the phase of a vector is left open": r"eigh?\(|svd\(",
    "NumPy rounds a uint64 to float64 on the way, and tiops does not": r"round\(q",
    "NumPy overflows on the way": r"round\([yf], .*20|concatenate\(\[u, 300|union1d.*(-1|300)",
    "NumPy's interpolation wraps in int8, and makes NaN of an infinity": r"(quantile|percentile)\([hnw]\b",
    "NumPy's releases disagree at an infinity": r"i0\([nw]",
    "NumPy's steps wrap in the phases' own dtype": r"unwrap\([uhq]\b",
    "the order of roots is left open": r"roots\(",
    "SciPy loses digits near a pole": r"psi\(t",
    "NumPy truncates what has been rounded": r"(log|geom)space.*(\bint\b|'u1')",
    "NumPy leaves the integer of 1 / 0 open": r"reciprocal\(([ikuqmb]\b|.*\bint\b|.*'u1')",
    "SciPy is no reference": LOOSE,
    "NumPy points at a NaN": r"nanargmax\(w",
    "NumPy takes a square root, which is NaN at -inf": r"power\(w, (0.5|c)",
    "the result depends on digits that the dtype lacks": r"power\((1j|c), [quh]|\(q, [fy]\b|\(y, q\b",
}
if np.power.reduce([2.0, 3.0, 2.0]) != 64:  # test_against_numpy.py holds these to Python's
    OPEN["NumPy's loops for AVX-512 do not fold"] = r"(power|arctan2)\.reduce"
# What NumPy does here follows from its implementation, and not from its documentation.
ACCIDENTS = "|".join(
    [
        r"(bincount|compress)\(g|(polyval|cov|corrcoef)\(e|einsum.*, e\)|(repeat|tile)\([eg], -1",  # empty inputs
        r"nan(quantile|percentile)\(([eg]\b|.*\[\[0.5\]\])|cond\(n|tensorsolve.*\(0, 0\)",
        r"linspace.*num=0, retstep",  # whose step is Python's NaN
        r"digitize\(.*, w\b|polydiv\(.*\bw\b",  # NaNs among the edges, or in a remainder
        r"poly(div|der|int)\(.*(\b[xtnimzoe]\b(?!=)|\bs\b(?!\[))|poly(der|int)\([dj]\b",  # no vectors
        r"take\([dj],.*\d|(matrix_rank|pinv)\(.*\bv\b|rfft[2n]\(o.*OUT|matrix_power.*1\)|(var|std)\([odj],.*\bv\b",
    ]
)
# With an array on the left, these may be operators, which promote integers as tiops does.
OWN_PROMOTION = r"np.(add|subtract|multiply|(floor_)?divide|remainder|divmod|power|matmul)\(|polyval\(g|mean="
if np.lib.NumpyVersion(np.__version__) < "2.4.0":  # it gave integers back uncopied, and parted NaNs along an axis
    ACCIDENTS += r"|round\([ikuhqjg]\b|unique\(w"
# Errors that the docs promise: of promotion, and for a number that the dtype lacks.
REFUSALS = r"no integer dtype holds both|does not fit u?int|complex|int64 to float32"


def run(text, make, out=None, xp=np):
    """Return a call's result or error, and its inputs afterwards."""
    arrays = {name: ARRAYS[name] for name in compile(text, "", "eval").co_names if name in ARRAYS}
    inputs = {name: make(name, array) for name, array in (arrays if out is None else arrays | {"OUT": out}).items()}
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return eval(text, {"np": xp, "sp": scipy.special._ufuncs, "OUT": None, **inputs}), inputs
    except Exception as error:
        return error, inputs


def dtype_fault(text, found, right, inputs):
    """The width of a float is tiops's to choose, unless NumPy's is that of all the inputs, or one is an integer."""
    own = found.kind == right.kind and right.kind in "fc" and not re.search("dtype=[^N]", text)
    own = own and not all(np.finfo(right).dtype == x.real.dtype for x in inputs.values())
    own = own and (re.search(OWN_PROMOTION, text) or not any(x.dtype.kind in "biu" for x in inputs.values()))
    complex_always = "eig" in text and found.kind == "c"  # as from NumPy 2.5 on
    wider = found.kind == right.kind or found.kind + right.kind == "iu"
    wider = wider and re.search(r"union1d|concatenate\(\[(u, 300|f, 0.1)|lstsq|fft.*\(y|retstep", text)
    return None if found == right or own or complex_always or wider else f"dtype {found}, not {right}"


def is_close(found, right, inputs):
    if right.dtype.kind not in "fc":
        return np.array_equal(found, right)
    eps = max(np.finfo(x.dtype).eps.item() for x in (found, right, *inputs.values()) if x.dtype.kind in "fc")
    with np.errstate(all="ignore"):
        if found.dtype.kind == right.dtype.kind:  # the narrower one overflows first
            narrow = min(found.dtype, right.dtype, key=lambda dtype: dtype.itemsize)
            found, right = found.astype(narrow), right.astype(narrow)
        found, right = found.astype(complex), right.astype(complex)
        scale = np.abs(right[np.isfinite(right)]).max(initial=1)
        close = np.isclose(found, right, 0, 30 * eps * scale, equal_nan=True)
        is_complex = np.nan_to_num(right.imag, nan=1) != 0
    return (close | (is_complex & ~np.isfinite(found) & ~np.isfinite(right))).all()


def shared(result, inputs):
    return {name for name, x in inputs.items() if np.may_share_memory(result, x)}


def fault_of(text, xp=np):
    """`xp` is the `np` of the call on tensors."""

    def copied(name, array):
        return array.copy()

    def converted(name, array):
        return array.copy() if name == stays else tiops.to_tensor(array)

    names = [name for name in compile(text, "", "eval").co_names if name in ARRAYS]
    turn = zlib.crc32(text.encode()) % (3 * len(names))
    stays = names[turn] if turn < len(names) > 1 else None  # in a third of the calls, one operand is NumPy's
    out = None
    if "OUT" in text:
        model, _ = run(text, copied)
        if not isinstance(model, np.ndarray | np.generic):
            return None
        out = np.ones(model.shape, model.dtype)
    (right, arrays), (found, tensors) = run(text, copied, out), run(text, converted, out, xp)
    if isinstance(right, Exception) or re.search(ACCIDENTS, text):
        return None
    if isinstance(found, Exception):
        refused = isinstance(found, TypeError | OverflowError) and re.search(REFUSALS, str(found))
        return None if refused else f"raises {found!r}"
    if isinstance(right, list | tuple):
        fields = getattr(right, "_fields", None)
        if not isinstance(found, list if isinstance(right, list) else tuple) or (fields and fields != found._fields):
            return f"type {type(found).__name__}, not {type(right).__name__}"
    if out is not None and right is not arrays["OUT"]:
        return None  # some of NumPy's FFTs pass over it
    if out is not None and found is not tensors["OUT"]:
        return "out is not returned"
    mine, theirs = _trees.flatten([found, tensors])[0], _trees.flatten([right, arrays])[0]
    if len(mine) != len(theirs):
        return f"type {type(found).__name__}, not {type(right).__name__}"
    for item, expected in zip(mine, theirs, strict=True):
        a, b = np.asarray(item), np.asarray(expected)
        if a.shape != b.shape:
            return f"shape {a.shape}, not {b.shape}"
        if fault := dtype_fault(text, a.dtype, b.dtype, arrays):
            return fault
        if not any(re.search(pattern, text) for pattern in OPEN.values()) and not is_close(a, b, arrays):
            return f"values {a.tolist()}, not {b.tolist()}"
        if isinstance(FUNCTIONS.get(text.partition("(")[0]), np.ufunc) and b.dtype.kind == "f":
            signs = np.signbit(a)[(a == 0) & (b == 0)], np.signbit(b)[(a == 0) & (b == 0)]
            if not np.array_equal(*signs) and not re.search(f"max|min|mat|dot|erfinv|sp.round|{LOOSE}", text):
                return f"signs {a.tolist()}, not {b.tolist()}"
        is_new = isinstance(item, tiops.Tensor) and b.ndim and not any(item is x for x in tensors.values())
        if is_new and shared(item, tensors) - {stays} != shared(expected, arrays) - {stays}:
            return "a view, not a copy" if shared(item, tensors) else "a copy, not a view"
    return None


@pytest.mark.full
@pytest.mark.cpu_only
@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_follows_numpy(name):
    faults = {text: fault for text in calls(name, FUNCTIONS[name]) if (fault := fault_of(text))}
    assert faults == {}


ONE_NAN = np.float32([1, np.nan, 3, 1])


@pytest.mark.parametrize(
    "text",
    [
        "np.diff(x, n=0, prepend=7)",
        "np.heaviside(np.isnan(x).astype('int16'), 0).astype('float32')",
        "np.square(x > 1)",
        "np.floor_divide(x[::2] * -np.inf, 2), np.floor_divide(-x, np.inf)",
        "np.var(x[::2], ddof=2)",
        "np.dot(2, (x > 1).astype('int8') * 100)",
        "np.dot(x[None, ::2], x[::2], y := x[:1] * 0), y",
    ],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.full_on_gpu
def test_conventions_hold_in_kernels_and_under_jit(text):
    def function(x):
        return eval(text, {"np": np, "x": x})

    expected = _trees.flatten(function(ONE_NAN.copy()))[0]
    for call in function, tiops.jit(function):
        for found, right in zip(_trees.flatten(call(tiops.to_tensor(ONE_NAN)))[0], expected, strict=True):
            assert isinstance(found, tiops.Tensor)
            assert_same(found, right)


def test_a_descending_sort_has_nans_last():
    """Only the newest NumPy has the keyword, so this calls what it would reach."""
    x = tiops.to_tensor(ONE_NAN)
    assert_same(functions.target_of(np.sort).callee(x, descending=True), np.float32([3, 1, 1, np.nan]))
    assert_same(functions.target_of(np.argsort).callee(x, descending=True), np.array([2, 0, 3, 1]))


@pytest.mark.cpu_only
@pytest.mark.parametrize(
    "text",
    [
        "np.average(v, weights=k - 1)",
        "np.einsum('i,i', v, k, dtype=int)",
        "np.cov(x, dtype=int)",
        "np.putmask(k, b, v)",
        "np.place(u, b, k)",
        "np.vecdot(v, d)",
    ],
)
def test_what_has_no_answer_raises_numpys_error(text):
    right, _ = run(text, lambda name, array: array)
    found, _ = run(text, lambda name, array: tiops.to_tensor(array))
    assert isinstance(right, Exception)
    assert isinstance(found, type(right))
