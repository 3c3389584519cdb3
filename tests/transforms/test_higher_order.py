"""Derivatives beyond the first, against mpmath and closed forms."""

import math

import mpmath as mp
import numpy as np
import pytest
from helpers import case

import tiops
from tiops import special
from tiops.nn import functional
from tiops.testing import check_grad, ulp_error

inf = math.inf


def derivative(function, order, argnums=0):
    """Of an elementwise function."""
    for _ in range(order):
        function = tiops.grad(lambda *x, f=function: f(*x).sum(), argnums)
    return function


def exact(function, points, order):
    def at(x):
        x = mp.mpf(float(x))
        return float(mp.diff(function, x, order, h=(abs(x) or 1) * mp.mpf(2) ** -50, addprec=100))

    with mp.workprec(200):
        return [at(x) for x in points]


def sigmoid(x):
    return 1 / (1 + mp.exp(-x))


def gamma_mass(a):
    return lambda x: special.gammainc(a, x), lambda x: mp.gammainc(a, 0, x, regularized=True)


def beta_mass(a, b):
    return lambda x: special.betainc(a, b, x), lambda x: mp.betainc(a, b, 0, x, regularized=True)


def gelu_tanh(x):
    return x * sigmoid(mp.sqrt(8 / mp.pi) * (x + mp.mpf("0.044715") * x**3))


BESSEL = [-30, -2, 1e-3, 0.7, 7, 13.9, 14.1, 19, 23.9, 24.1, 29, 80]
# The op, the same in mpmath, and points on each side of every change of method and far into the tails.
CASES = {
    "digamma": (special.digamma, mp.digamma, [-1000.25, -7.75, -0.3, -1e-3, 1e-3, 0.5, 1.46, 7, 40, 1e6]),
    "erfcx": (special.erfcx, lambda x: mp.exp(x * x) * mp.erfc(x), [-8, -1, 0, 0.49, 0.5, 0.99, 1, 3, 30, 1e6]),
    "log_ndtr": (special.log_ndtr, lambda x: mp.log(mp.ncdf(x)), [-1e6, -40, -5, -1.4, -0.5, 0, 0.5, 3, 10]),
    "i0": (special.i0, lambda x: mp.besseli(0, x), [0, *BESSEL]),
    "i1": (special.i1, lambda x: mp.besseli(1, x), [0, *BESSEL]),
    "i0e": (special.i0e, lambda x: mp.besseli(0, x) * mp.exp(-abs(x)), [*BESSEL, 1e6]),
    "i1e": (special.i1e, lambda x: mp.besseli(1, x) * mp.exp(-abs(x)), [*BESSEL, 1e6]),
    "erfinv": (special.erfinv, mp.erfinv, [-0.999, 0, 1e-6, 0.5, 0.99999]),
    "ndtri": (special.ndtri, lambda x: mp.sqrt(2) * mp.erfinv(2 * x - 1), [1e-6, 0.1, 0.5, 0.999]),
    "gammainc:0.5": (*gamma_mass(0.5), [1e-5, 0.5, 3, 50]),
    "gammainc:2": (*gamma_mass(2.0), [1e-8, 0.5, 1.25, 50]),
    "gammainc:7.5": (*gamma_mass(7.5), [1e-3, 0.9, 1, 5, 50]),
    "betainc:2,5": (*beta_mass(2.0, 5.0), [1e-8, 0.1, 0.5, 0.9, 1 - 2**-20]),
    "betainc:0.5,1.5": (*beta_mass(0.5, 1.5), [1e-5, 0.3, 0.9, 1 - 2**-20]),
    "hypot": (lambda x: tiops.hypot(x, 2.0), lambda x: mp.hypot(x, 2), [-1e6, 0, 0.5, 3, 1e4]),
    "atan2": (lambda x: tiops.atan2(x, 2.0), lambda x: mp.atan2(x, 2), [-1e6, 0, 0.5, 3]),
    "asin": (tiops.asin, mp.asin, [-0.999, 0, 1e-6, 0.5]),
    "atanh": (tiops.atanh, mp.atanh, [-0.999, 0, 1e-6, 0.5]),
    "atan": (tiops.atan, mp.atan, [-1e6, 0, 1e-6, 3]),
    "asinh": (tiops.asinh, mp.asinh, [-1e6, 0, 0.5, 3]),
    "logaddexp": (lambda x: tiops.logaddexp(x, 1.0), lambda x: mp.log(mp.exp(x) + mp.e), [-50, 0, 1, 50]),
    "pow:2.5": (lambda x: x**2.5, lambda x: x**2.5, [1e-9, 0.5, 1, 1e9]),
    "pow:self": (lambda x: x**x, lambda x: x**x, [1e-3, 1, 2, 9]),
    "pow:base": (lambda x: 3.0**x, lambda x: 3**x, [-50, 0, 1, 50]),
    "erf": (tiops.erf, mp.erf, [-8, 0, 0.5, 5]),
    "tanh": (tiops.tanh, mp.tanh, [-30, 0, 0.5, 30]),
    "sigmoid": (tiops.sigmoid, sigmoid, [-60, 0, 0.5, 60]),
    "silu": (functional.silu, lambda x: x * sigmoid(x), [-60, 0, 0.5, 60]),
    "gelu": (functional.gelu, lambda x: x * mp.ncdf(x), [-11, 0, 0.5, 11]),
    "gelu:tanh": (lambda x: functional.gelu(x, "tanh"), gelu_tanh, [-8, 0, 0.5, 8]),
    "softplus": (lambda x: functional.softplus(x, 2.0), lambda x: mp.log1p(mp.exp(2 * x)) / 2, [-30, 0, 0.5, 30]),
}
QUICK = {"log_ndtr", "i0", "logaddexp"}
RTOL = {"float32": 1e-4, "float64": 1e-12}
# The rules are the same on every device, so each takes one precision.
PRECISION = "float64" if tiops.get_device() == "cpu" else "float32"


@pytest.mark.parametrize(
    ("name", "dtype"),
    [case(name, PRECISION, quick=name in QUICK) for name in CASES],
)
def test_orders_two_to_four(name, dtype):
    function, reference, points = CASES[name]
    points = np.array(points, dtype)
    for order in 2, 3, 4:
        found, expected = derivative(function, order)(points).numpy(), np.array(exact(reference, points, order))
        np.testing.assert_allclose(
            found, expected, rtol=RTOL[dtype], atol=1e-37 if dtype == "float32" else 1e-60, err_msg=f"order {order}"
        )


@pytest.mark.full
@pytest.mark.parametrize("name", ["digamma", "erfcx", "i0", "i0e"])
def test_order_seven(name):
    function, reference, _ = CASES[name]
    points = np.array([-2.25, 0.25, 6, 35])
    np.testing.assert_allclose(derivative(function, 7)(points).numpy(), exact(reference, points, 7), rtol=1e-11)


@pytest.mark.cpu_only
@pytest.mark.parametrize("power", [0, 1, 2, 3, 0.0, 1.0, 2.0, 3.0, np.float32([0, 1, 2, 3])], ids=str)
def test_a_whole_power_ends_in_zeros(power):
    powers = np.broadcast_to(power, 4).astype(int)
    for x in 0.0, 1e-30, -2.0:
        for order in 1, 2, 3, 4:
            expected = [math.perm(n, order) * x ** max(n - order, 0) for n in powers.tolist()]
            found = derivative(lambda x: x**power, order)(np.full(4, x, "float32"))
            np.testing.assert_allclose(found.numpy(), expected, rtol=1e-6, atol=1e-37)


@pytest.mark.cpu_only
def test_the_mixed_derivative_of_a_power():
    x, y = np.float32([0, 0, 2, 2]), np.float32([2, 3, 0, 1])
    for first in 0, 1:
        mixed = derivative(derivative(tiops.pow, 1, first), 1, 1 - first)
        np.testing.assert_allclose(mixed(x, y).numpy(), [0, 0, 0.5, 1 + math.log(2)], rtol=1e-6)
    assert derivative(tiops.pow, 2, 1)(x, y).numpy()[:2].tolist() == [0, 0]


FLAT = {
    **{name: CASES[name][0] for name in ("erf", "tanh", "sigmoid", "silu", "gelu", "gelu:tanh", "softplus")},
    **{name: CASES[name][0] for name in ("i0e", "i1e", "logaddexp", "atan2", "atan", "asinh")},
    "ndtr": special.ndtr,
    "elu": functional.elu,
    "log_sigmoid": functional.log_sigmoid,
    "abs": abs,
}


@pytest.mark.parametrize("name", [case(name, quick=name in ("gelu", "elu")) for name in FLAT])
def test_straight_tails_have_no_curvature(name):
    far = np.float32([-inf, -3e38, -1e30, 1e30, 3e38, inf])
    for order in 2, 3:
        assert derivative(FLAT[name], order)(far).numpy().tolist() == [0] * 6
    assert np.isfinite(tiops.jvp(FLAT[name], [far], [np.ones(6)])[1].numpy()).all()


def test_log_ndtr_is_a_parabola_far_down():
    far = np.float32([-inf, -3e38, -1e30, 1e30, inf])
    assert derivative(special.log_ndtr, 1)(far).numpy().tolist() == [*-far[:3], 0, 0]
    assert derivative(special.log_ndtr, 2)(far).numpy().tolist() == [-1, -1, -1, 0, 0]
    assert derivative(special.log_ndtr, 3)(far).numpy().tolist() == [0] * 5


@pytest.mark.cpu_only
@pytest.mark.parametrize(
    ("function", "x", "expected"),
    [
        (abs, 0, [0, 0, 0]),
        (lambda x: tiops.hypot(x, x), 0, [0, 0, 0]),
        (lambda x: tiops.atan2(x, x), 0, [0, 0, 0]),
        (lambda x: special.xlogy(0.0, x), 0, [0, 0, 0]),
        (lambda x: special.xlogy(x, x + 1), 0, [0, 2, -3]),
        (lambda x: tiops.logaddexp(x, -x), 0, [0, 1, 0]),
        (lambda x: special.gammainc(1.0, x), 0, [1, -1, 1]),
        (lambda x: special.gammainc(2.0, x), 0, [0, 1, -2]),
        (lambda x: special.gammaincc(3.0, x), 0, [0, 0, -1]),
        (lambda x: special.gammainc(3.0, x), inf, [0, 0, 0]),
        (lambda x: special.betainc(2.0, 2.0, x), 0, [0, 6, -12]),  # 3 x**2 - 2 x**3
        (lambda x: special.betainc(2.0, 2.0, x), 1, [0, -6, -12]),
        (lambda x: special.betainc(1.0, 1.0, x), 1, [1, 0, 0]),
    ],
)
def test_special_points(function, x, expected):
    found = [derivative(function, order)(np.float64([x])).item() for order in (1, 2, 3)]
    np.testing.assert_allclose(found, expected, rtol=1e-13)


@pytest.mark.cpu_only
@pytest.mark.full
def test_a_density_has_gradients_in_its_parameters():
    a, b, x = np.array([0.5, 1, 3]), np.array([2, 0.7, 1]), np.array([0.2, 0.5, 0.1])
    assert check_grad(derivative(special.gammainc, 1, 1), [a, x], order=2) < 1e-6
    assert check_grad(derivative(special.betainc, 1, 2), [a, b, x], order=2) < 1e-6
    assert check_grad(special.gammainc, [a, x], wrt=[0], order=3) < 1e-6


@pytest.mark.parametrize("dtype", [case("float32", quick=True), case("float64", quick=False)])
def test_the_slope_of_log_ndtr_is_within_ten_ulp(dtype):
    points = np.concatenate([np.linspace(-40, 39, 1500), -np.logspace(-9, 10, 100)]).astype(dtype)
    if dtype == "float32":  # a GPU flushes the product of g and a subnormal slope
        points = points[(points < 13) | (points > 15)]
    with mp.workprec(200):
        expected = [mp.npdf(x) / mp.ncdf(x) for x in points.tolist()]
    assert ulp_error(derivative(special.log_ndtr, 1)(points), expected).max() <= 10


WITH_A_NUMBER = {
    "pow": (tiops.pow, [0.0, 1.0, 2.0, 3.0, 2.5, -1.0]),
    "pow:base": (lambda x, base: base**x, [0.0, 2.5]),
    "softplus": (functional.softplus, [1.0, 2.0]),
    "softplus:threshold": (lambda x, threshold: functional.softplus(x, 1.0, threshold), [1.0, inf]),
    "elu": (functional.elu, [0.5]),
    "leaky_relu": (functional.leaky_relu, [0.5]),
    "clip": (lambda x, low: tiops.clip(x, low) ** 3, [0.5]),
    "nan_to_num": (lambda x, nan: tiops.nan_to_num(x, nan=nan) ** 3, [0.5]),
    "hypot": (tiops.hypot, [0.0, 2.0]),
    "atan2": (tiops.atan2, [0.0, 2.0]),
    "logaddexp": (tiops.logaddexp, [0.0]),
    "xlogy": (lambda y, x: special.xlogy(x, y), [0.0, 2.0]),
    "gammainc": (lambda x, a: special.gammainc(a, x), [1.0, 2.5]),
    "betainc": (lambda x, a: special.betainc(a, 2.0, x), [1.0, 2.5]),
}


@pytest.mark.parametrize("name", [case(name, quick=name == "pow") for name in WITH_A_NUMBER])
def test_a_traced_number_gives_the_same_derivatives(name):
    function, numbers = WITH_A_NUMBER[name]
    x, first = tiops.asarray([0.0, 0.25, 0.75, 3.0]), derivative(function, 1)
    inside, outside = tiops.jit(derivative(first, 1)), derivative(tiops.jit(first), 1)
    for number in numbers:
        expected = derivative(first, 1)(x, number).numpy()
        np.testing.assert_array_equal(inside(x, number).numpy(), expected)
        np.testing.assert_array_equal(outside(x, number).numpy(), expected)
