"""The Bessel functions beyond their rows: large orders, the ends of the range, special values and derivatives."""

from functools import cache

import mpmath as mp
import numpy as np
import pytest
import scipy.special

import tiops
from tiops import special, to_tensor
from tiops.testing import ulp_error
from tiops.testing._references.bessel import exact_bessel
from tiops.testing._table import ROWS

BOUND = ROWS["special.jv"].ulps
DTYPES = ["float32", "float64"]
INF, NAN = np.inf, np.nan


def values(name, dtype, *inputs):
    return getattr(special, name)(*(to_tensor(np.asarray(item, dtype)) for item in inputs)).numpy()


def derivative(function, order, x):
    if order == 0:
        return function(x)
    return tiops.grad(lambda x: derivative(function, order - 1, x).sum())(x)


@pytest.mark.full
def test_the_roundings_of_a_long_recurrence_do_not_add_up():
    x = 1.3052532875068268
    with mp.workdps(30):
        assert ulp_error(values("iv", "float64", [79], [x]), [mp.besseli(79, x)]).max() < 8


def olver(v, x):
    """Return J + iY by the expansion in Airy functions, which is off by about 0.004 / v**2."""
    v, x = mp.mpf(v), mp.mpf(x)
    z = x / v + (x == v) * mp.cbrt(v) ** -2 * 2.0**-70
    root = mp.sqrt(abs(1 - z * z))
    size = mp.cbrt(1.5 * (mp.atanh(root) - root if z < 1 else root - mp.atan(root))) ** 2
    sign = 1 if z < 1 else -1
    second = -5 / (48 * size**2) + (5 / (24 * root**3) - sign / (8 * root)) / mp.sqrt(size)
    t = sign * size * mp.cbrt(v) ** 2
    airy, slope = (mp.mpc(mp.airyai(t, n), -mp.airybi(t, n)) for n in (0, 1))
    return mp.root(4 * size / root**2, 4) * (airy / mp.cbrt(v) + slope * second / mp.cbrt(v) ** 5)


def debye(name, v, x):
    """Return I or K by Debye's series, which is off by about 0.1 / v**3."""
    w, sign = mp.hypot(v, x), 1 if name[0] == "i" else -1
    p = (v / w) ** 2
    series = 1 + sign * (3 - 5 * p) / (24 * w) + (81 - 462 * p + 385 * p * p) / (1152 * w * w)
    exponent = w - v * mp.asinh(v / x) - x * name.endswith("e")
    return mp.exp(sign * exponent) * series / mp.sqrt(2 * mp.pi * w) * (1 if sign > 0 else mp.pi)


HUGE_ORDERS = {"float32": [2.0**13 + 0.25, 100003.5, 9e6], "float64": [1e7 + 0.3, 3e11 + 0.5, 2e15 + 1]}


@pytest.mark.full
@pytest.mark.parametrize("dtype", DTYPES)
def test_huge_orders_at_the_turning_point_and_beyond(dtype):
    points = [
        (v, x)
        for v in HUGE_ORDERS[dtype]
        for x in [
            *(v + np.cbrt(v) * np.array([-12, -4, -1, 0, 0.5, 2, 9, 60])),
            1.41 * v,
            1.42 * v,
            30 * v,
            v * v,
            3e38,
        ]
    ]
    points += [(1e20, 1e20), (3e38, 3e38)] if dtype == "float32" else [(1e40, 1e40), (1e308, 1e308), (1e100, 1e300)]
    v, x = np.array(points, dtype).T
    exact = [mp.workprec(400 + int(np.log2(b)))(olver)(a, b) for a, b in zip(v.tolist(), x.tolist(), strict=True)]
    floor = np.where(x > v, [float(abs(h)) for h in exact], 0)
    with mp.workprec(100):
        for name, part in ("jv", mp.re), ("yv", mp.im):
            assert ulp_error(values(name, dtype, v, x), [*map(part, exact)], floor=floor).max() <= BOUND


@pytest.mark.full
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", ["iv", "kv", "ive", "kve"])
def test_huge_modified_orders_where_they_are_in_range(name, dtype):
    orders, largest = np.array(HUGE_ORDERS[dtype]), float(np.finfo(dtype).max)
    if name.endswith("e"):
        points = [(v, v * v * ratio) for v in [*orders, np.sqrt(largest) / 4] for ratio in (0.01, 0.7, 15)]
    else:
        points = [(v, v * 0.6627434193491816 + shift) for v in orders for shift in (-30, 0, 25)]
    v, x = np.array([*points, (largest, 1), (largest, largest), (1e30, 1e-30)], dtype).T
    with mp.workprec(1200):
        exact = [debye(name, mp.mpf(float(a)), mp.mpf(float(b))) for a, b in zip(v, x, strict=True)]
        exact = [mp.inf if value > largest else value * (value > 2.0**-1074) for value in exact]
        assert ulp_error(values(name, dtype, v, x), exact).max() <= BOUND


@pytest.mark.full
@pytest.mark.parametrize("name", ["jv", "yv", "iv", "kv"])
def test_large_orders_of_either_sign_against_scipy(name):
    rng = np.random.default_rng(0)
    size = 2.0 ** rng.uniform(5, 14, 2000)
    centre, spread = (size, 4 * np.cbrt(size)) if name[0] in "jy" else (0.6627 * size, 8)
    v, x = np.float32([size * rng.choice([-1, 1], 2000), np.abs(centre + spread * rng.normal(size=2000))]).astype(float)
    expected, floor = getattr(scipy.special, name)(v, x), 0
    if name[0] in "jy":
        floor = ROWS[f"special.{name}"].floor(v, x)
    elif name == "iv":
        floor = scipy.special.iv(np.abs(v), x)
    assert ulp_error(values(name, "float32", v, x), expected, floor=floor).max() <= BOUND


@pytest.mark.full
def test_a_phase_that_is_lost_gives_nan():
    assert np.isnan(values("jv", "float32", [1e15, -1e30], [2e15, 1e31])).all()
    assert values("jv", "float32", [1e15, 1e30], [5e14, 1.0]).tolist() == [0, 0]


@pytest.mark.full
@pytest.mark.parametrize("name", ["jv", "yv", "iv", "kv"])
def test_the_ends_of_the_range_of_float64(name):
    """SciPy gives up before these."""
    points = [(v, x) for v in (0, 0.3, -0.5, 0.9, -1.01, 1.0) for x in (5e-324, 3e-310, 1e-300)]
    points += [(v, x) for v in (99.5, -99.5, 100, -100.00000000001) for x in (0.04, 0.06, 0.07)]
    points += [(v, x) for v in (150.25, -150.5, -151) for x in (0.7, 0.9, 1.1)] + [(2.5, 712.0), (2.5, 740.0)]
    with mp.workprec(160):
        exact = [exact_bessel(name[0], mp, mp.mpf(v), mp.mpf(x)) for v, x in points]
        assert ulp_error(values(name, "float64", *np.transpose(points)), exact).max() <= BOUND


LIMITS = {
    "jv": [1, 0, 0, INF, -INF, 0],
    "yv": [-INF, -INF, INF, 0, 0, -INF],
    "iv": [1, 0, 0, INF, -INF, 0],
    "kv": [INF] * 6,
}


@pytest.mark.parametrize("name", [pytest.param(name, marks=[pytest.mark.full] * (name != "kv")) for name in LIMITS])
@pytest.mark.full_on_gpu
def test_limits_and_the_domain(name):
    assert values(name, "float32", [0, 1, -1, -0.5, -1.5, INF], [0, 0, 0, 0, 0, 2]).tolist() == LIMITS[name]
    v, x = np.float32([[3, -2, 0.5, NAN, 1, 1, 1, 2.5, -70.25], [-1.5, -1.5, -1.5, 1, NAN, INF, -INF, 3, 60]])
    np.testing.assert_allclose(values(name, "float32", v, x), getattr(scipy.special, name)(v, x), rtol=4e-6)


@pytest.mark.full
@pytest.mark.parametrize("name", ["jv", "kve", "yn"])
def test_a_number_as_the_order_gives_the_same_bits(name):
    function, x = getattr(special, name), to_tensor(np.float32([0, 0.5, 3, 50, 1e9]))
    for v in 2, -7.25, 40, 40.75, 300:
        expected = function(tiops.full(5, v, "float32"), x).numpy()
        np.testing.assert_array_equal(function(v, x).numpy(), expected)
        np.testing.assert_array_equal(tiops.jit(function)(float(v), x).numpy(), expected)


@pytest.mark.full
def test_integers():
    orders, x = np.arange(-2, 3), np.float32(1.5)
    result = special.jn(to_tensor(orders), to_tensor(x))
    assert result.dtype == tiops.float32
    np.testing.assert_allclose(result.numpy(), scipy.special.jv(orders, 1.5), rtol=1e-6)
    large = np.array([2**24 + 1], np.int32)  # float32 would round it, and so move the phase
    np.testing.assert_allclose(special.j0(to_tensor(large)).numpy(), scipy.special.j0(large), rtol=1e-6)
    np.testing.assert_allclose(special.jv(0.5, to_tensor(large)).numpy(), scipy.special.jv(0.5, large), rtol=1e-6)


@pytest.mark.cpu_only
def test_what_is_refused():
    with pytest.raises(TypeError, match="jv: unsupported dtype complex"):
        special.jv(1, to_tensor([1j]))
    with pytest.raises(TypeError, match="j0: unsupported dtype complex"):
        special.j0(to_tensor([1j]))
    with pytest.raises(tiops.GradientError, match="kv has no gradient with respect to `v`"):
        tiops.grad(lambda v: special.kv(v, tiops.ones(9)).sum())(tiops.ones(9))


@cache
def exact_derivative(kind, v, x, n):
    if n == 0:
        return exact_bessel(kind, mp, v, x) if kind[0] != "k" else mp.besselk(v, x) * mp.exp(x * (kind == "ke"))
    below, own, above = (exact_derivative(kind, v + step, x, n - 1) for step in (-1, 0, 1))
    if kind in "jy":
        return (below - above) / 2
    return ((below + above) / 2 - own * kind.endswith("e")) * (1 if kind[0] == "i" else -1)


@pytest.mark.full
@pytest.mark.parametrize("name", ["jv", "yv", "iv", "kv", "ive", "kve"])
def test_higher_derivatives(name):
    """Those of a scaled function keep their own digits where they are a small share of it."""
    kind, points = name[0] + name[2:], [(0.25, 0.001), (2.0**-20, 2.0**-23), (-2.5, 0.75), (45.25, 30), (-50.25, 27)]
    points += [(0.25, 1e4), (-3.5, 50), (120.5, 3e3)] if name.endswith("e") else [(7.5, 1.75)]
    v, x = map(to_tensor, np.float32(points).T)
    for n in 1, 2, 3, 4:
        with mp.workprec(160):
            exact = [float(exact_derivative(kind, *map(mp.mpf, np.float32(point).tolist()), n)) for point in points]
        found = derivative(lambda x: getattr(special, name)(v, x), n, x)
        assert ulp_error(found, exact).max() <= 4 * BOUND


@pytest.mark.full
def test_the_slope_at_an_order_to_which_one_cannot_be_added():
    v = to_tensor(np.float32([2.0**40]))
    slope = 2 ** (2 / 3) / 3 ** (1 / 3) / scipy.special.gamma(1 / 3) * 2 ** (-80 / 3)
    np.testing.assert_allclose(derivative(lambda x: special.jv(v, x), 1, v).numpy(), slope, rtol=2e-6)


@pytest.mark.full
def test_derivatives_at_zero():
    zeros, v = tiops.zeros(5, "float32"), to_tensor(np.float32([0, 1, 2, 0.5, 60]))
    assert derivative(lambda x: special.jv(v, x), 1, zeros).tolist() == [0, 0.5, 0, INF, 0]
    assert derivative(lambda x: special.jv(v, x), 2, zeros).tolist() == [-0.5, 0, 0.25, -INF, 0]
    assert derivative(lambda x: special.yv(v, x), 1, zeros).tolist() == [INF] * 5
    assert derivative(lambda x: special.ive(v, x), 1, zeros).tolist() == [0, 0.5, 0, INF, 0]
    assert [derivative(special.j1, n, zeros)[0].item() for n in (1, 2, 3)] == [0.5, 0, -0.375]
    for name, slope in {"y0": INF, "y1": INF, "k0": -INF, "k1": -INF, "k0e": -INF, "k1e": -INF}.items():
        assert derivative(getattr(special, name), 1, zeros)[0].item() == slope


@pytest.mark.full
@pytest.mark.parametrize("order", [0, 1])
def test_the_slopes_of_the_scaled_k_do_not_cancel(order):
    x = np.float32([1e-15, 0.01, 0.9, 1.1, 7, 1e3, 1e9, 1e20])
    with mp.workprec(160):
        exact = [float(exact_derivative("ke", order + mp.mpf(2) ** -70, mp.mpf(float(item)), 1)) for item in x]
    assert ulp_error(derivative(getattr(special, f"k{order}e"), 1, to_tensor(x)), exact).max() <= 16
