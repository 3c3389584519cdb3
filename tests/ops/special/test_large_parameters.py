"""The incomplete gamma and beta functions beyond their continued fractions, against mpmath's integrals."""

import mpmath as mp
import numpy as np
import pytest
from helpers import case
from scipy import stats

import tiops
from tiops import grad, special, to_tensor
from tiops.testing import ulp_error
from tiops.testing._table.special.incomplete import exact_beta

pytestmark = pytest.mark.full_on_gpu

BOUNDS = {"float32": 1e-4, "float64": 1e-10}
SCORES = {"float32": [-12, -3, -0.01, 0, 0.5, 4], "float64": [-35, -3, 0, 0.5, 7]}
DTYPES = [case("float32", quick=True), case("float64", quick=False)]


def check(function, parameters, points, log_density, deviation, end=-1):
    """Hold a tail, toward one end, to the integral of its density, and its gradient to that density."""
    bound, tensors = BOUNDS[points.dtype.name], [to_tensor(np.array(p, points.dtype)) for p in parameters]
    tails = function(*tensors, to_tensor(points)).tolist()
    slopes = grad(lambda x: function(*tensors, x).sum())(to_tensor(points)).tolist()
    for x, tail, slope in zip(map(mp.mpf, points.tolist()), tails, slopes, strict=True):
        top = log_density(x)
        steps = [x + end * deviation * k for k in (0, 0.25, 1, 4, 9, 22)]
        mass = abs(mp.quad(lambda t, top=top: mp.exp(log_density(t) - top), steps, method="gauss-legendre"))
        assert abs(tail / (mass * mp.exp(top)) - 1) < bound
        assert abs(-end * slope / mp.exp(top) - 1) < bound


@pytest.mark.full
@pytest.mark.parametrize("dtype", DTYPES)
def test_gamma(dtype):
    for size in (100_001, 2**24, 2**33) if dtype == "float32" else (4_000_001, 1e9, 1e15):
        with mp.workdps(40):
            a, scores = mp.mpf(size), np.array(SCORES[dtype])
            for function, end in (special.gammainc, -1), (special.gammaincc, 1):
                points, constant = (size - end * scores * size**0.5).astype(dtype), mp.loggamma(a)
                check(function, [size], points, lambda t, a=a, c=constant: (a - 1) * mp.log(t) - t - c, a**0.5, end)


@pytest.mark.parametrize("dtype", DTYPES)
def test_beta(dtype):
    singles = [(100_001, 100_001), (4097, 2**30), (2**20, 4097), (2**27, 2**26)]
    for pair in singles if dtype == "float32" else [(4_000_001, 4_000_001), (4_000_001, 1e14), (1e12, 5e6)]:
        with mp.workdps(40):
            a, b = map(mp.mpf, pair)
            deviation, constant = mp.sqrt(a * b / (a + b) ** 3), mp.loggamma(a) + mp.loggamma(b) - mp.loggamma(a + b)
            points = (float(a / (a + b)) + np.array(SCORES[dtype]) * float(deviation)).astype(dtype)

            def log_density(t, a=a, b=b, constant=constant):
                return (a - 1) * mp.log(t) + (b - 1) * mp.log1p(-t) - constant

            check(special.betainc, pair, points, log_density, deviation)


@pytest.mark.full
@pytest.mark.parametrize("dtype", DTYPES)
def test_beta_with_one_huge_parameter(dtype):
    """Only the smaller parameter sets the bound."""
    rng, count, top = np.random.default_rng(0), 60, np.finfo(dtype).maxexp - 1
    a = 2.0 ** rng.uniform(-8, 10, count)
    b = 2.0 ** np.where(
        np.arange(count) % 3, rng.uniform(10, np.finfo(dtype).nmant, count), rng.uniform(10, top, count)
    )
    x = np.minimum(np.maximum(a, 1) * np.exp(rng.normal(size=count) * 2 / np.sqrt(np.maximum(a, 1))) / b, 0.5)
    a, b, x = np.concatenate([[a, b, x], [b, a, 1 - x]], 1).astype(dtype)
    inside = (x > 0) & (x < 1)
    a, b, x = a[inside], b[inside], x[inside]
    with mp.workprec(160):
        exact = [exact_beta(mp.mp, *map(mp.mpf, point)) for point in np.array([a, b, x]).T.tolist()]
        known = np.array([value is not None for value in exact])
        found = special.betainc(*map(to_tensor, (a, b, x))).numpy()
        assert ulp_error(found[known], [value for value in exact if value is not None]).max() <= 64


@pytest.mark.full
def test_far_from_the_mean():
    a, x = np.float32([1e6, 1e6, 3e38, 3e38, 1e6]), np.float32([1e-30, 3e38, 1, 3e38, np.nan])
    np.testing.assert_array_equal(special.gammainc(a, x), [0, 1, 0, 0.5, np.nan])
    np.testing.assert_array_equal(special.betainc(a, a, np.float32([1e-30, 0.9, 0.4, 0.5, 1])), [0, 1, 0, 0.5, 1])


@pytest.mark.parametrize("alternative", [case(side, quick=side == "less") for side in ("less", "greater", "two-sided")])
def test_pearsonr_of_many_pairs(alternative):
    x, y = np.random.default_rng(0).standard_normal((2, 300_000), np.float32)
    found = stats.pearsonr(tiops.asarray(x), tiops.asarray(y), alternative=alternative).pvalue
    expected = stats.pearsonr(x.astype(float), y.astype(float), alternative=alternative).pvalue
    np.testing.assert_allclose(found.item(), expected, rtol=2e-4)
