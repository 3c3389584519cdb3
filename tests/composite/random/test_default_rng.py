"""`default_rng`'s generator against NumPy's: its methods, shapes, errors and seeds; and under the transforms."""

import copy
import inspect
import json
import pickle

import numpy as np
import pytest
from composite.random.methods import ORDINARY, SCALARS
from helpers import assert_same, raises_once_run
from scipy import stats

import tiops
from tiops import static
from tiops.random import BitGenerator, Generator, NumPyGenerator, default_rng

NAMES = [name for name in dir(np.random.Generator) if name[0] != "_"]


def both():
    return default_rng(0), np.random.default_rng(0)


def doubles(*values):
    return [tiops.asarray(np.asarray(value, float)) for value in values]


@pytest.mark.cpu_only
def test_the_methods_and_their_signatures_are_numpys():
    def plain(function):
        return [(p.name, p.kind, p.default) for p in inspect.signature(function).parameters.values()]

    assert [name for name in dir(default_rng()) if name[0] != "_"] == NAMES
    assert plain(default_rng) == plain(np.random.default_rng)
    for name in set(NAMES) - {"bit_generator"}:
        assert plain(getattr(NumPyGenerator, name)) == plain(getattr(np.random.Generator, name)), name


def outcome(rng, call):
    try:
        result = np.asarray(eval(f"rng.{call}", {"rng": rng, "np": np, "nan": np.nan, "inf": np.inf}))
    except Exception as error:
        return type(error)
    return result.shape, result.dtype


@pytest.mark.full
@pytest.mark.cpu_only
@pytest.mark.parametrize("name", ORDINARY)
def test_shapes_and_dtypes(name):
    calls = [f"{name}(*{ORDINARY[name]}, size={size})" for size in (None, (), 0, 3, (2, 0), [2, 3], -1, 1.5)]
    if given := SCALARS.get(name):
        spread = [[[given[0]]] * 2, *([x] * 3 for x in given[1:])]
        calls += [f"{name}(*{spread}, size={size})" for size in (None, (2, 3), (4, 2, 3), (3, 3))]
    for call in calls:
        ours, theirs = (outcome(rng, call) for rng in both())
        assert ours == theirs, call


def with_odd_values(name):
    given = SCALARS[name]
    for at, usual in enumerate(given):
        odd = ["-1", "0", "1", "2", "10**9", "10**19"]
        for value in odd + ["-0.0", "1e-30", "nan", "inf", "-inf"] * isinstance(usual, float):
            for form in value, f"[{usual}, {value}]":
                yield f"{name}({', '.join(form if k == at else repr(x) for k, x in enumerate(given))})"


REFUSED = """
binomial(np.array([2.5]), 0.5); binomial(nan, 0.5); normal(np.array([1j])); normal("a"); normal([0, 1], [1, 2, 3])
uniform(-1e308, 1e308); triangular(1, 1, 1); hypergeometric(2, 2, 5); negative_binomial(1e18, 1e-3)
random(dtype=np.float16); standard_normal(dtype=int); standard_gamma(1, dtype=np.int32)
random(out=np.zeros(2, "f4")); random(3, out=np.zeros(2)); standard_gamma([1, 2], out=np.zeros(3))
integers(0); integers(3, 2, endpoint=True); integers(-1, 5, dtype=np.uint8); integers(257, dtype=np.uint8)
integers(256, dtype=np.uint8, endpoint=True); integers(3, dtype=bool); integers(5, dtype=float); integers([1, 5], 5)
integers(2**64 + 1, dtype=np.uint64); integers(np.array([0, 300]), 301, dtype=np.int8)
dirichlet([1, -1]); dirichlet([[1, 2]]); dirichlet(1); multinomial(-1, [1]); multinomial(3, []); multinomial(3, 0.5)
multinomial(3, [0.7, 0.7, 0]); multinomial(3, [nan, 1]); multinomial(3, [-0.1, 1]); multinomial([1, 2], [1], 3)
multivariate_hypergeometric([1, 2], 4); multivariate_hypergeometric([1, -2], 0); multivariate_hypergeometric([1], -1)
multivariate_hypergeometric([1.5], 1); multivariate_hypergeometric([[1]], 1); multivariate_hypergeometric([2], 1.5)
multivariate_hypergeometric([10**9], 1); multivariate_hypergeometric([1], 1, method="other")
multivariate_normal([0], [1]); multivariate_normal([[0]], [[1]]); multivariate_normal([0, 0], [[1]])
multivariate_normal([0], [[1]], method="qr"); multivariate_normal([0], [[1]], check_valid="no")
multivariate_normal([0], [[nan]]); multivariate_normal([0], np.array([[1j]]))
choice(0); choice(-1); choice([]); choice(2.5); choice(3, 4, False); choice(2, p=[1]); choice(2, p=[0.5, 0.4999])
choice(2, p=[1.5, -0.5]); choice(2, p=[nan, 1]); choice(2, p=[[0.5, 0.5]]); choice(3, 2, False, [1, 0, 0])
shuffle(3); shuffle([1, 2], axis=1); shuffle(np.broadcast_to(1, 3)); permuted([1, 2], out=[0, 0])
permuted([1, 2], out=np.zeros(3, int)); permuted([1.5], out=np.zeros(1, int))
"""
ACCEPTED = """
binomial(2.5, 0.5); integers(2.5); integers(0, 0, 0); integers(2**64, dtype=np.uint64); integers(2, dtype=bool)
integers([0, 2**63], 2**64, dtype=np.uint64); integers(np.uint8([1, 2]), 255, dtype=np.uint8, endpoint=True)
integers(5, dtype=int); integers([[1], [2]], [3, 4, 5], dtype="int16"); random(dtype=float); random(2, "f4")
random(out=np.zeros((2, 3))); standard_gamma([1, 2], dtype="f4", out=np.zeros((3, 2), "f4")); normal(np.float32([1]))
standard_exponential(2, method="inv"); dirichlet([]); dirichlet([0, 0]); dirichlet([2], 3); multinomial(3, [1], 2)
multinomial([[1], [2]], [[0.5, 0.5]] * 3, (4, 2, 3)); multivariate_hypergeometric([], 0, 2)
multivariate_hypergeometric([3], 2, method="count"); multivariate_normal([0], [[0]], (2, 3), method="eigh")
choice(5); choice([0.5, 1.5]); choice([], 0); choice(0, (2, 0)); choice(np.ones((2, 3, 4)), (5, 6), axis=1)
choice(np.ones((2, 3), "f4")); choice(3, 3, False, shuffle=False); choice(3, p=np.float32([1, 1, 1]) / 3)
choice(["a", "bc"], 3); choice(2**62, 3, False); permutation(0); permutation([[0.5, 1]], 1); permutation(["a", "b"])
permuted([[1, 2], [3, 4]]); permuted([["a", "b"]], axis=1); permuted([1, 2], out=np.zeros(2)); bytes(3); bytes(0)
"""


def split(calls):
    return calls.strip().replace("\n", "; ").split("; ")


@pytest.mark.cpu_only
def test_what_numpy_refuses_raises_its_error_at_once():
    rng, numpys = both()
    odd = [call for name in SCALARS for call in with_odd_values(name)]
    refused = [*split(REFUSED), *(call for call in odd if isinstance(outcome(numpys, call), type))]
    assert len(refused) > 400
    found = {call: (outcome(rng, call), outcome(numpys, call)) for call in refused}
    assert {call: pair for call, pair in found.items() if pair[0] is not pair[1] or isinstance(pair[0], tuple)} == {}
    assert rng.bit_generator.state["calls"] == 0


@pytest.mark.full
@pytest.mark.cpu_only
def test_what_numpy_accepts_is_accepted():
    calls = [*split(ACCEPTED), *(call for name in SCALARS for call in with_odd_values(name))]
    found = {call: [outcome(rng, call) for rng in both()] for call in calls}
    assert {call: pair for call, pair in found.items() if pair[0] != pair[1]} == {}


@pytest.mark.full
@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda rng: rng.poisson(*doubles([1, -1])), ValueError, "poisson: lam < 0"),
        (lambda rng: rng.uniform(*doubles([0, np.inf], [1, 1])), OverflowError, "uniform: high - low range"),
        (lambda rng: rng.triangular(np.zeros(2), *doubles([0, 2]), 1), ValueError, "mode > right"),
        (lambda rng: rng.integers(tiops.asarray([1, 5]), 5), ValueError, "low >= high"),
        (lambda rng: rng.integers(tiops.asarray([1, 300]), dtype="uint8"), ValueError, "high is out of bounds"),
        (lambda rng: tiops.jit(lambda x: rng.uniform(0, x))(-1.0), ValueError, "high - low < 0"),
        (lambda rng: rng.choice(2, p=doubles([0.5, 0.4])[0]), ValueError, "do not sum to 1"),
    ],
)
def test_a_tensor_is_checked_on_its_device(call, error, message):
    with raises_once_run(error, message):
        call(default_rng(0)).numpy()


@pytest.mark.full
@pytest.mark.cpu_only
def test_a_matrix_that_is_no_covariance():
    rng, mean = default_rng(0), np.zeros(2)
    for cov in [[1, 2], [2, 1]], [[1, 0.5], [0, 1]], [[-1, 0], [0, 1]], [[0, 1], [1, 0]]:
        with pytest.warns(RuntimeWarning, match="positive-semidefinite"):
            rng.multivariate_normal(mean, cov)
        with pytest.raises(ValueError, match="positive-semidefinite"):
            rng.multivariate_normal(mean, cov, check_valid="raise")
        with pytest.raises(ValueError, match="positive-semidefinite"):
            tiops.jit(rng.multivariate_normal)(*doubles(mean, cov))
        assert np.isfinite(rng.multivariate_normal(mean, cov, check_valid="ignore").numpy()).all()
    with pytest.raises(np.linalg.LinAlgError):
        rng.multivariate_normal(mean, np.ones((2, 2)), method="cholesky")


@pytest.mark.cpu_only
def test_seeds():
    def key(seed):
        return default_rng(seed).bit_generator.state["key"]

    assert key(5) == key(np.uint8(5)) == key([5]) == key(np.random.SeedSequence(5)) == key(tiops.asarray(5))
    assert key(np.random.default_rng(5)) == key(np.random.PCG64(5))
    shared, parent = np.random.default_rng(1), Generator(1)
    seeds = [None, None, 0, 1, 2**64, 2**200, [1, 2], [2, 1], np.random.RandomState(0), shared, shared, parent, parent]
    seeds += np.random.SeedSequence(1).spawn(3)[2:]
    assert len(set(map(key, seeds))) == len(seeds)
    rng, bits = default_rng(0), BitGenerator(0)
    assert default_rng(rng) is rng
    assert default_rng(bits).bit_generator is bits
    for seed, error in (-1, ValueError), (1.5, TypeError), ("seed", TypeError), ([1, -1], ValueError):
        for make in default_rng, np.random.default_rng:
            with pytest.raises(error):
                make(seed)


@pytest.mark.cpu_only
def test_state_copies_and_children():
    rng = default_rng(3)
    rng.poisson(4.0, 5)
    state, stored = json.dumps(rng.bit_generator.state), pickle.dumps(rng)
    twins = [pickle.loads(stored), copy.deepcopy(rng), default_rng()]
    twins[-1].bit_generator.state = json.loads(state)
    children = rng.spawn(2) + rng.spawn(1)
    draws = [tuple(each.poisson(1e9, 5).tolist()) for each in (rng, *children)]
    assert len(set(draws)) == 4
    for twin in twins:
        assert [tuple(each.poisson(1e9, 5).tolist()) for each in (twin, *twin.spawn(3))] == draws
    assert b"tiops._" not in stored


@pytest.mark.full
def test_shuffles_and_out_write_in_place():
    order, rows = default_rng(0).permutation(6).numpy(), np.arange(12).reshape(2, 6)
    for x in rows.copy(), tiops.asarray(rows, copy=True):
        assert default_rng(0).shuffle(x, axis=1) is None
        assert_same(x, rows[:, order])
        assert default_rng(0).permuted(x, axis=1, out=x) is x
        assert_same(np.sort(np.asarray(x)), rows)
    default_rng(0).shuffle(words := list("abcdef"))
    assert words == ["abcdef"[at] for at in order]
    for out in np.zeros(5), tiops.zeros(5, "float64"):
        assert default_rng(0).random(out=out) is out
        assert_same(out, default_rng(0).random(5))


@pytest.mark.full_on_gpu
def test_a_jitted_function_draws_afresh_what_eager_calls_do():
    def step(rng, lam):
        return tiops.roll(rng.poisson(lam[::-1] * 2), 1) + 1

    (lam,), ours, eager, jitted = doubles(np.arange(40)), default_rng(0), default_rng(0), tiops.jit(step)
    for _ in range(3):
        assert_same(jitted(ours, lam), step(eager, lam))


@pytest.mark.full
@pytest.mark.cpu_only
@pytest.mark.parametrize("name", ORDINARY)
def test_every_distribution_in_a_loop_and_in_a_batch(name):
    def draw(rng, size=3):
        return getattr(rng, name)(*ORDINARY[name], size=size)

    rng, eager = default_rng(0), default_rng(0)
    _, steps = tiops.scan(lambda carry, _: (carry, draw(rng)), tiops.zeros(()), tiops.zeros(4))
    assert_same(steps, tiops.stack([draw(eager) for _ in range(4)]))
    assert rng.bit_generator.state == eager.bit_generator.state
    batch = tiops.vmap(lambda: draw(rng), axis_size=5)()
    assert_same(batch, draw(eager, (5, 3))) if name in SCALARS else assert_same(batch[0], draw(eager))


@pytest.mark.full
def test_a_loop_that_is_one_kernel_makes_the_same_attempts():
    rng, eager, (x,) = default_rng(0), default_rng(0), doubles(np.arange(40))
    found = tiops.fori_loop(0, 5, lambda _, x: rng.poisson(x + 1).astype("float64"), x)
    for _ in range(5):
        x = eager.poisson(x + 1).astype("float64")
    assert_same(found, x)


@pytest.mark.full
@pytest.mark.cpu_only
def test_a_static_program_with_a_free_size():
    rng, eager, values = default_rng(0), default_rng(0), np.linspace(0.5, 2, 6)
    tiops.enable_static()
    try:
        with static.program_guard(program := static.Program()):
            x = static.data("x", [None], "float64")
            out = [rng.beta(x, 2.0), rng.gamma(3.0, size=x.shape), rng.multinomial(9, [0.5, 0.5], x.shape)]
    finally:
        tiops.disable_static()
    for _ in range(2):
        expected = eager.beta(values, 2.0), eager.gamma(3.0, size=6), eager.multinomial(9, [0.5, 0.5], 6)
        for found, right in zip(
            static.Executor().run(program, feed={"x": values}, fetch_list=out), expected, strict=True
        ):
            assert_same(found, right)


LAWS = {
    "beta": stats.beta,
    "chisquare": stats.chi2,
    "exponential": lambda scale: stats.expon(0, scale),
    "f": stats.f,
    "gamma": lambda a, scale: stats.gamma(a, 0, scale),
    "gumbel": stats.gumbel_r,
    "lognormal": lambda mean, sigma: stats.lognorm(sigma, 0, np.exp(mean)),
    "noncentral_chisquare": stats.ncx2,
    "noncentral_f": stats.ncf,
    "normal": stats.norm,
    "pareto": stats.lomax,
    "power": stats.powerlaw,
    "rayleigh": lambda scale: stats.rayleigh(0, scale),
    "standard_gamma": stats.gamma,
    "standard_t": stats.t,
    "triangular": lambda left, mode, right: stats.triang((mode - left) / (right - left), left, right - left),
    "uniform": lambda low, high: stats.uniform(low, high - low),
    "wald": lambda mean, scale: stats.invgauss(mean / scale, 0, scale),
    "weibull": stats.weibull_min,
}


@pytest.mark.full
@pytest.mark.cpu_only
@pytest.mark.parametrize("name", LAWS)
def test_a_gradient_is_that_of_the_expectation(name):
    given, count, levels = np.array(SCALARS[name]), 2**15, (np.arange(2000) + 0.5) / 2000

    def total(*parameters):
        x = getattr(default_rng(0), name)(*parameters)
        return (1 / (1 + x * x)).sum()

    gradients = tiops.grad(total, tuple(range(len(given))))(*doubles(*np.outer(given, np.ones(count))))
    for step, each in zip(np.eye(len(given)) * 1e-4, gradients, strict=True):
        above, below = (
            np.mean(1 / (1 + LAWS[name](*moved).ppf(levels) ** 2)) for moved in (given + step, given - step)
        )
        assert abs(each.numpy().mean() - (above - below) / 2e-4) < 5 * each.numpy().std() / count**0.5


@pytest.mark.full
@pytest.mark.cpu_only
@pytest.mark.parametrize("name", ["gamma", "wald"])
def test_implicit_gradients_keep_the_quantile_to_second_order(name):
    def draw(a):
        return getattr(default_rng(0), name)(a, 2.0)

    (a,), h = doubles([1.25, 2, 5, 40]), 1e-3
    level = LAWS[name](a.numpy(), 2).cdf(draw(a).numpy())
    below, at, above = (LAWS[name](a.numpy() + step, 2).ppf(level) for step in (-h, 0, h))
    first = tiops.grad(lambda a: draw(a).sum())
    for slope in first(a), tiops.jit(first)(a), tiops.jvp(draw, [a], [tiops.ones_like(a)])[1]:
        np.testing.assert_allclose(slope, (above - below) / (2 * h), 1e-5)
    np.testing.assert_allclose(tiops.grad(lambda a: first(a).sum())(a), (above - 2 * at + below) / h**2, 1e-3, 1e-6)


@pytest.mark.full
@pytest.mark.cpu_only
def test_a_gradient_through_a_batched_loop():
    def walk(a, looped):
        rng, x = default_rng(0), a
        if looped:
            return tiops.vmap(lambda x: tiops.fori_loop(0, 3, lambda _, x: rng.gamma(x + 1), x))(x).sum()
        for _ in range(3):
            x = rng.gamma(x + 1)
        return x.sum()

    (a,) = doubles([0.5, 2, 5])
    np.testing.assert_allclose(tiops.grad(walk)(a, True), tiops.grad(walk)(a, False), 1e-12)


@pytest.mark.full
@pytest.mark.cpu_only
def test_other_gradients():
    mean, cov = map(np.array, ORDINARY["multivariate_normal"])
    tiops.testing.check_grad(lambda mean, cov: default_rng(0).multivariate_normal(mean, cov, 2, "ignore"), [mean, cov])
    tiops.testing.check_grad(lambda mu: default_rng(0).vonmises(mu, 4.0), [mean])
    tiops.testing.check_grad(lambda x: default_rng(0).choice(default_rng(1).permuted(x), 5), [cov])
    found = tiops.grad(lambda alpha: default_rng(0).dirichlet(alpha, 2**15)[:, 0].mean())(*doubles([0.5, 2, 1.5]))
    np.testing.assert_allclose(found, [3.5 / 16, -0.5 / 16, -0.5 / 16], 0.05)
    with pytest.raises(tiops.GradientError):
        tiops.grad(lambda kappa: default_rng(0).vonmises(0, kappa).sum())(*doubles(mean))
    with pytest.raises(ValueError, match="no gradient in nonc"):
        tiops.grad(lambda nonc: default_rng(0).noncentral_chisquare(0.5, nonc).sum())(*doubles(mean))


@pytest.mark.cpu_only
def test_a_0d_tensor_serves_where_numpy_has_a_scalar():
    count = tiops.asarray(5)
    assert_same(default_rng(0).permutation(count), default_rng(0).permutation(5).numpy())
    assert default_rng([count, 2]).bit_generator.state == default_rng([5, 2]).bit_generator.state


@pytest.mark.cpu_only
def test_none_is_no_parameter():
    with pytest.raises(TypeError, match="normal: scale must be made of float64 numbers, got None"):
        default_rng(0).normal(0, None)


@pytest.mark.full
@pytest.mark.cpu_only
def test_a_shape_that_draws_only_zeros_has_no_slope():
    (alpha,) = doubles([2, 0, 1e-200, 1])
    found = tiops.grad(lambda alpha: default_rng(0).dirichlet(alpha, 2**13)[:, 0].mean())(alpha)
    np.testing.assert_allclose(found, [1 / 9, 0, 0, -2 / 9], 0.05)
