"""The GPU's transforms at the edges of their stages, tiles and passes: errors, range, launches and tables."""

import itertools

import numpy as np
import pytest
import scipy.fft
from helpers import COMPLEXES, assert_same, case, profile_of
from metal.replay import AWAY_FROM_ZERO, TOWARD_ZERO, as_metal

import tiops
from tiops import fft
from tiops._backends.gpu import schedule
from tiops._backends.gpu.fft import plan, tables

pytestmark = pytest.mark.gpu_only

BOUND = 8  # of a row's error in the 2-norm, over the result's norm, in unit roundoffs
# Each kind of stage; a chirp in a small tile and in a full one; several passes; a chirp in a pass; a prime over a tile.
LENGTHS = [1, 2, 7, 8, 60, 1000, 1922, 2048, 37, 1031, 2039, 4096, 2310, 3 * 683, 2053]


def noise(shape, dtype, seed=0):
    parts = np.random.default_rng(seed).normal(size=(*shape, 2))
    return (parts @ [1, 1j] if np.dtype(dtype).kind == "c" else parts[..., 0]).astype(dtype)


def signals(n, dtype):
    """Noise, and what piles up in one term at each point on the way: an impulse, a constant, a tone and chirps."""
    k, rows = np.arange(n), noise((2, n), dtype, n)
    turns = [0 * k, k * (n // 3) % n / n, k * k % (2 * n) / (2 * n), -(k * k) % (2 * n) / (2 * n)]
    uneven = rows[1] * 2.0 ** np.random.default_rng(n).integers(-40, 40, n)
    full = (2 - np.finfo(dtype).eps) * (1 + 1j) + 0 * k
    return np.stack([rows[0], uneven, k == n // 2, full, *np.exp(2j * np.pi * np.stack(turns))]).astype(dtype)


def errors(found, name, x, *arguments, over=-1, **options):
    """Return the error of each row in unit roundoffs, against SciPy's result in long doubles."""
    wide = x.astype(np.clongdouble if x.dtype.kind == "c" else np.longdouble)
    exact = getattr(scipy.fft, name)(wide, *arguments, **options)
    assert found.shape == exact.shape
    largest = np.abs(exact).max(over, keepdims=True)
    miss, size = (np.sqrt((np.abs(part / largest) ** 2).sum(over)) for part in (found - exact, exact))
    unit = np.finfo(x.dtype).eps / 2
    return miss / size / unit - BOUND * np.finfo(np.longdouble).eps / 2 / unit  # they may be no longer than doubles


def check(name, x, *arguments, view=lambda x: x, over=-1, **options):
    found = getattr(fft, name)(view(tiops.to_tensor(x)), *arguments, **options).numpy()
    assert errors(found, name, view(x), *arguments, over=over, **options).max() <= BOUND, (name, x.shape, arguments)


@pytest.mark.parametrize(
    ("dtype", "n"),
    [case(dtype, n, quick=dtype == tiops.complex64 and n in (60, 2048, 4096)) for dtype in COMPLEXES for n in LENGTHS],
)
def test_a_length(dtype, n):
    check("fft", signals(n, dtype))


@pytest.mark.full
@pytest.mark.parametrize("dtype", COMPLEXES, ids=str)
def test_many_lengths(dtype):
    for n in *range(1, 41), *range(41, 2100, 97), 29**2, 3**7, 17**4, 257**2, 10_007:
        check("ifft", signals(n, dtype))


@pytest.mark.full
@pytest.mark.parametrize("dtype", COMPLEXES, ids=str)
@pytest.mark.parametrize("n", [1000, 1021, 2048, 10_007, 1 << 20])
def test_noise_has_no_more_error_than_in_scipy(dtype, n):
    x = noise((-(-8192 // n), n), dtype)
    ours, theirs = errors(np.stack([fft.fft(x).numpy(), scipy.fft.fft(x)]), "fft", np.stack([x, x])).mean(-1)
    print(f"\n{dtype}, {n} points: {ours:.1f} units; SciPy {theirs:.1f}")
    assert ours <= theirs + 0.3


@pytest.mark.full
@pytest.mark.parametrize("dtype", COMPLEXES, ids=str)
@pytest.mark.parametrize("n", [74, 75, 4100, 2053, 2 * 2053])
def test_each_function_pads_and_cuts(dtype, n):
    z = noise((2, n + 3), dtype)
    for name, size in itertools.product(("ifft", "irfft", "hfft", "rfft", "ihfft"), (n // 3, n + 3)):
        x = z.real.copy() if name in ("rfft", "ihfft") else z
        check(name, x, n, view=lambda x, size=size: x[:, :size], norm="ortho")
    for name, type_ in itertools.product(("dct", "idst"), (1, 2, 3, 4)):
        check(name, z.real.copy(), type_, n, view=lambda x: x[:, 9:])


@pytest.mark.full
@pytest.mark.parametrize("dtype", COMPLEXES, ids=str)
def test_any_axis_and_strides(dtype):
    views = [lambda x: x, lambda x: x.T, lambda x: x[::-1, 1:, ::2, ::-3, 1:], lambda x: x[1:, :1, :, 2:3].real]
    for view, axis in itertools.product(views, (0, 2, 4)):
        check("fft", noise((3, 4, 37, 7, 6), dtype), None, axis, view=view, over=axis)
    for view, axis in (lambda x: x, 1), (lambda x: x.T[::2, ::-1], 1), (lambda x: x.swapaxes(1, 2)[:, 1:], 2):
        check("fft", noise((2, 2100, 3), dtype), None, axis, view=view, over=axis)
    row = noise((12,), dtype)
    assert_same(fft.fft(tiops.broadcast_to(row, (300, 12))), np.broadcast_to(fft.fft(row).numpy(), (300, 12)))
    for name, sizes in itertools.product(("ifftn", "irfftn"), ((7, 8, 41), (2, 2100, 3))):
        check(name, noise((5, 2, 37, 9), dtype), sizes, (3, 0, 2), over=(0, 2, 3))


@pytest.mark.full
@pytest.mark.parametrize("dtype", COMPLEXES, ids=str)
@pytest.mark.parametrize("n", [60, 37, 4096])
def test_the_bits_depend_on_neither_the_batch_nor_the_strides(dtype, n):
    x = noise((5, n), dtype) * np.float32(10) ** np.arange(-20, 30, 10, dtype="float32")[:, None]
    together = fft.fft(x).numpy()
    assert_same(fft.fft(x[3]), together[3])
    assert_same(fft.fft(x.T.copy(), axis=0), together.T)


@pytest.mark.parametrize(
    ("dtype", "n"),
    [case(dtype, n, quick=(dtype, n) == (tiops.complex64, 60)) for dtype in COMPLEXES for n in (60, 1031, 4096, 2053)],
)
def test_the_whole_range(dtype, n):
    """Each of these results is in range, though a sum of the inputs is not, or their digits are subnormal."""
    limits, x = np.finfo(dtype), noise((n,), dtype)
    x /= np.abs(x).max()
    check("ifft", np.stack([x * limits.max, np.ones_like(x) * limits.max * 0.99]))
    spectrum = scipy.fft.fft(x)
    check("fft", np.stack([x * (limits.max / np.abs(spectrum).max() * 0.99), x * limits.tiny * 2**16]))
    check("ifft", x * limits.max * 0.3, norm="ortho")
    if n <= 2048:
        found, exact = (np.asarray(module.fft(x * limits.tiny / 4096)) for module in (fft, scipy.fft))
        assert np.abs(found - exact).max() <= np.abs(exact).max() * 0.01
        assert np.isposinf(fft.fft(np.full(n, limits.max, dtype))[0].real.item())


@pytest.mark.parametrize(
    ("dtype", "n"),
    [case(dtype, n, quick=(dtype, n) == (tiops.complex64, 60)) for dtype in COMPLEXES for n in (60, 37, 4096, 2053)],
)
def test_a_nan_or_an_infinity_spoils_its_row_and_no_other(dtype, n):
    x = noise((5, n), dtype)
    x[4] = 0
    clean = fft.fft(x).numpy()
    x[0, -1], x[1, 0], x[3, 7] = np.nan, np.inf, complex(1, -np.inf)
    found = fft.fft(x).numpy()
    assert np.isnan(found[[0, 1, 3]].view(x.real.dtype)).all()
    assert_same(found[2], clean[2])
    assert not found[4].any()


@pytest.mark.full
@pytest.mark.parametrize("dtype", COMPLEXES, ids=str)
@pytest.mark.parametrize("n", [74, 2 * 2053])
def test_a_term_that_is_its_own_mirror_image_is_real(dtype, n):
    half = fft.rfft(noise((n,), dtype).real).numpy().copy()
    assert half[0].imag == half[-1].imag == 0
    clean = fft.irfft(half)
    half.imag[[0, -1]] = 1e30, np.nan
    assert_same(fft.irfft(half), clean)


@pytest.mark.full
def test_a_batch_that_takes_several_launches(monkeypatch):
    monkeypatch.setattr(schedule, "MOST_OPERATIONS", 1)
    x = noise((3, 23, 2, 401), "complex64")
    check("fft", x, view=lambda x: x[::2, ::2, :, 1:])
    assert profile_of(fft.fft, tiops.to_tensor(x)[::2, ::2, :, 1:]).launches > 1


@pytest.mark.full
@pytest.mark.parametrize("dtype", COMPLEXES, ids=str)
def test_small_whole_numbers_are_exact(dtype):
    for x, spectrum in ([1, 2, 3, 4], [10, -2 + 2j, -2, -2 - 2j]), ([1] * 3, [3, 0, 0]), ([1] * 64, [64] + [0] * 63):
        np.testing.assert_array_equal(fft.fft(np.array(x, dtype)).numpy(), spectrum)


@pytest.mark.full
@pytest.mark.vulkan_only
@pytest.mark.parametrize("dtype", COMPLEXES, ids=str)
@pytest.mark.parametrize("lean", [TOWARD_ZERO, AWAY_FROM_ZERO])  # which is also the order of the threads
def test_the_metal_source(dtype, lean):
    with as_metal(lean):
        for n in 120, 2048, 37, 2039, 2310:
            check("fft", signals(n, dtype)[:4])
        check("dct", noise((41, 70), dtype), axis=0, over=0)
        test_the_whole_range(dtype, 60)
        test_a_nan_or_an_infinity_spoils_its_row_and_no_other(dtype, 37)


@pytest.mark.parametrize(
    ("name", "shape", "dtype", "launches"),
    [
        case("fft", (3, 2048), "complex64", 1, quick=True),
        case("rfft2", (12, 20), "float32", 2, quick=True),
        *(case(name, (3, 2039), "float64", 1, quick=False) for name in ("fft", "ifft", "rfft", "ihfft", "dct", "idst")),
        *(case(name, (3, 1025), "complex128", 1, quick=False) for name in ("irfft", "hfft")),
        *(case("fft", (1 << 20,), dtype, 3, quick=False) for dtype in COMPLEXES),
        case("fft", (2053,), "complex128", 4, quick=False),
    ],
)
def test_launches(name, shape, dtype, launches):
    costs = profile_of(getattr(fft, name), tiops.zeros(shape, dtype))
    assert (costs.launches, costs.copies, costs.waits) == (launches, 0, 0)


def test_padding_strides_and_a_gradient_cost_no_launch():
    x = tiops.zeros((9, 5, 7), "complex64")
    _, pullback = tiops.vjp(lambda x: fft.ifft(x, 9, 1), x)
    for work in lambda: fft.hfft(x.T[::2, 1:], 60, 1), lambda: tiops.jit(fft.fft)(x), lambda: tiops.vmap(fft.fft, 1)(x):
        costs = profile_of(work)
        assert (costs.launches, costs.copies, costs.waits) == (1, 0, 0)
    assert profile_of(pullback, tiops.zeros((9, 9, 7), "complex64")).copies == 0


def test_the_passes_of_any_length():
    def passes(n):
        return len(plan.steps_of(plan.Transform(0, n, n, plan.Side(), plan.Side())))

    assert {*map(passes, range(1, 2049))} == {1}
    assert max(map(passes, [*range(2049, 1 << 20, 1009), 17**4 * 12, 1 << 20, (1 << 20) - 3])) == 4


def test_tables_are_kept_within_a_bound(monkeypatch):
    x = tiops.ones(2048)
    tiops.empty_cache()
    before = tiops.memory_stats()["in_use"]
    monkeypatch.setattr(tables, "MOST_BYTES", 40 << 10)  # two of these tables
    with tiops.profile(synchronize=False) as costs:
        for n in 2048, 2000, 2048, 2016, 2048, 2000:
            assert fft.fft(x, n)[0].real.item() == n
    assert costs.ops["fft"].copies == 4
    assert 0 < tiops.memory_stats()["in_use"] - before <= tables.MOST_BYTES
    monkeypatch.setattr(tables, "MOST_BYTES", 0)
    tiops.empty_cache()
    assert fft.fft(x)[0].real.item() == 2048
    assert tiops.memory_stats()["in_use"] == before
