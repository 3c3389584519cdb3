"""Each call is made by NumPy on arrays, by NumPy on tensors, by tiops, and by tiops under jit."""

import functools
import math
import warnings

import numpy as np
import pytest
from helpers import assert_same, assert_same_trees, case, profile_of, raises_once_run

import tiops
from tiops import _trees
from tiops._ops.sort.quantiles import Method

RNG = np.random.default_rng(0)
nan, inf = np.nan, np.inf
ARRAYS = {
    "x": RNG.normal(size=(5, 8)),
    "v": RNG.normal(size=21) * 3,
    "w": RNG.integers(0, 4, 21) / 2,
    "t": np.array([-3, -1, -1, 0.5, 2, 4, 4]),
    "g": np.array([nan, -inf, inf, -3, -1, 4, 0.5, -0.0, 1, 3]),
    "n": np.array([[1, nan, 3, 2.5, 0], [nan, nan, nan, nan, nan], [2, 4, -1, 7, 2]]),
    "z": RNG.normal(size=7) + 1j * RNG.normal(size=7),
    "f": np.float32(RNG.normal(size=21)),
    "i": RNG.integers(-9, 30, (5, 8)),
    "k": np.array([3, 0, 3, 1, 3, 4, 0]),
    "s": np.array([0, 2, 2, 3, 7]),
    "m": RNG.random((5, 8)) < 0.6,
}
SHARES = [0, 0.05, 0.125, 0.3, 0.5, 0.6875, 0.75, 0.99, 1]


def listed(text):
    return [part.strip() for line in text.splitlines() for part in line.split(";") if part.strip()]


def each(template, names):
    return [text.replace("@", name) for name in names.split() for text in listed(template)]


def at(ufunc, x, *arguments):
    ufunc.at(x := x.copy(), *arguments)
    return x


CALLS = listed(
    """
    np.interp(v, t, v[:7]); np.interp(g, t, v[:7], -1.5, 9); np.interp(x, t, z, right=1j); np.interp(g, t[:1], t[3:4])
    np.interp(v, v[:5], z[:5], period=-2.5); np.interp(g[3:], t, g[:7]); np.interp(v, [-inf, 0, 1, inf], t[:4])
    np.interp(i, s, t[:5]); np.interp(v[:0], t, t); np.interp(v[0], t, t); np.interp(v, t[::-1] * -1, t, v[0])
    np.digitize(g, t); np.digitize(g, t, True); np.digitize(g, t[::-1]); np.digitize(g, t[::-1], right=True)
    np.digitize(i, [0.5, 7]); np.digitize(x, t[:0]); np.digitize(f, t[1:3])
    np.histogram(f, 7); np.histogram(i, 6, density=True); np.histogram(v, t, weights=w); np.histogram(m, [0, 1, 2])
    np.histogram(v[:7], 3, (-2.0, 2.5), weights=z); np.histogram(g, 4, (-3, 4)); np.histogram_bin_edges(f, 5, (0, 0.7))
    np.histogram2d(v, w, 3); np.histogram2d(v, f, [[-2.0, 0, 3], [-1, 0, 0.5, 2.0]], density=True, weights=w)
    np.histogram2d(v, v[::-1], t); np.histogram2d(f, f[::-1], (2, 3), [(-1, 1), None]); np.histogramdd(x[:, :3], 2)
    np.histogramdd([k, t], (2, t)); np.histogramdd(v, 4, density=True); np.histogramdd(x[:0, :2], 2)
    np.quantile(v, Q, method='inverted_cdf', weights=w); np.percentile(x.T, 40, 1, method='inverted_cdf', weights=s)
    np.nanquantile(n, Q, 1, method='inverted_cdf', weights=i[:3, :5] ** 2 + 1, keepdims=True)
    np.percentile(x, k * 20)
    np.quantile(n, 0.5, (1, 0), method='inverted_cdf', weights=i[:, :3] ** 2)
    np.polyval(t, x); np.polyval([v[0], 2.0], z); np.polyadd(t, z[:3]); np.polysub(s, k); np.polymul(t, k)
    np.polyder(t, 2); np.polyder(k, 9); np.polyint(t, 2, [1, 2]); np.polyint(z, 3, 0.5); np.polydiv(t, v[:3])
    np.polydiv(v[:2], t); np.polydiv(z, v[:1]); np.poly(t); np.poly(z); np.poly(x[:3, :3]); np.vander(t)
    np.vander(k, 0)
    np.vander(z, 3, True); np.sort(abs(np.roots(z))); np.polyfit(v, w, 3); np.polyfit(v[:5], x, 2, cov=True)
    np.polyfit(v, w, 2, full=True); np.polyfit(t, z, 1, w=w[:7] + 1, cov='unscaled'); np.polyfit(t[:3], v[:3], 3)
    np.trapezoid(x, v[:8]); np.trapezoid(x, dx=0.1, axis=0); np.unwrap(v); np.unwrap(x * 4, 3.0, 0, period=2.5)
    np.unwrap(i, period=6); np.unwrap(i, period=7); np.unwrap(g); np.unwrap(v[:0]); np.unwrap(t, period=4.0)
    np.lexsort((v[:7], k)); np.lexsort(i % 3); np.lexsort((x, m, i % 2), 0); np.lexsort((g, g > 0))
    np.unravel_index(abs(i), (3, 2, 5)); np.unravel_index(k, (2, 3), 'F'); np.ravel_multi_index((k, k[:, None]), (5, 6))
    np.ravel_multi_index(i[:2], (4, 5), ('wrap', 'clip'), 'F'); np.insert(x, 2, v[:5], 1); np.insert(x, [-1], x[:2], 0)
    np.insert(v, k, t); np.insert(x, k - 2, 0.5, 0); np.insert(i, slice(1, None, 3), 2.7, 1); np.insert(v, k[0], t)
    np.insert(v, [], 1); np.insert(v[:0], [0, 0], t[:2]); np.insert(x, 40, 1); np.insert(t, K > 2, 0)
    np.delete(x, -1, 0); np.delete(x, [5, 1, -3], 1); np.delete(x, slice(None, None, -3)); np.delete(v, k[0] - 5)
    np.delete(x, [True, False, False, True, True], 0); np.delete(v, []); np.delete(v, slice(2, 9))
    np.subtract.reduce(x, 1, initial=2, where=m); np.power.reduce(k[:3]); np.divide.reduce(abs(i) + 1, keepdims=True)
    np.logaddexp.reduce(x, (0, 1), where=m); np.hypot.reduce(x[:1]); np.bitwise_and.reduce(i[:0])
    np.gcd.reduce(i * 6, None)
    np.equal.accumulate(m, 1); np.subtract.accumulate(x[:0]); np.logical_xor.reduceat(m, s, 1); np.add.reduceat(m, s, 1)
    np.add.reduceat(v, [0, 9, 1, 12, 2, 20]); np.subtract.reduceat(x, [0, 4, 1, 3]); np.add.reduceat(v, [])
    np.power.reduceat(np.concatenate([-k[:1], k[:3]]), [0, 2]); np.floor_divide.outer(k, s + 1); np.divmod.outer(t, 2.5)
    at(np.negative, x, k); at(np.sqrt, abs(i), (k, k)); at(np.add, i, k, 0.75); at(np.maximum, i.astype('u1'), k, 300)
    at(np.subtract, x, (slice(None), k), t); at(np.multiply, x, 2, v[:8]); at(np.less, i, k, 4); at(np.add, m, k, m[0])
    at(np.ldexp, f, k, 2); at(np.remainder, f, k, 0.1)
    at(np.multiply, z, k[:0], 2); at(np.minimum, x, (k[:, None], s), x[0, :5]); at(np.divide, x, [0, 2], 3)
    """
)
CALLS += each("np.quantile(x, Q, 1, method='@'); np.nanpercentile(n, Q100, 1, method='@')", " ".join(Method.__args__))
CALLS += each(
    "np.@.reduce(x, 1); np.@.accumulate(v); np.@.reduceat(x, s, 1); at(np.@, x, k, x[0]); at(np.@, v, k, t)",
    "add subtract multiply fmax logaddexp",
)
CALLS += listed("np.arctan2.accumulate(v); at(np.arctan2, x, k, x[0]); at(np.arctan2, v, k, t)")
# The values decide a shape or a dtype.
EAGER = listed(
    """
    np.delete(v, k); np.delete(x, m[0], 1); np.insert(v, m[0], 1); np.add.reduceat(v, k * 5)
    np.minimum.reduceat(v, k * 5)
    np.polymul(s, s); np.polydiv(np.polymul(t, t), t); np.poly(np.concatenate([z, z.conj()])); np.roots(v[:1])
    np.sort(np.roots(np.poly(v[:3]))); np.sort(abs(np.roots(np.concatenate([t[:1] * 0, t * (t < 4)]))))
    at(np.exp, x, m)
    np.polyfit(t[:3], v[:3], 2, full=True)[:3]; np.histogram(v, 'sturges', (-1, 2)); np.histogram(v[:0], 'fd')
    """
) + each(
    "np.histogram_bin_edges(v, '@'); np.histogram_bin_edges(i, '@')", "auto doane fd rice scott sqrt stone sturges"
)
QUICK = ["np.digitize(f, t[1:3])", "np.unravel_index(k, (2, 3), 'F')", "np.insert(x, 2, v[:5], 1)"]


def inputs_of(text, make):
    return {name: make(ARRAYS[name]) for name in compile(text, "", "eval").co_names if name in ARRAYS}


def evaluate(text, xp, inputs):
    names = {"np": xp, "at": at, "inf": inf, "K": ARRAYS["k"], "Q": SHARES, "Q100": [100 * share for share in SHARES]}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return eval(text, names | inputs)


def assert_close(found, right, device):
    for item, wanted in zip(_trees.flatten(found)[0], map(np.asarray, _trees.flatten(right)[0]), strict=True):
        assert isinstance(item, float) or item.device == device
        item = np.asarray(item)
        assert (item.dtype, item.shape) == (wanted.dtype, wanted.shape)
        np.testing.assert_allclose(item + 0, wanted + 0, rtol=1e-12 * (item.dtype.kind in "fc"), atol=1e-13)


@pytest.mark.parametrize("text", [case(text, quick=text in QUICK) for text in CALLS + EAGER])
def test_a_call(text, device):
    right, tensors = evaluate(text, np, inputs_of(text, np.copy)), inputs_of(text, tiops.to_tensor)
    assert_close(evaluate(text, np, tensors), right, device)
    assert_close(found := evaluate(text, tiops, tensors), right, device)
    if text in CALLS and device == "cpu":
        assert_same_trees(tiops.jit(lambda inputs: evaluate(text, tiops, inputs))(tensors), found)


# Each reads a few scalars: a rank, a number of rows, or whether a value is 0.
READING = "polyfit", "reduceat", "polymul", "polydiv", "np.poly(z"
ON_HOST = "np.roots", "np.poly(x"  # by way of `eigvals`


@pytest.mark.full
@pytest.mark.gpu_only
@pytest.mark.parametrize("text", [text for text in CALLS if not any(name in text for name in ON_HOST)])
def test_nothing_is_copied_to_the_host(text, monkeypatch):
    tensors, read, to_array = inputs_of(text, tiops.to_tensor), [], tiops._tensor.host.to_array

    def watched(x, *arguments, **options):
        read.extend([x.size] * (x.device != "cpu"))
        return to_array(x, *arguments, **options)

    monkeypatch.setattr(tiops._tensor.host, "to_array", watched)
    costs = profile_of(evaluate, text, np, tensors)
    may_read = any(name in text for name in READING)
    assert set(read) <= ({1} if may_read else set())
    assert costs.waits <= 4 * may_read


@pytest.mark.full
@pytest.mark.parametrize(
    ("text", "error"),
    [
        *((text, IndexError) for text in listed("np.insert(t, k * 9, 1); np.delete(t, k[0] * 9); np.delete(t, 7)")),
        *(
            (text, IndexError)
            for text in listed("np.add.reduceat(t, k - 1); np.add.reduceat(t, [7]); np.insert(t, 8, 1)")
        ),
        ("at(np.maximum, t, k * 9, 1)", IndexError),
        *((text, TypeError) for text in listed("np.unravel_index(t, 9); np.polyfit(t, v, 1); np.less.reduce(t)")),
        ("np.histogram(t, 'auto', weights=t)", TypeError),
        *(
            (text, ValueError)
            for text in listed(
                """
                np.digitize(t, v); np.unravel_index(k, (2, 2)); np.ravel_multi_index((k, k), (9, 4)); np.lexsort((t, v))
                np.interp(t, t, v); np.interp(t, t, t, period=0); np.interp(t, t[:0], t[:0]); np.percentile(t, 101)
                np.quantile(t, 0.5, weights=t); np.quantile(t, 0.5, method='inverted_cdf', weights=t); np.vander(x)
                np.subtract.reduce(x, None); np.subtract.reduce(t[:0]); np.subtract.reduce(x, where=m)
                np.polyder(t, -1)
                np.histogramdd(x, (2, 2)); np.histogram2d(t, v); np.insert(t, k, v); np.power.accumulate(k - 3)
                """
            )
        ),
    ],
)
def test_an_error(text, error):
    with pytest.raises(error):
        evaluate(text, np, inputs_of(text, np.copy))
    with raises_once_run(error):
        evaluate(text, tiops, inputs_of(text, tiops.to_tensor))


@pytest.mark.full
def test_a_graph_refuses_what_it_cannot_hold():
    x, at = tiops.ones(9), tiops.to_tensor([0, 8, 0, 8, 0])
    with raises_once_run(ValueError, "overlap"):
        tiops.jit(tiops.add.reduceat)(x, at)
    with raises_once_run(ValueError, "first coefficient"):
        tiops.jit(tiops.roots)(tiops.arange(3.0))
    for function in lambda: tiops.delete(x, at), lambda: tiops.histogram(x, "auto"):
        with pytest.raises(tiops.TraceError, match="shape depends on the values"):
            tiops.jit(function)()


@pytest.mark.full
@pytest.mark.parametrize(("name", "step"), [("arctan2", math.atan2), ("power", math.pow)])
def test_folds_that_numpy_gets_wrong_with_avx512(name, step):
    x = np.random.default_rng(0).uniform(0.5, 1.5, (5, 20))
    right = np.array([[functools.reduce(step, part) for part in np.split(row, [12])] for row in x])
    for ufunc in getattr(np, name), getattr(tiops, name):
        np.testing.assert_allclose(ufunc.reduce(tiops.to_tensor(x[:, :12]), 1), right[:, 0], rtol=1e-12)
        np.testing.assert_allclose(ufunc.reduceat(tiops.to_tensor(x), [0, 12], 1), right, rtol=1e-12)

    def folds(x):
        return ufunc.reduce(x, 1), ufunc.reduceat(x, [0, 12], 1)

    assert_same_trees(tiops.jit(folds)(x), folds(tiops.to_tensor(x)))


@pytest.mark.full
def test_folds_past_a_threads_limit_of_turns():
    x, at = RNG.integers(-99, 99, 70_001, "i4"), RNG.integers(0, 3, 70_001)
    for text in "np.subtract.reduce(x)", "np.maximum.accumulate(x)", "at(np.subtract, x, i, x)":
        assert_same(evaluate(text, tiops, {"x": tiops.to_tensor(x), "i": at}), evaluate(text, np, {"x": x, "i": at}))


@pytest.mark.full
def test_a_product_that_no_slice_has_does_not_spoil_the_gradient():
    slopes = tiops.grad(lambda x: tiops.multiply.reduceat(x, np.arange(0, 64, 2)).sum())(tiops.full(64, 1e10))
    assert_same(slopes, np.full(64, 1e10, "f4"))


@pytest.mark.parametrize("count", [case(9, quick=True), case(1 << 14, quick=False)])
@pytest.mark.full_on_gpu
def test_interp_keeps_its_range_in_float32(count):
    x = np.linspace(-2e38, 2e38, count).astype("f4")
    for knots, values in np.float32([[[-3e38, 3e38], [1e-30, 3e-30]], [[-2e38, 2e38], [3e38, -3e38]]]):
        bound = 4 * np.spacing(abs(values).max())
        np.testing.assert_allclose(tiops.interp(x, knots, values), np.interp(x, knots, values), rtol=0, atol=bound)


@pytest.mark.full
def test_the_slopes_of_interp_at_knots_and_beyond_them():
    x, knots, values = np.float32([-inf, 0, 1, 3, 4]), np.float32([0, 1, 3]), np.float32([1, 3, 2])
    slopes = tiops.grad(lambda *inputs: tiops.interp(*inputs).sum(), (0, 1, 2))(x, knots, values)
    assert [part.tolist() for part in slopes] == [[0, 2, -0.5, -0.5, 0], [-2, 0.5, 0.5], [2, 1, 2]]


@pytest.mark.full
@pytest.mark.cpu_only
@pytest.mark.parametrize("length", [1, 2, 3, 4, 5, 16, 17, 1000])
def test_a_search_for_many_values(length):
    edges, x = np.sort(RNG.integers(0, 99, length)) / 1, np.resize([*range(-1, 101), nan], 1 << 14)
    for right in False, True:
        assert_same(tiops.digitize(x, edges, right), np.digitize(x, edges, right))


@pytest.mark.full
def test_a_fit_of_too_low_a_rank_warns():
    with pytest.warns(np.exceptions.RankWarning):
        tiops.polyfit(np.ones(4), np.arange(4.0), 1)
