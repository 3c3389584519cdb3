"""SciPy takes tensors, returns tensors on their device, and agrees with what it makes of NumPy's arrays."""

import math
import warnings

import mpmath as mp
import numpy as np
import pytest
from helpers import assert_same, case, launches
from scipy import (
    cluster,
    constants,
    differentiate,
    fft,
    integrate,
    linalg,
    ndimage,
    optimize,
    signal,
    special,
    stats,
)
from scipy.optimize import elementwise
from scipy.spatial.transform import RigidTransform, Rotation

import tiops

RNG = np.random.default_rng(0)
DATA = {
    "x": RNG.normal(0.3, 1, 40),
    "y": RNG.normal(0, 1.5, 40),
    "z": RNG.normal(1, 1, 40),
    "m": RNG.normal(size=(5, 24)),
    "positive": RNG.uniform(0.5, 4, 40),
    "p": RNG.uniform(0.02, 0.98, 40),
    "ties": RNG.integers(1, 7, 40),
    "holes": np.where(RNG.random((5, 24)) < 0.2, np.nan, RNG.normal(size=(5, 24))),
    "c": np.array([0.7, 1.3, 2.9]),
    "points": RNG.normal(size=(12, 3)),
    "quaternions": RNG.normal(size=(12, 4)),
}


class Inputs:
    """The data in one namespace and dtype. Calling it converts other numbers."""

    def __init__(self, xp, dtype):
        self.xp, self.dtype = xp, dtype

    def __call__(self, values):
        return self.xp.asarray(np.array(values, self.dtype))

    def __getattr__(self, name):
        return self(DATA[name])


def fields(result, *names):
    return [getattr(result, name) for name in names]


def outcome(result):
    return fields(result, "statistic", "pvalue")


def cubic(x, c):
    return x * x * x - c


def well(x, c):
    return (x - c) * (x - c) + 1


def surface(d):
    return lambda v: d.xp.exp(v[0] * v[1]) + v[2] * v[2] * v[0]


def over_a_box(d, function, **options):
    rtol = math.sqrt(np.finfo(d.dtype).eps)  # float32 never reaches the default
    return integrate.cubature(function, d([0, 0]), d([1, 2]), rtol=rtol, **options).estimate


def mean_gap(x, y, axis):
    return x.mean(axis) - y.mean(axis)


def calls(module, names, *inputs, then=lambda result: result, **options):
    """Return a case for each of some functions that take the same arguments."""

    def call(name):
        return lambda d: then(getattr(module, name)(*(getattr(d, item) for item in inputs), **options))

    label = "".join(f":{key}={value}" for key, value in options.items())
    return {name + label: call(name) for name in names.split()}


QUICK = {
    "ttest_ind": lambda d: outcome(stats.ttest_ind(d.x, d.y)),
    "logsumexp": lambda d: special.logsumexp(d.x),
    "fftconvolve": lambda d: signal.fftconvolve(d.x, d.c),
    "find_root": lambda d: fields(elementwise.find_root(cubic, (d(0), d(3)), args=(d.c,)), "x", "success"),
    "derivative": lambda d: differentiate.derivative(d.xp.exp, d.c).df,
    "tanhsinh": lambda d: integrate.tanhsinh(lambda x: d.xp.exp(-x * x), d(0), d.c).integral,
    "cubature": lambda d: over_a_box(d, lambda v: d.xp.exp(v[:, 0] * v[:, 1])),
}

STATS = {
    **calls(stats, "skewtest kurtosistest normaltest jarque_bera wilcoxon", "x", then=outcome),
    **calls(stats, "ttest_rel pearsonr spearmanrho chatterjeexi mannwhitneyu", "x", "y", then=outcome),
    **calls(stats, "ansari mood epps_singleton_2samp cramervonmises_2samp", "x", "y", then=outcome),
    **calls(stats, "ttest_ind", "x", "y", then=outcome, equal_var=False, alternative="less"),
    **calls(stats, "pearsonr", "x", "y", then=outcome, alternative="less"),
    **calls(stats, "f_oneway alexandergovern kruskal friedmanchisquare", "x", "y", "z", then=outcome),
    **calls(stats, "bartlett levene fligner", "x", "y", "z", then=outcome),
    **calls(stats, "chisquare power_divergence", "ties", then=outcome),
    **calls(stats, "combine_pvalues", "p", then=outcome),
    **calls(stats, "combine_pvalues", "p", then=outcome, method="stouffer"),
    **calls(stats, "describe", "m", then=lambda result: result[1:], axis=1),
    **calls(stats, "skew kurtosis sem zscore iqr median_abs_deviation variation kstat kstatvar", "m", axis=1),
    **calls(stats, "tmean tvar tmin tmax tstd tsem circmean circvar circstd differential_entropy lmoment", "x"),
    **calls(stats, "gmean hmean gstd gzscore entropy", "positive"),
    **calls(stats, "zscore variation", "holes", axis=1),
    **calls(stats, "zscore", "holes", axis=1, nan_policy="omit"),
    **calls(stats, "mode", "ties"),
    **calls(stats, "false_discovery_control", "p"),
    **calls(stats, "zmap", "x", "y"),
    "relative_entropy": lambda d: stats.entropy(d.p, d.positive, base=2),
    "pmean": lambda d: stats.pmean(d.positive, 1.7, weights=d.p),
    "moment": lambda d: stats.moment(d.m, order=3, axis=1),
    "trim_mean": lambda d: stats.trim_mean(d.x, 0.1),
    "sigmaclip": lambda d: stats.sigmaclip(d.x, 1.8, 1.8),
    "quantile": lambda d: stats.quantile(d.x, d([0.1, 0.5, 0.93])),
    "quantile:harrell-davis": lambda d: stats.quantile(d.x, 0.3, method="harrell-davis"),
    "boxcox_llf": lambda d: [stats.boxcox_llf(0.3, d.positive), stats.yeojohnson_llf(0.3, d.x)],
    "directional_stats": lambda d: fields(stats.directional_stats(d.points), "mean_direction", "mean_resultant_length"),
    "ttest_1samp": lambda d: outcome(stats.ttest_1samp(d.m, 0.1, axis=1)),
    "ttest_1samp:interval": lambda d: stats.ttest_1samp(d.x, 0.1).confidence_interval(0.9),
    "pearsonr:interval": lambda d: stats.pearsonr(d.x, d.y).confidence_interval(0.9),
    "ttest_ind_from_stats": lambda d: stats.ttest_ind_from_stats(d.c, d(1.1), d(20), d(0.9), d(1.3), d(30)),
    "ks_1samp": lambda d: outcome(stats.ks_1samp(d.x, special.ndtr)),
    "cramervonmises": lambda d: outcome(stats.cramervonmises(d.x, special.ndtr)),
    "permutation_test": lambda d: outcome(stats.permutation_test((d.x[:4], d.y[:4]), mean_gap)),
    "bootstrap": lambda d: stats.bootstrap((d.x,), d.xp.mean, n_resamples=99, rng=1).confidence_interval,
}

SPECIAL = {
    **calls(special, "erf erfc erfcx expit i0 i0e i1 i1e ndtr log_ndtr cbrt exp2", "x"),
    **calls(special, "erfinv ndtri logit entr", "p"),
    **calls(special, "gamma gammaln psi digamma", "positive"),
    **calls(special, "gammainc gammaincc chdtr chdtrc xlogy xlog1py rel_entr", "ties", "positive"),
    **calls(special, "betainc betaincc fdtr fdtrc", "ties", "positive", "p"),
    **calls(special, "stdtr", "ties", "x"),
    **calls(special, "softmax log_softmax logsumexp", "m", axis=1),
    "logsumexp:weights": lambda d: special.logsumexp(d.x, b=d.y, return_sign=True),
    "numbers": lambda d: [special.xlogy(0.1, d.p), special.chdtrc(7, d.positive), special.fdtrc(2, 9.1, d.p)],
    "last_number": lambda d: [special.stdtr(d.positive, -0.1), special.betaincc(d.positive, 2, 0.1)],
}

SOLVERS = {
    "bracket_root": lambda d: elementwise.bracket_root(cubic, d(-2), args=(d.c,)).bracket,
    "bracket_minimum": lambda d: elementwise.bracket_minimum(well, d(-2), args=(d.c,)).bracket,
    "find_minimum": lambda d: elementwise.find_minimum(well, (d(-5), d(1), d(8)), args=(d.c,)).f_x,
    "stdtrit": lambda d: special.stdtrit(d.c + 2, d([0.01, 0.6, 0.95])),
    "find_root:numbers": lambda d: elementwise.find_root(cubic, (0.1, d.c + 1), args=(0.3,)).x,
    "derivative:numbers": lambda d: differentiate.derivative(lambda x, c: d.xp.exp(c * x), d.c, args=(0.3,)).df,
    "tanhsinh:numbers": lambda d: integrate.tanhsinh(d.xp.exp, 0.1, d.c).integral,
    "jacobian": lambda d: differentiate.jacobian(surface(d), d.c).df,
    "hessian": lambda d: differentiate.hessian(surface(d), d.c).ddf + 10,  # some are 0, with an absolute error
    "tanhsinh:infinite": lambda d: integrate.tanhsinh(lambda x: d.xp.exp(-x * x), -d.c, d(np.inf)).integral,
    "tanhsinh:log": lambda d: integrate.tanhsinh(lambda x: -x * x, d(0), d.c, log=True).integral,
    "cubature:genz-malik": lambda d: over_a_box(d, lambda v: v[:, 0] ** 2 * v[:, 1], rule="genz-malik"),
    "nsum": lambda d: integrate.nsum(lambda k: 1 / (k * k), d(1), d(500)).sum,
    **calls(integrate, "trapezoid cumulative_trapezoid", "m", dx=0.1),
    "cumulative_simpson": lambda d: integrate.cumulative_simpson(d.m, dx=d(0.1)),
    "romb": lambda d: integrate.romb(d.positive[:33], dx=0.1),
    **calls(optimize, "rosen rosen_der rosen_hess", "c"),
}

OTHERS = {
    **calls(fft, "fft ifft rfft irfft hfft ihfft fft2 rfftn irfftn fftshift ifftshift dct idst", "m"),
    "fht": lambda d: fft.fht(d.positive, 0.1, 0.5),
    **calls(signal, "oaconvolve convolve correlate", "x", "c", mode="same"),
    **calls(signal, "hilbert envelope detrend", "x"),
    "fftconvolve:2d": lambda d: signal.fftconvolve(d.m, d.points[:3], mode="valid"),
    "resample": lambda d: signal.resample(d.x, 25),
    "lfilter": lambda d: signal.lfilter(d.c, d([1, 0.5]), d.x),
    "gaussian_filter": lambda d: ndimage.gaussian_filter(d.m, 1.5),
    **calls(cluster.vq, "whiten", "points"),
    "vq": lambda d: cluster.vq.vq(d.points, d.points[:3, :] + 0.5),
    "kmeans": lambda d: cluster.vq.kmeans(d.points, d.points[:3, :])[0],
    "convert_temperature": lambda d: constants.convert_temperature(d.x, "Celsius", "Fahrenheit"),
    "lambda2nu": lambda d: constants.lambda2nu(d.positive),
    "block_diag": lambda d: linalg.block_diag(d.points, d.m),
    "orthogonal_procrustes": lambda d: linalg.orthogonal_procrustes(d.points, d.quaternions[:, :3]),
    "Rotation": lambda d: [
        (turn := Rotation.from_quat(d.quaternions)).apply(d.points),
        (turn * turn[0].inv()).as_matrix(),
        turn.as_euler("zyx"),
        turn.mean().as_rotvec(),
    ],
    "Rotation:from": lambda d: Rotation.from_matrix(Rotation.from_rotvec(d.points).as_matrix()).as_mrp(),
    "RigidTransform": lambda d: (
        RigidTransform.from_components(d.points, Rotation.from_quat(d.quaternions)).inv().apply(d.c)
    ),
}

# SciPy makes arrays of the default dtype here, from ranks or from Python numbers.
OF_THE_DEFAULT_DTYPE = {
    **calls(stats, "rankdata", "ties"),
    **calls(stats, "brunnermunzel", "x", "y", then=outcome),
    **calls(integrate, "cumulative_simpson", "m", dx=0.1),
    "ttest_ind_from_stats:numbers": lambda d: stats.ttest_ind_from_stats(d.c, 1.1, 20, 0.9, 1.3, 30),
    "fftfreq": lambda d: fft.fftfreq(9, 0.1, xp=d.xp),
}

CASES = {**OF_THE_DEFAULT_DTYPE, **QUICK, **STATS, **SPECIAL, **SOLVERS, **OTHERS}
# How far the results may differ, as a share of the largest. Finite differences magnify the function's last bits.
TOLERANCE = {tiops.float64: 1e-11, tiops.float32: 1e-4}
LOOSER = {"derivative": 10, "jacobian": 100, "hessian": 1000}


def is_quick(name, dtype):
    """The solvers use dozens of kernels, which on a GPU compile far sooner in float32."""
    return name in QUICK and (dtype == tiops.float32) == (name in ("find_root", "derivative", "tanhsinh"))


def assert_agrees(actual, expected, dtype, tolerance):
    if isinstance(expected, list | tuple):
        for found, right in zip(actual, expected, strict=True):
            assert_agrees(found, right, dtype, tolerance)
        return
    expected = np.asarray(expected)
    assert isinstance(actual, tiops.Tensor)
    assert (actual.device, actual.shape) == (tiops.zeros(()).device, expected.shape)
    if expected.dtype.kind in "fc" and dtype == tiops.float64:
        assert actual.dtype == expected.dtype
    size = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    np.testing.assert_allclose(actual.numpy(), expected, rtol=0, atol=tolerance * size)


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        case(name, dtype, quick=is_quick(name, dtype))
        for dtype in TOLERANCE
        for name in CASES
        if (name, dtype) != ("hessian", tiops.float32)  # rounding swamps it, in NumPy too
        # SciPy takes the same path in both, and a solver's thousands of launches are slow on software Vulkan.
        and (dtype == tiops.float64 or name in QUICK or tiops.get_device() == "cpu")
    ],
)
def test_agrees_with_numpy(name, dtype, request):
    """The default dtype stays float32 where it can, so that a number that became a tensor of it shows in float64."""
    if name in OF_THE_DEFAULT_DTYPE:
        tiops.set_default_dtype(dtype)
        request.addfinalizer(lambda: tiops.set_default_dtype(tiops.float32))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        expected = CASES[name](Inputs(np, dtype))
    assert_agrees(
        CASES[name](Inputs(tiops, dtype)), expected, dtype, TOLERANCE[dtype] * LOOSER.get(name.partition(":")[0], 1)
    )


@pytest.mark.parametrize("name", [case(name, quick=name == "stdtr") for name in SPECIAL if "logsumexp" not in name])
def test_special_functions_stay_on_the_device(name, monkeypatch):
    """For a function that it does not find, SciPy quietly converts to NumPy and back."""
    monkeypatch.setattr(tiops.Tensor, "__array__", lambda *_, **__: pytest.fail("converted to NumPy"))
    before = launches()
    SPECIAL[name](Inputs(tiops, tiops.float64))
    assert launches() > before


def exact_t_tail(df, t):
    with mp.workdps(40):
        df, t = mp.mpf(df), mp.mpf(t)

        def log_density(u):
            return -(df + 1) / 2 * mp.log1p(u * u / df) - mp.log(mp.beta(df / 2, 0.5) * mp.sqrt(df))

        peak = log_density(t)
        return float(mp.exp(peak) * mp.quad(lambda u: mp.exp(log_density(u) - peak), [t, t + 1, t + 9, mp.inf]))


@pytest.mark.parametrize("dtype", [case(dtype, quick=dtype == tiops.float64) for dtype in TOLERANCE])
def test_t_tails_for_samples_of_any_size(dtype):
    df, t = np.array([(df, t) for df in (3, 2**18, 2**27, 2**28) for t in (2.0**-30, 2, 12)]).T
    actual = special.stdtr(tiops.asarray(df, dtype), tiops.asarray(-t, dtype)).numpy()
    expected = [exact_t_tail(*pair) for pair in zip(df, t, strict=True)]
    np.testing.assert_allclose(actual, expected, rtol=max(1e-9, np.finfo(dtype).eps))
    assert actual[0] == pytest.approx(expected[0], rel=64 * float(np.finfo(dtype).eps), abs=0)


@pytest.mark.full
def test_the_limits_of_the_tails():
    df, t = np.array([(0, 1), (-1, 1), (3, np.nan), (3, np.inf), (3, -np.inf), (np.inf, -np.inf), (np.inf, 0)]).T
    assert_same(tiops.special.stdtr(df, t), np.array([np.nan, np.nan, np.nan, 1, 0, 0, 0.5]))
    dfn, x = np.array([(0, 1), (-2, 1), (2, -1), (2, -np.inf), (2, 0), (2, np.inf)]).T
    assert_same(tiops.special.fdtrc(dfn, 3, x), np.array([np.nan] * 4 + [1, 0]))
    assert tiops.special.betaincc(1e-3, 2, np.float64(1e-300)).item() == pytest.approx(1 - 1.001 * 10**-0.3, rel=1e-14)


@pytest.mark.full
@pytest.mark.parametrize(
    ("name", "inputs"),
    [
        ("chdtrc", (1e8, 1.0005e8)),
        ("chdtr", (1e8, 0.9995e8)),
        ("fdtrc", (2, 2e8, 40.0)),
        ("fdtrc", (4e9, 3, 1.0)),
        ("fdtr", (1e7, 1e8, 0.999)),
        ("betainc", (5e6, 5e6, 0.499)),
        ("betaincc", (5e6, 5e6, 0.501)),
    ],
)
def test_many_degrees_of_freedom(name, inputs):
    function = getattr(special, name)
    actual = function(*inputs[:-1], tiops.asarray(inputs[-1], tiops.float64))
    assert actual.item() == pytest.approx(function(*inputs), rel=1e-9, abs=0)


@pytest.mark.full
@pytest.mark.parametrize("dtype", list(TOLERANCE), ids=str)
@pytest.mark.parametrize("name", ["ttest_ind", "pearsonr", "f_oneway"])
def test_a_large_sample_has_a_p_value(name, dtype):
    x, y = (np.random.default_rng(1).normal(size=(2, 300_000)) + np.array([[0], [0.01]])).astype(dtype)
    expected = getattr(stats, name)(x.astype(float), y.astype(float)).pvalue
    actual = getattr(stats, name)(tiops.asarray(x), tiops.asarray(y)).pvalue
    assert actual.item() == pytest.approx(expected, rel=100 * TOLERANCE[dtype], abs=0)


@pytest.mark.full
def test_the_slope_of_stdtr_is_the_density():
    df, t = np.array([(3, 0), (3, -40), (1e7, 0), (1e7, 6), (1e12, 1), (np.inf, 2), (3, np.inf)]).T
    slope = tiops.grad(lambda t: tiops.special.stdtr(df, t).sum())(tiops.asarray(t))
    np.testing.assert_allclose(slope.numpy(), stats.t.pdf(t, df), rtol=1e-9)


@pytest.mark.full
def test_the_tails_take_numbers_keywords_and_jit():
    cauchy = tiops.special.stdtr(df=1, t=1)
    assert (cauchy.dtype, cauchy.item()) == (tiops.float32, 0.75)
    x = tiops.asarray(DATA["positive"])
    tail = tiops.jit(lambda x, v: tiops.special.chdtrc(v, x))(x, 2.0)
    np.testing.assert_allclose(tail.numpy(), np.exp(-DATA["positive"] / 2), rtol=1e-14)
    with pytest.raises(TypeError, match="stdtr: unsupported dtype complex64"):
        tiops.special.stdtr(3, 1j)
    with pytest.raises(ValueError, match=r"fdtr: shapes .* do not broadcast"):
        tiops.special.fdtr([1, 2], 3, [1, 2, 3])
