"""`histogram` against NumPy's."""

import numpy as np
import pytest
from helpers import assert_same, launches_of

import tiops

RNG = np.random.default_rng(0)
DATA, WEIGHTS = np.float32(RNG.integers(-40, 41, (20, 30)) / 8), np.float32(RNG.integers(1, 9, (20, 30)))
ODD = np.float32([np.nan, np.inf, -np.inf, 0, 1, 1, 2])


def full(*values):
    return pytest.param(*values, marks=pytest.mark.full)


@pytest.mark.full_on_gpu
@pytest.mark.parametrize(
    ("data", "options"),
    [
        (DATA, {"bins": 20}),
        (DATA, {"bins": 8, "range": (-1, 3), "weights": WEIGHTS}),
        (ODD, {"bins": 2, "range": (0, 2)}),
        (np.float32([3, 3]), {"bins": 4}),
        full(DATA, {"bins": [-2, 0.125 + 1e-12, 1, 1, 4]}),
        full(DATA[:0], {"bins": 4}),
        full(np.int32(DATA), {"weights": np.int32(WEIGHTS)}),
        full(np.int64([2**60, 2**60 + 1]), {"bins": np.int64([0, 2**60 + 1, 2**61])}),
    ],
)
def test_counts_and_edges(data, options):
    right = np.histogram(data, **options)
    for function in tiops.histogram, tiops.jit(lambda x, **_: tiops.histogram(x, **options)):
        for found, wanted in zip(function(tiops.to_tensor(data), **options), right, strict=True):
            assert_same(found, wanted)


def test_elements_beside_the_edges():
    edges = tiops.histogram(DATA, 97, (-0.3, 1.1))[1].numpy()
    data = np.concatenate([edges, *(np.nextafter(edges, np.float32(side)) for side in (-9, 9))])
    assert_same(tiops.histogram(data, 97, (-0.3, 1.1))[0], np.histogram(data, edges)[0])


@pytest.mark.full
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_even_edges_have_numpys_bits(dtype):
    for count in 3, 97:
        data = RNG.normal(size=500).astype(dtype)
        data = np.concatenate([data, np.histogram_bin_edges(data, count)])
        for found, wanted in zip(tiops.histogram(data, count), np.histogram(data, count), strict=True):
            assert_same(found, wanted)


@pytest.mark.full
@pytest.mark.parametrize(("count", "dtype"), [(5, "f4"), (300, "f4"), (300, "c16"), (3000, "i4")])
def test_several_tiles_and_windows(count, dtype):
    """That is how a GPU divides the work, unless the bins are so many that it sorts."""
    data, weights = np.float32(RNG.normal(size=20_000)), RNG.integers(1, 9, 20_000).astype(dtype)
    assert_same(tiops.histogram(data, count, weights=weights)[0], np.histogram(data, count, weights=weights)[0])


@pytest.mark.full
@pytest.mark.gpu_only
def test_few_bins_need_no_sort():
    small, large = (launches_of(tiops.histogram, tiops.ones(size), 100, (0, 2)) for size in (10_000, 300_000))
    assert small == large


@pytest.mark.full
def test_density():
    edges = np.float32([-3, 0, 1, 5])
    found, right = (xp.histogram(DATA, edges, density=True)[0] for xp in (tiops, np))
    np.testing.assert_allclose(found.numpy(), right, rtol=1e-6)


@pytest.mark.cpu_only
@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (ODD, {}, "the range must be finite"),
        (DATA, {"range": (1, 0)}, "the range must be finite and ascend"),
        (DATA, {"range": (1,)}, "range must be a pair"),
        (np.float32([1, 1.0000001]), {}, "float32 cannot divide"),
        (DATA, {"bins": 0}, "bins must be positive"),
        (DATA, {"bins": "best"}, "has no rule 'best'"),
        (DATA, {"bins": np.float32([2, 1])}, "the edges must ascend"),
        (DATA, {"bins": [[1, 2]]}, "bins must be a count or a vector"),
        (DATA, {"weights": WEIGHTS[0]}, "weights of shape"),
    ],
)
def test_errors(data, options, message):
    with pytest.raises(ValueError, match=f"histogram: {message}"):
        tiops.histogram(data, **options)[0].numpy()
