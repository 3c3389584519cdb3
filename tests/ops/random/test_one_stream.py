"""Every draw has the same bits on every device, and as Metal source under fast math."""

import hashlib
import itertools
from contextlib import nullcontext
from fractions import Fraction

import mpmath
import numpy as np
import pytest
from helpers import FLOATS, WIDE, assert_same, case
from metal.replay import TOWARD_ZERO, as_metal
from ops.random import normals
from ops.random.test_generator import SEED, integers

import tiops
from tiops import _dtypes
from tiops._dispatch.apply import apply
from tiops._dispatch.kinds.elementwise import Elementwise
from tiops._math.random import variates
from tiops.random import Generator
from tiops.testing import ulp_error
from tiops.testing._references import draws

LONG = 2**14 + 3  # so that a thread takes four elements, and some are left


@pytest.fixture(params=["device", pytest.param("metal", marks=[pytest.mark.vulkan_only, pytest.mark.full])])
def also_as_metal(request):
    with as_metal(TOWARD_ZERO) if request.param == "metal" else nullcontext():
        yield


def ramp(size, dtype):
    """Return numbers in (0, 1) that every float holds."""
    return tiops.to_tensor(((np.arange(size) * 37 % 127 + 1) / 128).astype(dtype))


def dropped(dtype):
    tiops.seed(SEED)
    return tiops.nn.functional.dropout(ramp(999, dtype), 0.3)


DRAWS = {
    "bernoulli": lambda rng, dtype: rng.bernoulli(ramp(LONG, dtype)),
    "rand": lambda rng, dtype: rng.rand(LONG, dtype),
    "uniform": lambda rng, dtype: rng.uniform(-0.3, 7.1, 999, dtype),
    "randn": lambda rng, dtype: rng.randn(LONG, dtype),
    "normal": lambda rng, dtype: rng.normal(0.1, 0.7, 999, dtype),
    "dropout": lambda rng, dtype: dropped(dtype),
    "with_replacement": lambda rng, dtype: rng.multinomial(ramp(999, dtype), 999, True),
    "without_replacement": lambda rng, dtype: rng.multinomial(ramp(LONG, dtype), LONG),
}

# By dtype, in the order of FLOATS. These are a promise: a draw that no longer gives one is wrong.
DIGESTS = {
    "bernoulli": ("99be69b7", "71707b72", "e826af06", "42d493a2"),
    "rand": ("97eed0cb", "c380ab20", "a0a5e351", "d5e70067"),
    "uniform": ("917e8709", "cda03b1f", "c03d997c", "2071b4dd"),
    "randn": ("9aaf6ce2", "8e9bb91c", "17fa7d94", "8f1fbcf0"),
    "normal": ("466b4b3c", "e5a8f78e", "18e8dbb1", "7d1cb4ae"),
    "dropout": ("72b1c18b", "b9ca7427", "744eb35e", "3d883b4d"),
    "with_replacement": ("2d9ea1b8", "2d9ea1b8", "2d9ea1b8", "2d9ea1b8"),
    "without_replacement": ("943a2f12", "943a2f12", "943a2f12", "4ba567b6"),
}


def digest(name, dtype):
    return hashlib.sha256(DRAWS[name](Generator(SEED), dtype).numpy().tobytes()).hexdigest()[:8]


@pytest.mark.parametrize(
    ("name", "dtype"), [case(name, dtype, quick=(name, dtype) == ("randn", "f4")) for name in DRAWS for dtype in FLOATS]
)
def test_a_seed_gives_the_bits_that_it_always_has(name, dtype, also_as_metal):
    assert digest(name, dtype) == DIGESTS[name][FLOATS.index(dtype)]


def hard_bits(count):
    """Return words in every binade of the tail and of the middle, and around the ends of the polynomial's pieces."""
    rng = np.random.default_rng(0)
    small = rng.integers(0, 2**63, count, np.uint64) >> rng.integers(0, 64, count, np.uint64)
    ends = [int(2**63 * 2.0**-w / (1 + np.sqrt(1 - 2.0**-w))) for w in variates.STARTS[1:]]
    near = [end + step * max(end >> shift, 1) for end in ends for shift in (22, 50) for step in range(-9, 9)]
    powers = [2**k + step for k in range(1, 63) for step in (-2, 0)]
    return np.concatenate([small, ~small, np.uint64(near + powers), ~np.uint64(powers)])


def quantile_in_numpy(bits, dtype):
    return (normals.double_quantile if dtype == "f8" else normals.single_quantile)(bits)


def quantile_op(dtype, scalar):
    promote = lambda op, given: (tuple(given), dtype)  # noqa: E731
    return Elementwise(name="quantile", promote=promote, scalar={"u": scalar}, gradients={})


QUANTILES = {
    _dtypes.float32: quantile_op(
        _dtypes.float32, lambda bits: variates.single_quantile((bits >> 32).to("u32"), bits.to("u32"))
    ),
    _dtypes.float64: quantile_op(_dtypes.float64, variates.double_quantile),
}


@pytest.mark.full_on_gpu
@pytest.mark.parametrize("dtype", WIDE, ids=str)
def test_the_quantile_has_numpys_bits_where_no_seed_would_reach(dtype, also_as_metal):
    bits = hard_bits(20_000)
    assert_same(apply(QUANTILES[dtype], tiops.to_tensor(bits)), quantile_in_numpy(bits, dtype))


@pytest.mark.full
@pytest.mark.cpu_only
def test_the_quantile_is_accurate():
    bits = hard_bits(300)
    with mpmath.workprec(140):
        beyond = (mpmath.mpf(int(word) % 2**63 | 1) / 2**63 for word in bits)
        exact = [mpmath.sqrt(2) * mpmath.erfinv(1 - mass) for mass in beyond]
        found = quantile_in_numpy(bits, _dtypes.float64)
        assert max(abs(z - right) / np.spacing(z) for z, right in zip(found, exact, strict=True)) <= 3
    bits = hard_bits(100_000)
    assert ulp_error(quantile_in_numpy(bits, _dtypes.float32), quantile_in_numpy(bits, _dtypes.float64)).max() <= 4


@pytest.mark.vulkan_only
@pytest.mark.full
def test_fixed_point_breaks_ties_as_a_fused_multiply_add_does():
    q, t, term = np.int64([*itertools.product(range(-9, 9), [-(2**63), -(2**62), 2**62, 2**62 + 2**12], [20, 21])]).T
    op = Elementwise(name="sum", inputs=("q", "t", "term"), scalar={"u": variates._nearest_sum})
    expected = [round(Fraction(int(a) * int(b), 2**64) + int(c)) for a, b, c in zip(q, t, term, strict=True)]
    assert apply(op, *(tiops.to_tensor(x.astype(np.uint64)) for x in (q, t, term))).numpy().tolist() == expected
    assert normals.nearest_sum(q, t >> 12, term).tolist() == expected


def awkward_pairs(dtype):
    """Return every pair of some numbers from zero through the subnormals to the largest, many times over."""
    info = tiops.finfo(dtype)
    tiny, least, eps = float(info.smallest_normal), float(info.smallest_subnormal), float(info.eps)
    sizes = [0, least, 7 * least, tiny, tiny * (1 + 5 * eps), tiny * 37, tiny / eps, 2.0**-62, 0.3, float(info.max)]
    numbers = np.array([*sizes, *(-float(size) for size in sizes)]).astype(dtype)
    return np.tile(np.array([*itertools.product(numbers, numbers)], dtype), (20, 1)).T


EACH_FLOAT = [case(dtype, quick=dtype == "f4") for dtype in FLOATS]


@pytest.mark.parametrize("dtype", EACH_FLOAT)
def test_normal_rounds_twice_and_keeps_subnormals(dtype, also_as_metal):
    mean, std = awkward_pairs(dtype)
    std, wide = np.where(std < 0, -std, std), np.result_type(dtype, np.float32)
    z = normals.normal(SEED, 0, mean.shape, wide)
    with np.errstate(over="ignore", under="ignore"):
        expected = (mean.astype(wide) + std.astype(wide) * z).astype(dtype)
    assert_same(Generator(SEED).normal(*(tiops.to_tensor(x) for x in (mean, std))), expected)


@pytest.mark.parametrize("dtype", EACH_FLOAT)
def test_uniform_keeps_subnormals_and_the_signs_of_zeros(dtype, also_as_metal):
    low, high = awkward_pairs(dtype)
    low, high, wide = low[low <= high], high[low <= high], np.result_type(dtype, np.float32)
    u = draws.uniform(SEED, 0, low.shape, wide).astype(wide)
    with np.errstate(all="ignore"):
        expected = draws.between(u, low, high)
    assert ((low <= expected) & ((expected < high) | (low == high))).all()
    assert_same(Generator(SEED).uniform(*(tiops.to_tensor(x) for x in (low, high))), expected)


@pytest.mark.parametrize("dtype", [case(dtype, quick=dtype == "f4") for dtype in WIDE])
def test_a_race_is_run_over_the_whole_range_of_weights(dtype, also_as_metal):
    info = np.finfo(dtype)
    sizes = [info.smallest_subnormal * 9, info.smallest_normal, 1, info.max / 4, 0]
    weights = np.outer(np.array(sizes, dtype), np.linspace(1, 3, 12, dtype=dtype)).ravel()
    waits = [-mpmath.log1p(-mpmath.mpf(n) / 2**64) for n in integers(48, 2**64)]
    expected = sorted(range(48), key=lambda at: waits[at] / float(weights[at]))
    assert_same(Generator(SEED).multinomial(tiops.to_tensor(weights), 48), expected)
