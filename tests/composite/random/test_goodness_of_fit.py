"""`default_rng`'s draws against SciPy's distributions. A GPU has the same bits, as test_fixed_streams.py shows."""

import itertools
import math
from collections import Counter

import mpmath
import numpy as np
import pytest
from composite.random.methods import SCALARS
from helpers import case
from scipy import special, stats

import tiops
from tiops._dispatch.apply import apply
from tiops._dispatch.kinds.elementwise import Elementwise
from tiops._math.random import portable
from tiops.random import default_rng
from tiops.testing import ulp_error

pytestmark = pytest.mark.cpu_only

UNLIKELY = 1e-5
LEVELS = np.concatenate([[2e-4, 1e-3, 5e-3], np.linspace(0.02, 0.98, 49), [0.995, 0.999, 0.9998]])


def count_or_normal(distribution):
    """From this variance SciPy's sums are slow or inexact, and skewness is far below what a sample shows."""
    mean, variance = map(float, distribution.stats())
    return distribution.cdf if variance < 1e7 else stats.norm(mean - 0.5, math.sqrt(variance)).cdf


def hypergeometric(good, bad, n):
    total = good + bad
    variance = n * good * bad * (total - n) / (total**2 * (total - 1))
    if variance > 1e7:
        return stats.norm(n * good / total - 0.5, math.sqrt(variance)).cdf
    least, most = max(0, n - bad), min(n, good)
    k = np.arange(least, most, dtype=float)
    logs = np.cumsum([0, *np.log((good - k) * (n - k) / ((k + 1) * (bad - n + k + 1)))])
    return lambda x: np.cumsum(special.softmax(logs))[x - least]


def zipf(a):
    """NumPy's ends at the largest int64."""
    return np.vectorize(
        lambda k: float(
            1 - (mpmath.zeta(a, int(k) + 1) - mpmath.zeta(a, 2**63)) / (mpmath.zeta(a) - mpmath.zeta(a, 2**63))
        )
    )


def logseries(p):
    """The tail is an incomplete beta function."""
    return lambda k: 1 + special.betaincc(1e-20, k + 1.0, 1 - p) * special.beta(1e-20, k + 1.0) / math.log1p(-p)


def vonmises(mu, kappa):
    cdf = stats.vonmises(kappa or 1e-300).cdf  # it counts whole turns
    return lambda x: cdf(x - mu) - cdf(-math.pi - mu)


def student(df):
    """SciPy's own squares x, which overflows where df is tiny."""
    if df > 0.1:
        return stats.t(df).cdf
    return lambda x: np.where(
        abs(x) < 1e100,
        stats.t(df).cdf(np.clip(x, -1e100, 1e100)),
        (x > 0) - np.sign(x) * stats.t(df).sf(1e100) * (1e100 / np.maximum(abs(x), 1e100)) ** df,
    )


CDFS = {
    "beta": lambda a, b: stats.beta(a, b).cdf,
    "binomial": lambda n, p: count_or_normal(stats.binom(n, p)),
    "chisquare": lambda df: stats.chi2(df).cdf,
    "exponential": lambda scale: stats.expon(0, scale).cdf,
    "f": lambda a, b: stats.f(a, b).cdf,
    "gamma": lambda a, scale: stats.gamma(a, 0, scale).cdf,
    "geometric": lambda p: stats.geom(p).cdf,
    "gumbel": lambda *moved: stats.gumbel_r(*moved).cdf,
    "hypergeometric": hypergeometric,
    "integers": lambda low, high: lambda k: (k - float(low) + 1) / (high - low),
    "laplace": lambda *moved: stats.laplace(*moved).cdf,
    "logistic": lambda *moved: stats.logistic(*moved).cdf,
    "lognormal": lambda mean, sigma: stats.lognorm(sigma, 0, math.exp(mean)).cdf,
    "logseries": logseries,
    "negative_binomial": lambda n, p: stats.nbinom(n, p).cdf,
    "noncentral_chisquare": lambda df, nonc: (
        stats.ncx2(df, nonc).cdf if nonc < 1e9 else stats.norm(df + nonc, 2 * nonc**0.5).cdf
    ),
    "noncentral_f": lambda a, b, nonc: stats.ncf(a, b, nonc).cdf,
    "normal": lambda *moved: stats.norm(*moved).cdf,
    "pareto": lambda a: stats.lomax(a).cdf,
    "poisson": lambda lam: count_or_normal(stats.poisson(lam)),
    "power": lambda a: stats.powerlaw(a).cdf,
    "random": lambda: stats.uniform.cdf,
    "rayleigh": lambda scale: stats.rayleigh(0, scale).cdf,
    "standard_cauchy": lambda: stats.cauchy.cdf,
    "standard_exponential": lambda: stats.expon.cdf,
    "standard_gamma": lambda a: stats.gamma(a).cdf,
    "standard_normal": lambda: stats.norm.cdf,
    "standard_t": student,
    "triangular": lambda left, mode, right: stats.triang((mode - left) / (right - left), left, right - left).cdf,
    "uniform": lambda low, high: stats.uniform(low, high - low).cdf,
    "vonmises": vonmises,
    "wald": lambda mean, scale: stats.invgauss(mean / scale, 0, scale).cdf,
    "weibull": lambda a: stats.weibull_min(a).cdf,
    "zipf": zipf,
}

EXTREMES = {
    "beta": [(1e-3, 1e-3), (1e-5, 3e-5), (1e-3, 50), (1, 1), (1e9, 3e9), (0.5, 1e12), (1e6, 0.9)],
    "binomial": [
        *((1, 0.5), (2, 0.5), (3, 0.25), (5, 0.99), (20, 0.05), (1000, 0.5), (10**6, 0.7), (10**12, 0.3)),
        *((10**12, 1e-12), (10**12, 1 - 2.0**-38), (10**12, 1e-15), (2**63 - 1, 0.5), (2**63 - 1, 1e-18)),
    ],
    "chisquare": [(1e-3,), (1,), (2,), (1e12,)],
    "exponential": [(1e-290,), (1e290,)],
    "f": [(0.02, 0.01), (1, 1), (1e9, 1e9), (0.5, 1e6)],
    "geometric": [(0.999,), (0.5,), (1e-6,), (1e-17,)],
    "hypergeometric": [
        *(
            (1, 1, 1),
            (2, 2, 2),
            (5, 3, 7),
            (3, 1000, 500),
            (1000, 2, 999),
            (1, 10**9 - 1, 10**8),
            (10**5, 10**6, 10**4),
        ),
        *((10**9 - 1, 10**9 - 1, 10**9), (10**9 - 1, 3, 10**8), (10**9 - 1, 10**9 - 1, 2 * 10**9 - 5)),
    ],
    "integers": [(0, 2), (-(2**63), 2**63), (0, 3 * 2**61)],
    "lognormal": [(0, 1e-9), (0, 100)],
    "logseries": [(1e-3,), (0.99,), (1 - 1e-12,)],
    "negative_binomial": [(1e-3, 0.01), (0.5, 0.5), (1, 1e-12), (1e12, 1 - 2.0**-38), (1e6, 0.5)],
    "noncentral_chisquare": [(0.01, 0.01), (0.5, 3), (1, 1), (1.001, 0), (0.2, 1e4), (0.5, 1e20), (1e6, 1e6)],
    "noncentral_f": [(0.5, 3, 2), (0.1, 0.1, 0.5), (1e4, 1e4, 100)],
    "pareto": [(0.01,), (1e12,)],
    "poisson": [(x,) for x in (1e-3, 0.1, 0.5, 0.999, 1, 1.5, 2, 3, 9.5, 30, 1000, 1e6, 1e12, 9e18)],
    "power": [(1e-3,), (1e9,)],
    "standard_gamma": [(x,) for x in (1e-4, 0.01, 0.999, 1, 1.001, 10, 1e3, 1e6, 1e12, 1e20)],
    "standard_t": [(0.005,), (0.5,), (1,), (2,), (1e12,)],
    "triangular": [(0, 0, 1), (0, 1, 1), (-1e150, 0, 1e140)],
    "vonmises": [(0, x) for x in (0, 1e-9, 0.18, 0.19, 1, 30, 1e4, 1e12, 1e100)] + [(-100, 2), (math.pi, 1e3)],
    "wald": [(1, 1e-9), (1, 1e9), (1e-100, 1e-100), (1e6, 1)],
    "weibull": [(0.01,), (1e6,)],
    "zipf": [(1 + 1e-9,), (1.01,), (1.2,), (5,), (12,)],
}


def assert_fits(sample, cdf):
    """A chi-square test, in bins whose edges come from a quarter of the sample, which then takes no further part."""
    pilot, sample = np.sort(sample[: len(sample) // 4]), np.sort(sample[len(sample) // 4 :])
    assert not np.isnan(sample).any()
    edges = np.unique(pilot[(LEVELS * len(pilot)).astype(int)])
    if sample.dtype.kind == "f":  # rounding piles a distribution's mass up at 0, at 1 and at infinity
        edges = np.unique([*edges, np.float64(0.5)])
        edges = edges[(abs(edges) > 1e-300) & (abs(edges) < 1e300) & (abs(edges - 1) > 1e-13)]
    observed = np.diff([0, *np.searchsorted(sample, edges, "right"), len(sample)])
    expected = np.diff([0, *cdf(edges), 1]) * len(sample)
    rare = expected < 5
    assert observed[rare].sum() <= stats.poisson.isf(UNLIKELY, max(expected[rare].sum(), 1e-9))
    assert (~rare).sum() > 1
    statistic = ((observed - expected)[~rare] ** 2 / expected[~rare]).sum()
    assert stats.chi2.sf(statistic, (~rare).sum() - 1) > UNLIKELY


@pytest.mark.parametrize("name", [case(name, quick=name in ("gamma", "poisson")) for name in SCALARS])
def test_ordinary_parameters(name):
    sample = getattr(default_rng(1), name)(*SCALARS[name], size=2**21).numpy()
    assert_fits(sample, CDFS[name](*SCALARS[name]))
    ranks = stats.rankdata(sample[: 2**17])
    for lag in 1, 2, 3:  # neighbours may share a block
        for x in ranks, abs(ranks - ranks.mean()):
            assert abs(np.corrcoef(x[lag:], x[:-lag])[0, 1]) < 5 / math.sqrt(len(x))


@pytest.mark.full
@pytest.mark.parametrize(("name", "given"), [(name, given) for name in EXTREMES for given in EXTREMES[name]], ids=str)
def test_extreme_parameters(name, given):
    assert_fits(getattr(default_rng(2), name)(*given, size=2**21).numpy(), CDFS[name](*given))


@pytest.mark.full
@pytest.mark.parametrize("name", ["random", "standard_normal", "standard_exponential", "standard_gamma"])
def test_float32(name):
    sample = getattr(default_rng(3), name)(*SCALARS[name], size=2**21, dtype=np.float32).numpy()
    assert sample.dtype == np.float32
    assert_fits(sample.astype(float), CDFS[name](*SCALARS[name]))


@pytest.mark.full
@pytest.mark.parametrize(
    ("name", "given", "value"),
    [
        *(("binomial", given, value) for given, value in (((0, 0.3), 0), ((7, 0), 0), ((2**63 - 1, 1), 2**63 - 1))),
        *(
            ("hypergeometric", given, given[0])
            for given in ((0, 0, 0), (0, 9, 4), (4, 5, 9), (10**9 - 1, 0, 10**9 - 1))
        ),
        *(("poisson", (lam,), 0) for lam in (0, 5e-324, 1e-30)),
        *(("standard_gamma", (a,), value) for a, value in ((0, 0), (5e-324, 0), (1e300, 1e300), (np.inf, np.inf))),
        *(("geometric", (p,), value) for p, value in ((1, 1), (1e-300, 2**63 - 1), (5e-324, 2**63 - 1))),
        *(("zipf", (a,), 1) for a in (100, 1e300, np.inf)),
        *((name, (np.nan, 1), np.nan) for name in ("gamma", "beta", "vonmises", "wald", "noncentral_chisquare")),
        *((name, (1, np.nan), np.nan) for name in ("normal", "lognormal", "vonmises", "noncentral_chisquare")),
        ("logseries", (0,), 1),
        ("negative_binomial", (3, 1), 0),
        ("vonmises", (1, np.inf), 1),
        ("weibull", (0,), 0),
        ("beta", (1e308, 1e308), 0.5),
    ],
    ids=str,
)
def test_parameters_that_leave_no_choice(name, given, value):
    for parameters in given, [np.full(5000, x) for x in given]:
        np.testing.assert_array_equal(getattr(default_rng(4), name)(*parameters, size=5000).numpy(), value)


@pytest.mark.full
def test_counts_beyond_float64_have_all_their_digits():
    for sample in default_rng(5).poisson(9e18, 2**18), default_rng(5).binomial(2**63 - 1, 0.6, 2**18):
        assert stats.chisquare(np.bincount(sample.numpy() % 4096)).pvalue > UNLIKELY


@pytest.mark.full
def test_subnormal_shapes_choose_a_corner_in_proportion():
    sample = default_rng(6).beta(1e-320, 3e-320, 2**18).numpy()
    assert set(sample) == {0, 1}
    assert stats.binomtest(int(sample.sum()), len(sample), 0.25).pvalue > UNLIKELY


@pytest.mark.full
def test_the_hat_covers_each_count_and_is_not_far_above():
    """A dent of 1e-4 would need more draws than a test can make."""
    means = np.concatenate([np.geomspace(1e-9, 1e3, 300), np.arange(1, 500) / 50])
    laws = [stats.poisson(mean) for mean in means]
    laws += [stats.binom(n, p) for n in (1, 2, 3, 4, 7, 20, 500) for p in (1e-6, *np.arange(1, 25) / 48)]
    laws += [stats.hypergeom(total, *rest) for total in (2, 3, 5, 8) for rest in np.ndindex(total + 1, total + 1)]
    for law in laws:
        with np.errstate(all="ignore"):
            mean, variance, k = law.mean(), law.var(), np.arange(1500 if law.mean() > 10 else 60)
        mass, above = law.pmf(k), math.sqrt(2 / math.e * (variance + 0.5)) + 1.5 - math.sqrt(3 / math.e)
        assert (np.sqrt(mass / mass.max()) * (abs(k - mean) + 0.5) <= above * (1 + 1e-12)).all()
        assert 1 / (2 * (above + min(above, mean + 0.5)) * mass.max()) > 0.23


def assert_joint(rows, mass):
    counts = Counter(map(tuple, rows.tolist()))
    observed, expected = np.array([*counts.values()]), mass(np.array([*counts])) * len(rows)
    assert expected.min() > 0
    observed, expected = ([*x[expected > 20], len(rows) - x[expected > 20].sum()] for x in (observed, expected))
    assert stats.chisquare(*(x[: -1 if expected[-1] < 1e-3 else None] for x in (observed, expected))).pvalue > UNLIKELY


@pytest.mark.full
def test_multinomial():
    rng, p = default_rng(7), [0.1, 0.2, 0.0, 0.45, 0.25]
    assert_joint(rng.multinomial(6, p, 2**17).numpy(), stats.multinomial(6, p).pmf)
    p = [1e-12, 0.5, 0.25, 1e-6, 0.25 - 1e-6 - 1e-12]
    counts = rng.multinomial(10**12, p, 2**17).numpy()
    assert (counts.sum(1) == 10**12).all()
    for column, chance in zip(counts.T, p, strict=True):
        assert_fits(column, CDFS["binomial"](10**12, chance))
    counts = rng.multinomial([[3], [10**6]], [[1, 0, 0], [0, 0, 0.5], [0, 1, 0]]).numpy()
    np.testing.assert_array_equal(counts, np.multiply.outer([3, 10**6], [[1, 0, 0], [0, 0, 1], [0, 1, 0]]))


@pytest.mark.full
def test_multivariate_hypergeometric():
    colors = [3, 0, 7, 2, 5]
    sample = default_rng(8).multivariate_hypergeometric(colors, 9, 2**17).numpy()
    assert_joint(sample, stats.multivariate_hypergeom(colors, 9).pmf)


@pytest.mark.full
@pytest.mark.parametrize("alpha", [[0.5, 2, 3], [1e-3, 2e-3, 1e-3, 4e-3, 1e-3], [1e9, 0, 1, 1e8]], ids=str)
def test_dirichlet(alpha):
    sample = default_rng(9).dirichlet(alpha, 2**18).numpy()
    np.testing.assert_allclose(sample.sum(1), 1, 1e-15)
    for column, a in zip(sample.T, alpha, strict=True):
        assert_fits(column, stats.beta(a, sum(alpha) - a).cdf) if a else np.testing.assert_array_equal(column, 0)


POINTS = np.linspace(0, 1, 40)
COVARIANCES = {
    "plain": np.array([[2, 0.5, 1], [0.5, 1, -0.25], [1, -0.25, 3]]),
    "singular": np.array([[0, 0, 0, 0], [0, 1, 2, 0], [0, 2, 4, 0], [0, 0, 0, 3.0]]),
    "scales": np.array([[1e-40, 0.5e-10], [0.5e-10, 1e20]]),
    "smooth": np.exp(-(np.subtract.outer(POINTS, POINTS) ** 2)),
}


@pytest.mark.full
@pytest.mark.parametrize("name", COVARIANCES)
def test_multivariate_normal(name):
    cov = COVARIANCES[name]
    deviations = np.sqrt(np.diag(cov))
    sample = default_rng(10).multivariate_normal(deviations, cov, 2**15, check_valid="raise").numpy() - deviations
    assert (abs(np.cov(sample.T) - cov) <= 8 * np.outer(deviations, deviations) / math.sqrt(len(sample))).all()
    for weights in np.random.default_rng(0).normal(size=(3, len(cov))) / np.where(deviations, deviations, 1):
        assert_fits(sample @ weights, stats.norm(0, math.sqrt(weights @ cov @ weights)).cdf)


@pytest.mark.full
def test_choices_and_orders():
    rng, p = default_rng(11), np.array([0.5, 0, 0.3, 0.15, 0.05])

    def many(draw):
        return tiops.vmap(draw, axis_size=2**14)().numpy()

    assert_joint(rng.choice(5, (2**16, 2), p=p).numpy(), lambda k: p[k].prod(1))
    assert_joint(many(lambda: rng.choice(5, 2, False, p)), lambda k: p[k].prod(1) / (1 - p[k[:, 0]]))
    assert_joint(many(lambda: rng.choice(5, 2, False)), lambda k: (k[:, 0] != k[:, 1]) / 20)
    for orders in many(lambda: rng.permutation(4)), rng.permuted(np.tile(np.arange(4), (2**14, 1)), axis=1).numpy():
        assert set(map(tuple, orders.tolist())) == set(itertools.permutations(range(4)))
        assert_joint(orders, lambda k: np.full(len(k), 1 / 24))
    few = many(lambda: rng.choice(200, 10, False))
    assert (np.diff(np.sort(few)) > 0).all()
    for column in few.T:
        assert_fits(column, CDFS["integers"](0, 200))
    assert_fits(rng.choice(10**15, 2**16, False).numpy(), CDFS["integers"](0, 10**15))
    assert stats.chisquare(np.bincount(np.frombuffer(rng.bytes(99_999), np.uint8))).pvalue > UNLIKELY


SIZES = np.concatenate([np.geomspace(1e-30, 1, 20_000), np.linspace(1e-3, 1, 20_000)])[:-1]
SIGNED = np.concatenate([SIZES, -SIZES[SIZES < 1]])
FUNCTIONS = {
    "log": (np.log, np.concatenate([SIZES, 1 / SIZES])),
    "log1p": (np.log1p, np.concatenate([SIGNED[SIGNED > -0.9999], 1 / SIZES])),
    "exp": (np.exp, SIGNED * 79),
    "expm1": (np.expm1, np.concatenate([SIGNED, SIGNED * 79])),
    "sine": (lambda x: np.sin(x * np.longdouble(np.pi) / 2), SIGNED),
}


@pytest.mark.full
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_portable_functions(name, dtype):
    reference, x = FUNCTIONS[name]
    found = apply(Elementwise(name=name, scalar={"f": getattr(portable, name)}), x.astype(dtype)).numpy()
    assert ulp_error(found, reference(x.astype(dtype).astype(float)).astype(float)).max() <= 4
