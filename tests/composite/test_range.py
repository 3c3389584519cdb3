"""Composite functions and their gradients keep range and digits: huge, tiny, equal and offset inputs against mpmath."""

from collections.abc import Callable
from typing import NamedTuple

import ml_dtypes
import mpmath as mp
import numpy as np
import pytest
from helpers import case, is_our_turn, launches_of

import tiops
from tiops import grad, linalg, to_tensor
from tiops.nn import functional

FIRST = np.array([0.83, -0.97, 0.31, 0.64, -0.12, 0.95])
SECOND = np.array([0.45, 0.99, 0.71, 0.26, 0.88, 0.57])
MASK = np.array([True, True, False, True, True, True])


def inputs(dtype):
    """Return pairs of vectors by name. The second of each is positive."""
    info = ml_dtypes.finfo(dtype)
    most, least, whole = float(info.max), float(info.smallest_normal), 2.0**info.nmant
    ordinary, ones, steps = (FIRST, SECOND), np.ones(6), np.array([0, 1, 3, 1, 0, 2])
    sizes = {"ordinary": 1, "huge": most, "large": most**0.5 * 8, "small": least**0.5 / 64, "tiny": least * 256}
    pairs = {
        **{name: (FIRST * size, SECOND * size) for name, size in sizes.items()},
        "huge and ordinary": (SECOND * most, ordinary[1]),
        "huge and tiny": (FIRST * most, SECOND * least * 256),
        "tiny and huge": (FIRST * least * 256, SECOND * most),
        "equal": (ones * 0.1, ones * 0.7),
        "equal and huge": (ones * most * 0.9, ones * most * 0.7),
        "offset": (whole + steps, whole + steps[::-1]),
        "offset and huge": ((whole + steps) / whole * (most * 0.75), SECOND),
        "saturated": (np.array([24, 0.25, 1, -1, 2, 0.5]), SECOND),
        "wide": (FIRST * most ** np.array([0.9, -0.9, 0, 0.4, -0.4, 0.1]), SECOND),
    }
    if np.dtype(dtype).kind == "c":
        pairs = {name: (x + 0.5j * x[::-1], y) for name, (x, y) in pairs.items()}
    return {name: (x.astype(dtype), y.astype(dtype)) for name, (x, y) in pairs.items()}


class Row(NamedTuple):
    call: Callable
    exact: Callable  # of arrays of mpmath's numbers. It gives None where nothing is promised.
    ulps: float = 4
    floor: Callable | None = None  # the size of which an error is a share, if that is more than the result's
    gradient_ulps: float = 8  # of the largest element of a gradient
    gradient_floors: Callable | None = None  # gives a floor for each input
    takes_complex: bool = False
    inputs: int = 1


def mean(x):
    return sum(x) / len(x)


def covariance(x, y, correction=0):
    x, y = x - mean(x), y - mean(y)
    return sum(a * mp.conj(b) for a, b in zip(x, y, strict=True)) / (len(x) - correction)


def variance(x, correction=0):
    return mp.re(covariance(x, x, correction))


def deviation(x, correction=0):
    return mp.sqrt(variance(x, correction))


def norm(x, p=2):
    return sum(abs(x) ** mp.mpf(p)) ** (1 / mp.mpf(p))


def exps(x):
    """Return the largest element, and the exponentials of the others' distances to it."""
    return max(x), np.array([mp.exp(max(item - max(x), -20_000)) for item in x])


def logsumexp(x, weights=1):
    peak, terms = exps(x)
    return peak + mp.log(sum(terms * weights))


def log_softmax(x):
    return x - logsumexp(x)


def logaddexp2(x, y):
    return np.array([logsumexp(np.array(pair) * mp.ln2) / mp.ln2 for pair in zip(x, y, strict=True)])


def quantile(x, q):
    (low, share), x = divmod(q * (len(x) - 1), 1), sorted(x)
    return x[int(low)] * (1 - mp.mpf(share)) + x[int(low) + 1] * share if len(set(x)) == len(x) else None


def trapezoid(y, x):
    return sum((y[1:] + y[:-1]) * (x[1:] - x[:-1])) / 2


def differences(f, h):
    return np.array([f[1] - f[0], *(f[2:] - f[:-2]) / 2, f[-1] - f[-2]]) / h


def with_nan(x):
    return tiops.where(MASK, x, np.nan)


def one(*_):
    return 1


ROWS = {
    "mean": Row(tiops.mean, mean, 2, takes_complex=True),
    "nanmean": Row(lambda x: tiops.nanmean(with_nan(x)), lambda x: mean(x[MASK]), 2, takes_complex=True),
    "mean:where": Row(lambda x: np.mean(x, where=MASK), lambda x: mean(x[MASK]), takes_complex=True),
    "average": Row(
        lambda x, w: np.average(x, weights=w),
        lambda x, w: sum(x * w) / sum(w),
        8,
        gradient_floors=lambda x, w: (0, 1e-6 * abs(x[0] / sum(w))),
        takes_complex=True,
        inputs=2,
    ),
    "var": Row(tiops.var, variance, takes_complex=True),
    "std": Row(lambda x: tiops.std(x, ddof=1), lambda x: deviation(x, 1), takes_complex=True),
    "nanvar": Row(lambda x: tiops.nanvar(with_nan(x)), lambda x: variance(x[MASK])),
    "nanstd": Row(lambda x: tiops.nanstd(with_nan(x)), lambda x: deviation(x[MASK]), takes_complex=True),
    "std:where": Row(lambda x: np.std(x, where=MASK), lambda x: deviation(x[MASK])),
    "std:mean": Row(lambda x, y: np.std(x, mean=y[:1]), lambda x, y: norm(x - y[0]) / mp.sqrt(6), inputs=2),
    "cov": Row(
        lambda x, y: np.cov(x, y)[0, 1],
        lambda x, y: covariance(x, y, 1),
        floor=lambda x, y: deviation(x) * deviation(y),
        takes_complex=True,
        inputs=2,
    ),
    "corrcoef": Row(
        lambda x, y: np.corrcoef(x, y)[0, 1],
        lambda x, y: covariance(x, y) / deviation(x) / deviation(y) if variance(x) else None,
        floor=one,
        gradient_floors=lambda x, y: (1 / deviation(x) / 6, 1 / deviation(y) / 6),
        takes_complex=True,
        inputs=2,
    ),
    "norm": Row(linalg.norm, norm, 2, takes_complex=True),
    **{
        f"norm:{p}": Row(lambda x, p=p: linalg.norm(x, p), lambda x, p=p: norm(x, p), 8, gradient_ulps=16)
        for p in (1, 3, 0.5, -1, -2.5, -0.5)
    },
    "layer_norm": Row(
        lambda x: functional.layer_norm(x, 6),
        lambda x: (x - mean(x)) / mp.sqrt(variance(x) + 1e-5),
        floor=lambda x: deviation(x) / mp.sqrt(variance(x) + 1e-5),
    ),
    "layer_norm:eps=0": Row(
        lambda x: functional.layer_norm(x, 6, eps=0.0),
        lambda x: (x - mean(x)) / deviation(x) if variance(x) else None,
        floor=one,
    ),
    "softmax": Row(tiops.softmax, lambda x: exps(x)[1] / sum(exps(x)[1]), 12),
    "log_softmax": Row(tiops.log_softmax, log_softmax),
    "logsumexp": Row(tiops.logsumexp, logsumexp),
    "logsumexp:weighted": Row(
        lambda a, b: tiops.logsumexp(a, b=b),
        logsumexp,
        floor=lambda a, b: abs(mp.log(max(b))) + 1,
        gradient_ulps=512,  # exponents as large as the weights' logarithms are rounded
        inputs=2,
    ),
    "cross_entropy": Row(
        lambda x: functional.cross_entropy(tiops.stack([x, x, x]), [0, 0, 0]), lambda x: -log_softmax(x)[0]
    ),
    "logaddexp2": Row(np.logaddexp2, logaddexp2, inputs=2),
    "sinc": Row(np.sinc, lambda x: np.array([*map(mp.sincpi, x)])),
    "prod": Row(tiops.prod, np.prod, 8, takes_complex=True),
    "cumprod": Row(tiops.cumprod, np.cumprod, 8, takes_complex=True),
    "median": Row(tiops.median, lambda x: quantile(x, 0.5)),
    **{
        f"quantile:{q}": Row(lambda x, q=q: tiops.quantile(x, q), lambda x, q=q: quantile(x, q))
        for q in (0.25, 0.4 - 2**-30)
    },
    "trapezoid": Row(lambda y: np.trapezoid(y, dx=0.125), lambda y: trapezoid(y, np.arange(6) / 8), 8),
    "trapezoid:x": Row(
        lambda x: np.trapezoid((np.array([1, 3, 1, 2, 1, 4]) / 32).astype(x.dtype), x),
        lambda x: trapezoid(np.array([1, 3, 1, 2, 1, 4]) / 32, x),
        floor=lambda x: max(abs(np.diff(x))) / 8,
    ),
    "polyval": Row(lambda x: np.polyval(np.array([0.125, 0, 0], x.dtype), x), lambda x: x * x / 8),
    "gradient": Row(
        lambda f, h: tiops.gradient(f, h[0]), lambda f, h: differences(f, h[0]), gradient_ulps=16, inputs=2
    ),
}


def as_exact(array):
    array = np.asarray(array).astype(complex if array.dtype.kind == "c" else float).ravel()
    return np.array([mp.mpmathify(item.item()) for item in array], object)


def faults(found, exact, ulps, floor=0):
    """Describe the elements that are further from the exact ones than a bound. Those out of range must be infinite."""
    info = ml_dtypes.finfo(found.dtype)
    flushes = tiops.get_device() != "cpu" and info.maxexp == 128
    least = float(info.smallest_normal) * (4 if flushes else float(info.eps) * ulps)
    ulps = ulps if info.bits > 16 else 1  # such a result is rounded once
    for got, right in zip(as_exact(found.numpy()), np.ravel(exact), strict=True):
        bound = max(abs(right), floor) * ulps * float(info.eps) + least
        overflowed = abs(right) + bound > float(info.max) and mp.isinf(got) and mp.re(got * mp.conj(right)) != -mp.inf
        if not (overflowed or abs(got - right) <= bound):
            yield f"{mp.nstr(got, 9)} for {mp.nstr(right, 9)}"


def exact_gradient(function, arguments, which):
    def slope(at, direction):
        step = (abs(arguments[which][at]) or 1) * mp.mpf(2) ** (-mp.mp.prec // 4)
        ends = []
        for sign in 1, -1:
            moved = [argument.copy() for argument in arguments]
            moved[which][at] += sign * step * direction
            ends.append(function(*moved))
        return mp.chop((ends[0] - ends[1]) / (2 * step), mp.mpf(2) ** (-mp.mp.prec // 3))

    is_complex = isinstance(arguments[which][0], mp.mpc)
    return [slope(at, 1) + (1j * slope(at, 1j) if is_complex else 0) for at in range(len(arguments[which]))]


def sweep(row, arrays):
    arguments = [as_exact(array) for array in arrays]
    if (exact := row.exact(*arguments)) is None:
        return
    tensors = [*map(to_tensor, arrays)]
    result = row.call(*tensors)
    assert result.real.dtype == tensors[0].real.dtype
    yield from faults(result, exact, row.ulps, row.floor(*arguments) if row.floor else 0)

    weights = np.resize([1, 0.25, -0.5, 0.125], result.shape)
    pullback = tiops.vjp(lambda *tensors: row.call(*tensors).real, *tensors)[1]
    for which, found in enumerate(pullback(to_tensor(weights, result.real.dtype))):
        right = exact_gradient(lambda *x: mp.re(np.sum(row.exact(*x) * weights)), arguments, which)
        floor = row.gradient_floors(*arguments)[which] if row.gradient_floors else 0
        if max(map(abs, right)) < float(ml_dtypes.finfo(found.dtype).max):
            for fault in faults(found, right, row.gradient_ulps, max(floor, *map(abs, right))):
                yield f"gradient {which}: {fault}"


@pytest.mark.full_on_gpu
@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        case(name, dtype, quick=dtype == "float32" and ":" not in name and is_our_turn(number))
        for number, (name, row) in enumerate(ROWS.items())
        for dtype in ("float32", "float64", "float16", "bfloat16", *("complex64", "complex128") * row.takes_complex)
    ],
)
def test_against_mpmath(name, dtype):
    row, dtype = ROWS[name], getattr(tiops, dtype)
    with mp.workprec(5 * max(ml_dtypes.finfo(dtype).maxexp, 128)):  # for difference quotients across the whole range
        found = {kind: [*sweep(row, pair[: row.inputs])][:2] for kind, pair in inputs(dtype).items()}
    assert not any(found.values()), "\n".join(f"{kind}: {faults}" for kind, faults in found.items() if faults)


@pytest.mark.full_on_gpu
def test_known_values():
    assert np.cov(to_tensor(np.float16([0, 200] * 4))).item() == np.float16(80_000 / 7)
    assert tiops.std(np.float32([3e20, -3e20])).item() == np.float32(3e20)
    assert tiops.logsumexp(np.array([0.0, -30]), b=[1, 1]).item() == pytest.approx(9.357622968839737e-14, 1e-15, 0)
    assert grad(np.sinc)(to_tensor(np.float32(1e-4))).item() == pytest.approx(-3.289868e-4, 1e-6)
    assert np.sinc(to_tensor(np.float32([1, -2, 3e38]))).tolist() == [0, 0, 0]
    assert np.logaddexp2(to_tensor(np.float32([1000, -1, -np.inf])), 1000).tolist() == [1001, 1000, 1000]
    factors = np.float32([2.0**100, 2.0**100, 0, 2.0**-90])
    assert grad(tiops.prod)(to_tensor(factors)).tolist() == [0, 0, 2.0**110, 0]
    assert grad(lambda x: tiops.cumprod(x)[-1])(to_tensor(factors)).tolist() == [0, 0, 2.0**110, 0]


@pytest.mark.parametrize(
    ("dtype", "length"), [case("float32", 5000, quick=True), case("float64", 300_001, quick=False)]
)
def test_long_rows(dtype, length):
    """They take several passes. The rows are huge, huge from the middle on, tiny, and equal but for one last place."""
    info, rows = np.finfo(dtype), np.random.default_rng(0).uniform(0.5, 1, (4, length)).astype(dtype)
    rows[0] *= info.max
    rows[1, length // 2 :] *= info.max
    rows[2] *= info.smallest_normal * 2**30
    rows[3] = 0.1
    rows[3, 7] = np.nextafter(rows[3, 7], 1)
    scales = 2.0 ** (np.frexp(rows.max(1))[1] - 1)
    distances = (rows - rows[:, -1:]).astype(float) / scales[:, None]
    for function in tiops.mean, tiops.nanmean:
        np.testing.assert_allclose(function(rows, 1), (rows / scales[:, None]).mean(1) * scales, rtol=4 * info.eps)
    for function in tiops.std, tiops.nanstd:
        np.testing.assert_allclose(function(rows, 1), distances.std(1) * scales, rtol=4 * info.eps)


@pytest.mark.parametrize("name", [case(name, quick=False) for name in ROWS])
def test_second_derivatives(name):
    row, direction = ROWS[name], SECOND[::-1].copy()
    arrays = FIRST * [1, 1, 1, 1, 0.01, 1], SECOND
    weights = np.resize([1, 0.25, -0.5, 0.125], np.shape(row.exact(*map(as_exact, arrays[: row.inputs]))))

    def loss(x, function, *others):
        return np.sum((function(x, *others[: row.inputs - 1]) + 1) ** 2 * weights)

    found = grad(lambda x: (grad(loss)(x, row.call, to_tensor(SECOND)) * direction).sum())(to_tensor(arrays[0]))
    with mp.workprec(400):
        x, y = map(as_exact, arrays)
        step = as_exact(direction) * mp.mpf(2) ** -50
        high, low = (exact_gradient(lambda x: loss(x, row.exact, y), [at], 0) for at in (x + step, x - step))
        expected = ((np.array(high) - low) * 2**49).astype(float)
    np.testing.assert_allclose(found.numpy(), expected, rtol=1e-11, atol=1e-12)


@pytest.mark.full
@pytest.mark.gpu_only
def test_launches_in_float64():
    x = tiops.ones((512, 768), "float64")
    assert launches_of(tiops.var, x, 1) == launches_of(tiops.std, x, 1) == 1
    assert launches_of(functional.layer_norm, x, 768) <= 2
