"""The inverses of the incomplete functions at extreme arguments, and the gradients of both in their parameters."""

import math
from itertools import pairwise

import mpmath as mp
import numpy as np
import pytest
from helpers import assert_same
from scipy import special as reference

import tiops
from tiops import special
from tiops._ops.special import quantiles
from tiops.testing import ulp_error
from tiops.testing._samples import random_bits

pytestmark = pytest.mark.full

INF, NAN = math.inf, math.nan
DTYPES = ["float32", "float64"]


def tensors(*arrays):
    return [tiops.asarray(np.ascontiguousarray(array)) for array in arrays]


def call(name, *arrays):
    return getattr(special, name)(*tensors(*arrays)).numpy()


SPECIAL_VALUES = {
    "gammaincinv": [(2, 0, 0), (2, 1, INF), (0, 0, 0), (0, 0.5, NAN), (INF, 1, INF), (INF, 0.5, NAN), (-1, 0, NAN)],
    "gammainccinv": [(2, 0, INF), (2, 1, 0), (2, 1.5, NAN), (2, -0.5, NAN), (NAN, 1, NAN), (1e-30, 0.5, 0)],
    "betaincinv": [(2, 3, 0, 0), (2, 3, 1, 1), (0, 3, 0, NAN), (INF, 3, 1, 1), (INF, 3, 0.5, NAN), (7, 7, 0.5, 0.5)],
    "stdtrit": [(3, 0, -INF), (3, 1, INF), (3, 0.5, 0), (INF, 0.5, 0), (0, 0.5, NAN), (3, 2, NAN), (1e-30, 0.4, -INF)],
}


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", SPECIAL_VALUES)
def test_special_values(name, dtype):
    *inputs, expected = np.array(SPECIAL_VALUES[name], dtype).T
    assert_same(call(name, *inputs), expected)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", SPECIAL_VALUES)
def test_every_valid_input_settles_and_is_bracketed(name, dtype):
    """The mass lies between SciPy's tails a few ULP to each side of the result, wherever those can be trusted."""
    rng, info, count = np.random.default_rng(0), np.finfo(dtype), 3000

    def draw(low, high):
        bits = np.abs(np.nan_to_num(random_bits(rng, np.dtype(dtype), count), nan=1.5))
        return np.where(rng.random(count) < 0.3, bits, 2.0 ** rng.uniform(low, high, count)).astype(dtype)

    parameters = [np.maximum(draw(-12, 26), info.smallest_subnormal) for _ in SPECIAL_VALUES[name][0][2:]]
    small = np.minimum(draw(-24, 1), 0.75)
    mass = np.where(rng.random(count) < 0.3, 1 - small, small)
    x = call(name, *parameters, mass)
    assert not np.isnan(x).any(), np.array([*parameters, mass]).T[np.isnan(x)][:8].tolist()

    parameters, mass, x = [p.astype(float) for p in parameters], mass.astype(float), x.astype(float)
    least = np.min(parameters, 0)
    with np.errstate(all="ignore"):
        margin = np.abs(x) * (64 * info.eps / np.minimum(least, 1)) + 4 * info.smallest_subnormal
        tail = getattr(reference, name.removesuffix("inv").removesuffix("it"))
        ends = [
            np.clip(x + side * margin, -INF if name == "stdtrit" else 0, 1 if "beta" in name else INF)
            for side in (-1, 1)
        ]
        below, above = np.sort([tail(*parameters, end) for end in ends], 0)
    trusted = (least > 1e-5) & (least < 2e5) & (np.max(parameters, 0) < 1e30) & (mass > 1e-250) & (np.abs(x) < 1e150)
    wrong = trusted & ~((below <= mass * (1 + 1e-10)) & (mass <= above * (1 + 1e-10)))
    assert trusted.sum() > count / 4
    assert not wrong.any(), np.array([*parameters, mass, x, below, above]).T[wrong][:8].tolist()


@pytest.mark.cpu_only
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", SPECIAL_VALUES)
def test_a_shortcut_is_right_or_gives_way(name, dtype, monkeypatch):
    """The table's samples are too few to meet each way in which it can fail."""
    rng, count = np.random.default_rng(0), 200_000
    parameters = [(2.0 ** rng.uniform(-3, 11, count)).astype(dtype) for _ in SPECIAL_VALUES[name][0][2:]]
    mass = reference.expit(rng.normal(size=count) * 2.0 ** rng.uniform(0, 4, count)).astype(dtype)
    found = call(name, *parameters, mass)
    monkeypatch.setattr(quantiles, "device_of", lambda inputs: "no shortcut")
    looped = call(name, *parameters, mass)
    floor = np.nan_to_num(np.abs(looped).astype(float) / np.minimum(np.min(parameters, 0), 1), posinf=0)
    errors = ulp_error(found, looped, floor=floor)
    assert (found != looped).mean() > 0.1
    assert errors.max() <= 32, [(errors[i], *(x[i] for x in (*parameters, mass))) for i in np.argsort(-errors)[:4]]


def integral(parameters, x, weight=lambda *scores: 1):
    """Integrate the density, times a function of the parameters' scores, over the tail on x's side of the mode.

    Return that, with a minus for the upper tail, and the density at x. One parameter means the gamma distribution.
    """
    a, b = parameters[0], parameters[-1]
    is_beta = len(parameters) == 2
    total = mp.digamma(a + b) if is_beta else 0
    constant = mp.loggamma(a) + (mp.loggamma(b) - mp.loggamma(a + b) if is_beta else 0)
    means = [mp.digamma(p) - total for p in parameters]

    def logs(u):
        return [-mp.log1p(mp.exp(-u)), -mp.log1p(mp.exp(u))] if is_beta else [u]

    def log_density(u):
        return mp.fdot(parameters, logs(u)) - (0 if is_beta else mp.exp(u)) - constant

    start = mp.log(x / (1 - x) if is_beta else x)
    slope, bend = (a - (a + b) * x, (a + b) * x * (1 - x)) if is_beta else (a - x, x)
    top, step, ends = log_density(start), -mp.sign(slope or 1) / (abs(slope) + mp.sqrt(bend) + 1), [start]
    while log_density(ends[-1]) > top - 45:
        ends.append(ends[-1] + step * (1.5 ** len(ends) if is_beta or step < 0 else 1))

    def integrand(u):
        return weight(*(value - mean for value, mean in zip(logs(u), means, strict=True))) * mp.exp(
            log_density(u) - top
        )

    rule = list(zip(*np.polynomial.legendre.leggauss(20), strict=True))
    panels = [((high + low) / 2, (high - low) / 2) for low, high in pairwise(ends)]
    found = mp.fsum(integrand(middle + half * node) * half * share for middle, half in panels for node, share in rule)
    return -found * mp.exp(top), mp.exp(top) / (x * (1 - x) if is_beta else x)


def each_point(*arrays):
    return ([*map(mp.mpf, point)] for point in np.array(arrays).T.tolist())


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", ["gammaincinv", "betaincinv"])
def test_large_parameters(name, dtype):
    sizes = [(1e5, 1e5), (1.1e5, 4097), (4e6, 5e6), (4.1e6, 4.1e6), (1e12, 1e15), (30, 1e36), (4000, 1e12)]
    a, b, mass = np.array([(*pair, mass) for pair in sizes for mass in (1e-37, 0.3, 0.99999)], dtype).T
    parameters = [a, b] if name == "betaincinv" else [a]
    with mp.workprec(300):
        for *shape, y, x in each_point(*parameters, mass, call(name, *parameters, mass)):
            tail, density = integral(shape, x)
            miss = (tail + (tail < 0) - y) / density
            assert abs(miss) < 32 * np.finfo(dtype).eps * x, (shape, y)


GAMMA_POINTS = [(1e-6, 1e-20), (1e-3, 0.5), (0.01, 1e-30), (0.05, 1e-12), (0.5, 30), (1, 1), (7, 2), (7, 7), (1e3, 800)]
GAMMA_POINTS += [(1e6, 1e6 + 3000), (1e20, 1e20)]
BETA_POINTS = [(1e-6, 2, 1e-10), (3, 1e-5, 0.999), (1e-3, 1e-3, 0.4), (0.5, 0.5, 1e-20), (2, 3, 0.4), (30, 2, 0.2)]
BETA_POINTS += [(2, 1e9, 3e-9), (1e6, 0.5, 1 - 2**-20), (1e6, 3e6, 0.2505), (0.1, 1e20, 1e-25)]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("name", "points"), [("gammainc", GAMMA_POINTS), ("betainc", BETA_POINTS)])
def test_gradients_in_the_parameters(name, points, dtype):
    *parameters, x = np.array(points, dtype).T
    slots = tuple(range(len(parameters)))
    found = tiops.grad(lambda *inputs: getattr(special, name)(*inputs).sum(), slots)(*tensors(*parameters, x))
    usual, large = (1e-5, 1e-4) if dtype == "float32" else (1e-12, 1e-10)
    with mp.workprec(300):
        for at, (*shape, point) in enumerate(each_point(*parameters, x)):
            for slot in slots:
                exact, _ = integral(shape, point, lambda *scores, slot=slot: scores[slot])
                assert abs(found[slot][at].item() / exact - 1) < (large if min(shape) > 1000 else usual), (shape, slot)


def test_the_ends_do_not_move_with_the_parameters():
    a, ends = tiops.asarray([0.5, 2.0]), tiops.asarray([0.0, 1.0])
    for function in (
        lambda a: special.gammainc(a, ends / (1 - ends)),
        lambda a: special.betainc(a, a, ends),
        lambda a: special.gammaincinv(a, ends),
        lambda a: special.betaincinv(a, a, ends),
    ):
        assert tiops.grad(lambda a, function=function: function(a).sum())(a).tolist() == [0, 0]


@pytest.mark.cpu_only
def test_gradients_in_the_degrees_of_freedom():
    df, t = np.array([(0.5, -1e20), (1, 0.3), (3, -40), (1e4, -2), (1e6, -1), (1e12, -3)]).T
    of_tail = tiops.grad(lambda df: special.stdtr(df, t).sum())(*tensors(df)).numpy()
    of_quantile = tiops.grad(lambda v: special.stdtrit(v, reference.stdtr(df, t)).sum())(*tensors(df)).numpy()
    with mp.workprec(300):
        for at, (n, z) in enumerate(each_point(df, t)):
            slope, density = integral([n / 2, mp.mpf(0.5)], x := n / (n + z * z), lambda first, _: first)
            exact = -mp.sign(z) * (slope / 4 + density * x * (1 - x) / (2 * n))
            assert abs(of_tail[at] / exact - 1) < (1e-8 if n < 1e9 else 1e-3)  # the reference cancels too
            assert abs(of_quantile[at] * density * x * (1 - x) / abs(z) / exact + 1) < (1e-8 if n < 1e9 else 1e-3)
    ends = tiops.grad(lambda v: special.fdtr(v, v, np.array([0, INF])).sum())(tiops.asarray([1.0, 1.0], tiops.float64))
    assert ends.tolist() == [0, 0]


def test_a_graph_has_the_eager_bits():
    """Some of these points take the shortcut, and some the loop."""
    a, y = tensors(np.float32([0.01, 0.5, 3, 1e4]), np.float32([0.9, 1e-20, 0.4, 0.4]))
    assert_same(tiops.jit(special.gammaincinv)(a, y).numpy(), special.gammaincinv(a, y).numpy())
    assert_same(tiops.vmap(special.gammaincinv)(a, y).numpy(), special.gammaincinv(a, y).numpy())
