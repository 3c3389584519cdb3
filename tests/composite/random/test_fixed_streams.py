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
    return hashlib.sha256(drawn(name).tobytes()).hexdigest()[:8]


# These are a promise: a draw that no longer gives one is wrong.
DIGESTS = {
    "beta": "2205cc47",
    "binomial": "b3c9ff31",
    "chisquare": "5bb831dd",
    "exponential": "ecd45fb7",
    "f": "409e8659",
    "gamma": "99cdbbc5",
    "geometric": "95309fa4",
    "gumbel": "a998d776",
    "hypergeometric": "df9a9556",
    "integers": "b0370626",
    "laplace": "8ec21b84",
    "logistic": "7948fb69",
    "lognormal": "aed6fd26",
    "logseries": "1f975aa8",
    "negative_binomial": "8ad1afa7",
    "noncentral_chisquare": "b41598dd",
    "noncentral_f": "03c85891",
    "normal": "0d76e8c9",
    "pareto": "148ee2f8",
    "poisson": "7dd1001f",
    "power": "2f5ee0dd",
    "random": "eae8a151",
    "rayleigh": "015fea79",
    "standard_cauchy": "b30d5788",
    "standard_exponential": "ddec42da",
    "standard_gamma": "6ead56c1",
    "standard_normal": "6880970f",
    "standard_t": "27d5c4bd",
    "triangular": "fbec01f3",
    "uniform": "90c774ec",
    "vonmises": "279d3f5e",
    "wald": "bbc6b394",
    "weibull": "b50a6a65",
    "zipf": "97dec1dc",
    "dirichlet": "bddec69a",
    "multinomial": "8d9269e8",
    "multivariate_hypergeometric": "ef742363",
    "multivariate_normal": "5d70a1ae",
    "standard_exponential:float32": "ed62fba1",
    "standard_normal:float32": "fc121954",
    "random:float32": "0a2ab6cd",
    "choice": "b7131d62",
    "choice:weights": "3bc961e0",
    "choice:race": "fa62ae5c",
    "choice:dense": "235deced",
    "choice:sparse": "7f1eb405",
    "permutation": "ae7f10cb",
    "permuted": "a5116150",
    "bytes": "6b42a6de",
}
FIRST_VALUES = {
    "beta": [0.9110951544122425, 0.20242759510792244, 0.5458554492524645],
    "binomial": [33, 30, 28],
    "chisquare": [1.3913328251236081, 0.40497423220463263, 2.289936475161831],
    "exponential": [4.20440696601642, 1.2314647341378444, 4.158264120777951],
    "f": [0.5558407713203894, 0.2367505774673106, 0.5929486656968955],
    "gamma": [2.991782440407137, 1.3357775018981577, 4.27409491400169],
    "geometric": [10, 3, 10],
    "gumbel": [-0.4859721444906917, 1.969885757803192, -0.4639010559382277],
    "hypergeometric": [19, 17, 16],
    "integers": [86, 13, 50],
    "laplace": [-1.818112604896529, 6.039240046188511, -1.7719697596580621],
    "logistic": [-2.9437638218511126, 1.3226587491762976, -2.891112896663538],
    "lognormal": [2.1032970183361623, 1.0073980801750555, 1.3278546213062636],
    "logseries": [3, 4, 3],
    "negative_binomial": [12, 8, 12],
    "noncentral_chisquare": [3.6514584446290876, 0.32607134574304203, 4.677054615143123],
    "noncentral_f": [0.928715089664426, 0.10608611461853686, 1.4876788229793092],
    "normal": [-0.025975510857426, -2.9705166055800003, -1.8657417073847142],
    "pareto": [1.0152323407529722, 0.22782476785506256, 0.9997936897811348],
    "poisson": [5, 4, 3],
    "power": [0.49622069861500906, 0.8144484670617461, 0.5000515828757535],
    "random": [0.1221868946594834, 0.5402450926755779, 0.1250386911481418],
    "rayleigh": [4.10093012182184, 2.219427614623054, 4.07836443726058],
    "standard_cauchy": [0.9652598982684252, 0.25839849389259884, 1.0004863255441432],
    "standard_exponential": [2.10220348300821, 0.6157323670689222, 2.0791320603889756],
    "standard_gamma": [0.45083178733812923, 0.010514077194169564, 0.020768678718105466],
    "standard_normal": [-0.512987755428713, -1.9852583027900002, -1.4328708536923571],
    "standard_t": [-0.44816088482491995, -3.8369534390754296, -2.2628838350223464],
    "triangular": [0.43165978271508665, 1.2963124297838147, 0.770674044872428],
    "uniform": [-0.6334393160215498, 0.6207352780267335, -0.6248839265555746],
    "vonmises": [-2.839396915323709, 3.052580576550558, 2.768807906314754],
    "wald": [2.3306586589567475, 0.3161090060349282, 0.4643578633702601],
    "weibull": [1.641029925640118, 0.7237601307570894, 1.6290011224240142],
    "zipf": [1, 1, 1],
    "dirichlet": [0.2726005198114156, 0.2976705534109752, 0.42972892677760915],
    "multinomial": [1, 3, 6],
    "multivariate_hypergeometric": [3, 8, 1],
    "multivariate_normal": [0.27452575894138187, 3.175835213212186, 0.5917895943224183],
}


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
