"""Quotients of gamma functions and the zeta functions, beyond where SciPy is accurate, and their gradients."""

import math

import mpmath as mp
import numpy as np
import pytest
from helpers import assert_same, case
from scipy.special import multigammaln

import tiops
from tiops import special
from tiops.testing import ulp_error
from tiops.testing._samples import random_bits
from tiops.testing._table import ROWS
from tiops.testing._table.special.zeta import exact_hurwitz

INF, NAN = math.inf, math.nan
DTYPES = ["float32", "float64"]


def cases(names, quick=()):
    return [case(name, dtype, quick=name in quick and dtype == "float32") for name in names for dtype in DTYPES]


def call(name, *arrays):
    return getattr(special, name)(*(tiops.asarray(np.ascontiguousarray(array)) for array in arrays)).numpy()


def errors(found, exact, floor=0.0):
    """mpmath's numbers can be too large or small to convert, and have no signed zero."""
    exact = [x if -2000 < mp.mag(x) < 2000 else 0.0 if abs(x) < 1 else math.copysign(INF, mp.sign(x)) for x in exact]
    return np.where((found == 0) & [float(x) == 0 for x in exact], 0, ulp_error(found, exact, floor=floor))


SPECIAL_VALUES = {
    "beta": [
        *((0, 2, INF), (-1, 2.5, INF), (-1, -2, INF), (-1, 1, -1), (-2, 2, 0.5), (-2.5, 0.5, 0), (NAN, 0, NAN)),
        *((INF, 2, 0), (-0.5, INF, -INF), (-1.5, INF, INF), (-2, INF, INF), (-INF, 2, INF), (INF, INF, NAN)),
    ],
    "betaln": [(0, 2, INF), (-2.5, 0.5, -INF), (INF, 2, -INF), (-0.5, INF, INF), (INF, INF, NAN), (1, NAN, NAN)],
    "poch": [
        *((NAN, 0, 1), (INF, 0, 1), (0, 2.5, 0), (-3, 2, 6), (-3, 3, -6), (-3, 4, 0), (2, -2, INF), (1, NAN, NAN)),
        *((INF, 0.5, INF), (INF, -1, 0), (2, INF, INF), (-0.5, INF, -INF), (-1, INF, 0), (2, -INF, NAN), (1, 8, 40320)),
    ],
    "binom": [
        *((5, 2, 10), (5, 7, 0), (5, -1, 0), (-2, 1, NAN), (2.5, 0, 1), (2.5, 2.5, 1), (0, 0, 1), (NAN, 0, NAN)),
        *((INF, 2, INF), (INF, 0, 1), (INF, -1, 0), (2, INF, NAN), (-INF, 1, NAN), (3e38, 1e38, INF), (20, 10, 184756)),
    ],
    "zeta": [
        *((1, 2, INF), (0.5, 2, NAN), (2, 0, INF), (3, -2, INF), (2.5, -0.5, NAN), (2, INF, 0), (2, -INF, INF)),
        *((INF, 0.5, INF), (INF, 1, 1), (INF, 2, 0), (1e30, 1, 1), (NAN, 1, NAN), (2, NAN, NAN)),
    ],
    "polygamma": [
        *((0, 0, -INF), (0, -1, NAN), (1, 0, INF), (2, -1, -INF), (1, INF, 0), (2, INF, -0.0), (0, INF, INF)),
        *((-1, 1, NAN), (1.5, 1, NAN), (INF, 1, NAN), (NAN, 1, NAN), (1, NAN, NAN)),
    ],
}


@pytest.mark.parametrize(("name", "dtype"), cases(SPECIAL_VALUES))
def test_special_values(name, dtype):
    *inputs, expected = np.array(SPECIAL_VALUES[name], dtype).T
    assert_same(call(name, *inputs), expected)


@pytest.mark.parametrize(("name", "dtype"), cases(["beta", "betaln", "poch", "binom"], quick=["betaln"]))
def test_arguments_of_any_size_and_sign(name, dtype, device):
    rng, row, count = np.random.default_rng(0), ROWS[f"special.{name}"], 150
    anything = [np.nan_to_num(random_bits(rng, np.dtype(dtype), count), nan=1.5) for _ in range(4)]
    wide, small = (rng.choice([-1, 1], (3, count)) * 2.0 ** rng.uniform(-6, top, (3, count)) for top in (34, 5))
    pairs = [anything[:2], (anything[2], small[0]), (small[0], anything[3]), wide[:2], (wide[2], small[1])]
    pairs += [(small[1], wide[2]), (wide[0], small[2] - wide[0]), (wide[0], wide[0] + small[2])]
    x, y = np.concatenate(pairs, 1).astype(dtype)
    keep = ~((x < 0) & (x == np.rint(x)) & (name == "binom"))
    if device != "cpu" and dtype == "float32":  # beside a pole, a GPU flushes a subnormal step away from it
        keep &= ~((np.abs([x, y]).min(0) < 2.0**-126) & ((x < 0) | (y < 0) | (name == "binom")))
    x, y = x[keep], y[keep]

    def finely(u, v):
        with mp.extraprec(max(mp.mag(u), mp.mag(v), 0) if min(u, v) < 0 else 0):  # mpmath rounds two poles' places
            return row.exact(mp, mp.mpf(u), mp.mpf(v))

    with mp.workprec(100):
        exact = list(map(finely, x.tolist(), y.tolist()))
        found = call(name, x, y)
        if name != "betaln":  # a pole has no sign
            found = np.where([mp.isinf(value) for value in exact], np.abs(found), found)
            exact = [abs(value) if mp.isinf(value) else value for value in exact]
        worst = errors(found, exact, row.floor(x, y))
    assert worst.max() <= row.ulps, [(x[i], y[i], found[i], mp.nstr(exact[i])) for i in np.argsort(-worst)[:5]]


@pytest.mark.full
@pytest.mark.parametrize(("dtype", "bits"), [("float32", 18), ("float64", 47)])
def test_whole_binomials_are_exact(dtype, bits):
    table = [(n, k, math.comb(n, k)) for n in range(300) for k in range(n + 2) if math.comb(n, k) <= 2**bits]
    n, k, expected = np.array(table, dtype).T
    assert_same(call("binom", n, k), expected)


@pytest.mark.parametrize(("name", "dtype"), cases(["zeta", "polygamma"]))
def test_zeta_at_extreme_arguments(name, dtype):
    points = [(2, 1e30), (2, 3e38), (3, 3e38), (2, 1e-19), (2, -1e-19), (4, -1e6 - 0.25), (300, 1.25), (100, 0.45)]
    if name == "zeta":
        points += [(1 + 2**-23, 3e38), (1 + 2**-23, 1e-7), (1.01, 1e-37), (1e6, 1 + 2**-20), (3, -1e6 - 0.5)]
    else:
        points += [(200, 70), (1001, 368.5), (3, -1000.5)]
    s, q = np.array(points, dtype).T
    with mp.workprec(160):
        exact = [exact_hurwitz(mp, mp.mpf(u), mp.mpf(v)) for u, v in zip(s.tolist(), q.tolist(), strict=True)]
        if name == "polygamma":
            exact = [(-1) ** u * mp.gamma(u) * value for u, value in zip(s.tolist(), exact, strict=True)]
        assert errors(call(name, s - (name == "polygamma"), q), exact).max() <= 32


def rise(z, m):
    return mp.digamma(z + m) - mp.digamma(z)


GRADIENTS = {
    "betaln": (lambda a, b: -rise(a, b), [(1e6, 2), (3, 1e-6), (1e-3, 1e30), (1e20, 1e20), (-2.25, 1.5), (5, -0.5)]),
    "poch": (lambda z, m: mp.diff(lambda t: mp.rf(t, m), z), [(1e6, 0.5), (1e4, -3), (-3, 2), (-2.5, 7.25), (2, 0)]),
    "binom": (lambda n, k: mp.diff(lambda t: mp.binomial(t, k), n), [(1e6, 2), (0.5, 3), (7, 7), (-1.5, 2)]),
    "zeta": (lambda s: mp.zeta(s, derivative=1), [(-41.5,), (-2,), (-0.51,), (-0.49,), (0,), (1.001,), (70,)]),
}


@pytest.mark.parametrize(("name", "dtype"), cases(GRADIENTS))
def test_gradients_where_differences_cancel(name, dtype):
    derivative, points = GRADIENTS[name]
    first, *rest = (tiops.asarray(column.copy()) for column in np.array(points, dtype).T)
    found = tiops.grad(lambda x: getattr(special, name)(x, *rest).sum())(first).numpy()
    with mp.workprec(200):
        exact = [float(derivative(*map(mp.mpf, point))) for point in np.array(points, dtype).tolist()]
    np.testing.assert_allclose(found, exact, rtol=4e-6 if dtype == "float32" else 1e-13)


ZEROS = {  # and one other point each
    "beta": (mp.beta, [(-0.5, 0.5), (-2.25, -0.75), (1.5, -4.5), (2, 3)]),
    "poch": (mp.rf, [(0, 2), (0, 0.5), (-2, 3), (-3, 2.5), (-3, -1.25), (2, 3)]),
    "binom": (mp.binomial, [(2, 5), (0, 1), (5, -1), (2.5, -2), (-1.5, 0.5), (3, 40), (5, 2)]),
}


@pytest.mark.full
@pytest.mark.parametrize("name", ZEROS)
def test_derivatives_at_zeros(name):
    exact, points = ZEROS[name]
    inputs = [tiops.asarray(column.copy()) for column in np.array(points, float).T]
    for path in (0,), (1,), (0, 0), (0, 1), (1, 0), (1, 1):
        function = getattr(special, name)
        for at in path:
            function = tiops.grad(lambda x, y, inner=function: inner(x, y).sum(), at)
        with mp.workprec(100):
            expected = [float(mp.diff(exact, point, (path.count(0), path.count(1)))) for point in points]
        np.testing.assert_allclose(function(*inputs).numpy(), expected, rtol=1e-12, atol=1e-20)


@pytest.mark.full
def test_multigammaln_takes_any_dimension_and_refuses_what_scipy_does():
    a = np.arange(30, 36).reshape(2, 3)
    for d in 1, 2.0, np.int64(50):
        np.testing.assert_allclose(special.multigammaln(a, d).numpy(), multigammaln(a, int(d)), rtol=1e-6)
    assert special.multigammaln(tiops.zeros((0, 2)), 2).shape == (0, 2)
    with pytest.raises(ValueError, match=r"multigammaln: needs a > \(d - 1\) / 2"):
        special.multigammaln(tiops.asarray([3.0, 1.0]), 3).numpy()
    for d in 0, 1.5, "2", NAN:
        with pytest.raises(ValueError, match="multigammaln: d must be a positive integer"):
            special.multigammaln(3.0, d)
    with pytest.raises(TypeError, match="multigammaln: unsupported dtype complex64"):
        special.multigammaln(3j, 2)
