"""`default_rng`'s draws have the same bits on every device, as Metal source, and in every release."""

import hashlib

import numpy as np
import pytest
from composite.random.methods import ORDINARY, SCALARS, VECTORS
from helpers import assert_same, case
from ops.random.test_one_stream import also_as_metal  # noqa: F401

import tiops
from tiops.random import default_rng

SHAPES = [5e-324, 1e-300, 1e-9, 0.01, 0.5, 1, 1.5, 7, 1e3, 1e9, 1e17, 1e40, 1e300]
CHANCES = [1e-310, 1e-18, 1e-12, 1e-3, 0.3, 0.5, 0.75, 0.999, 1 - 1e-12, 1 - 2.0**-53]
PLACES = [0, -1e-310, 3, -1e300, 0.1]
# Lengths with no common factor bring every value together with every other.
SPREADS = {
    **dict.fromkeys(("beta", "f", "gamma", "wald", "noncentral_chisquare"), (SHAPES, SHAPES[:-1])),
    **dict.fromkeys(("gumbel", "laplace", "logistic", "lognormal", "normal"), (PLACES, SHAPES)),
    **dict.fromkeys(("chisquare", "exponential", "pareto", "power", "rayleigh", "weibull"), (SHAPES,)),
    **dict.fromkeys(("standard_gamma", "standard_t"), (SHAPES,)),
    **dict.fromkeys(("random", "standard_cauchy", "standard_exponential", "standard_normal"), ()),
    "binomial": ([0, 1, 2, 10, 1000, 10**7, 10**12, 2**53 + 1, 2**63 - 1], [0, 1, *CHANCES[1:]]),
    "geometric": ([*CHANCES, 1],),
    "hypergeometric": ([0, 1, 30, 10**5, 10**9 - 1], [10**9 - 1, 10**8, 10**8 + 7], [0, 1, 9, 10**4, 10**6, 10**8, 40]),
    "integers": ([-(2**63), -5, 0], [1, 7, 2**40, 2**63 - 1]),
    "logseries": ([0, *CHANCES],),
    "negative_binomial": (SHAPES[:9], CHANCES[2:]),
    "noncentral_f": (SHAPES, SHAPES[:-1], [0, 0.5, 3, 1e6, 1e20]),
    "poisson": ([0, *SHAPES[:-2], 30.5, 9e18],),
    "triangular": ([-1e100, -1, 0], [0], [1e-310, 2]),
    "uniform": ([-1e100, -1, 0], [1e-310, 2]),
    "vonmises": (PLACES, [0, *SHAPES]),
    "zipf": ([1 + 2.0**-52, 1 + 1e-9, 1.01, 1.5, 2, 9, 60, 1e300],),
}
COUNT = 4001
ITEMS = np.arange(1000)
OTHERS = {
    "standard_exponential:float32": lambda rng: rng.standard_exponential(COUNT, np.float32),
    "standard_normal:float32": lambda rng: rng.standard_normal(COUNT, np.float32),
    "random:float32": lambda rng: rng.random(COUNT, np.float32),
    "choice": lambda rng: rng.choice(1000, 500),
    "choice:weights": lambda rng: rng.choice(1000, 500, p=ITEMS / ITEMS.sum()),
    "choice:race": lambda rng: rng.choice(1000, 500, False, ITEMS / ITEMS.sum()),
    "choice:dense": lambda rng: rng.choice(1000, 500, False),
    "choice:sparse": lambda rng: rng.choice(1000, 100, False),
    "permutation": lambda rng: rng.permutation(1000),
    "permuted": lambda rng: rng.permuted(ITEMS.reshape(10, 100), axis=1),
    "bytes": lambda rng: np.frombuffer(rng.bytes(99), np.uint8),
}


def drawn(name):
    rng = default_rng(2026)
    if name in OTHERS:
        return np.asarray(OTHERS[name](rng))
    given = VECTORS.get(name) or [np.resize(values, COUNT) for values in SPREADS[name]]
    return getattr(rng, name)(*given, size=COUNT).numpy()


def digest(name):
    values = drawn(name)
    return hashlib.sha256(np.where(values == values, values, 0).tobytes()).hexdigest()[:8]  # NaNs' signs may differ


# These are a promise: a draw that no longer gives one is wrong.
DIGESTS = {}
FIRST_VALUES = {}


@pytest.mark.usefixtures("also_as_metal")
@pytest.mark.parametrize("name", [case(name, quick=name == "poisson") for name in (*ORDINARY, *OTHERS)])
def test_a_seed_gives_the_bits_that_it_always_has(name):
    assert digest(name) == DIGESTS[name]


@pytest.mark.cpu_only
@pytest.mark.parametrize("name", [case(name, quick=name in ("gamma", "poisson")) for name in ORDINARY])
def test_the_first_values(name):
    assert getattr(default_rng(0), name)(*ORDINARY[name], size=3).numpy().ravel()[:3].tolist() == FIRST_VALUES[name]


@pytest.mark.full
@pytest.mark.cpu_only
@pytest.mark.parametrize("name", [name for name in SCALARS if SCALARS[name]])
def test_numbers_arrays_tensors_and_traced_numbers_draw_alike(name):
    def twice(*given, size=(50, 7)):
        rng = default_rng(0)
        return tiops.stack([getattr(rng, name)(*given, size=size) for _ in range(2)])

    given = SCALARS[name]
    expected = twice(*given)
    assert_same(twice(*(np.full(7, x) for x in given)), expected)
    assert_same(twice(*(tiops.asarray(np.full((7, 50), x)).T for x in given), size=None), expected)
    assert_same(tiops.jit(twice)(*given), expected)


@pytest.mark.cpu_only
@pytest.mark.parametrize("size", [case(size, quick=size == 257) for size in (1, 15, 129, 256, 257, 5000, 300_001)])
def test_an_element_does_not_depend_on_how_many_there_are(size):
    """The CPU's queue has 256 places, and threads share a long draw."""
    lam = np.resize([0.1, 4, 1e6], 400_000)
    assert_same(default_rng(0).poisson(lam[:size]), default_rng(0).poisson(lam)[:size])
