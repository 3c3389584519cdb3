"""`convolve` and `correlate` against NumPy's. Small whole numbers make every order of a sum exact."""

import numpy as np
import pytest
from helpers import assert_same, case, largest_result

import tiops
from tiops._ops.reduce import convolution
from tiops.testing import check_grad

RNG = np.random.default_rng(0)
# The CPU's runs have 32 or 64 outputs, and take taps 32 at a time. A GPU's thread takes 1,024.
LENGTHS = [(1, 1), (5, 4), (4, 5), (4, 7), (6, 6), (300, 7), (40, 300), (331, 75), (1110, 1100)]


def whole(count, dtype):
    real, imag = RNG.integers(-3, 4, (2, count))
    return (real + 1j * imag if np.dtype(dtype).kind == "c" else real).astype(dtype)


@pytest.mark.parametrize("dtype", [case(name, quick=name == "f4") for name in ("f4", "f8", "c8", "i1", "u8", "?")])
def test_every_mode_and_length(dtype):
    for n, m in LENGTHS[3::2] if dtype == "f4" else LENGTHS:
        a, v = whole(n, dtype), whole(m, dtype)
        for name in "convolve", "correlate":
            for mode in "full", "same", "valid":
                found, right = (getattr(xp, name)(a, v, mode) for xp in (tiops, np))
                assert found.dtype == right.dtype
                np.testing.assert_array_equal(found, right)


@pytest.mark.full
def test_the_bits_do_not_depend_on_strides():
    a, v = (tiops.to_tensor(RNG.normal(size=count).astype("f4")) for count in (900, 120))
    assert_same(tiops.convolve(a[::-2], v[::3]), tiops.convolve(a[::-2].copy(), v[::3].copy()))


def test_an_infinity_reaches_only_its_own_sums():
    a, v = np.ones(200, "f4"), np.float32([1, np.inf, 1, 1])
    assert_same(tiops.convolve(a, v), np.convolve(a, v))


@pytest.mark.full
@pytest.mark.parametrize(("n", "m"), [(70_010, 70_000), (3900, 2100), (3000, 512)])
def test_long_sums(n, m, monkeypatch):
    """A GPU takes the first past a thread's limit of turns, and the second in two rounds."""
    monkeypatch.setattr(convolution, "_MOST_SHARES", 4000)
    a, v = RNG.random(n, "f4"), RNG.random(m, "f4")
    found, step = tiops.correlate(a, v).numpy(), n // 3000
    right = [np.dot(a[at : at + m].astype(float), v) for at in range(0, n - m + 1, step)]
    np.testing.assert_allclose(found[::step], right, rtol=8 * 2.0**-24)


def test_no_result_is_larger_than_the_answer():
    assert largest_result(tiops.convolve, tiops.ones(300), tiops.ones(7)) == 306


@pytest.mark.full
@pytest.mark.parametrize("mode", ["full", "same", "valid"])
def test_gradients(mode, device):
    for n, m in (7, 4), (4, 7):
        inputs = [whole(n, "c8"), whole(m, "c8")]
        assert check_grad(lambda a, v: tiops.correlate(a, v, mode), inputs, order=2, device=device) < 1e-5


@pytest.mark.cpu_only
@pytest.mark.parametrize("arguments", [([], [1]), ([[1]], [1]), ([1], [1], "most")])
def test_errors(arguments):
    with pytest.raises(ValueError, match="convolve: "):
        tiops.convolve(*arguments)
