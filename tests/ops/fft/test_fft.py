"""Fourier transforms: values against NumPy and the defining sum, and gradients for every size and norm."""

import itertools

import numpy as np
import pytest
from helpers import assert_fuses_exactly, assert_same

import tiops
from tiops import fft

NORMS = ("backward", "ortho", "forward")
ONE = [(n, axis) for n in (None, 1, 2, 3, 6, 7) for axis in (0, -1)]
MANY = [(None, None), (None, (2, 0)), ((2, 5), (0, 1)), ((6, 2), (-1, 0)), ((-1, -1), (0, 2)), ((3,), (1,))]
CASES = {
    **dict.fromkeys(("fft", "ifft", "rfft", "irfft", "hfft", "ihfft"), ONE),
    **dict.fromkeys(("fftn", "ifftn", "rfftn", "irfftn"), MANY),
    **dict.fromkeys(("fft2", "ifft2", "rfft2", "irfft2"), ((None, (-2, -1)), ((4, 3), (0, 1)))),
}


def signal(rng, shape, real):
    return rng.normal(size=shape) + (0 if real else 1j * rng.normal(size=shape))


@pytest.mark.parametrize("name", CASES)
def test_values_and_gradients(name):
    """A transform is linear, so NumPy's result for each unit input gives the exact gradient."""
    rng, real = np.random.default_rng(0), name.startswith(("rfft", "ihfft"))
    array = signal(rng, (3, 2, 4), real)
    units = np.eye(array.size).reshape(-1, *array.shape)
    for (sizes, axes), norm in itertools.product(CASES[name], NORMS):
        x, expected = tiops.to_tensor(array, requires_grad=True), getattr(np.fft, name)(array, sizes, axes, norm)
        out = getattr(fft, name)(x, sizes, axes, norm)
        assert out.device == x.device
        np.testing.assert_allclose(out.numpy(), expected, atol=1e-13, rtol=0, strict=True)
        weights = signal(rng, out.shape, out.dtype.kind == "f")
        out.backward(weights)
        gradient = sum(
            part * unit * np.vdot(weights, getattr(np.fft, name)(part * unit, sizes, axes, norm)).real
            for unit in units
            for part in ((1,) if real else (1, 1j))
        )
        np.testing.assert_allclose(x.grad.numpy(), gradient, atol=1e-12, rtol=0, strict=True)


def test_the_defining_sum_and_its_gradient_for_real_input():
    array, index = np.random.default_rng(1).normal(size=7), np.arange(7)
    matrix = np.exp(-2j * np.pi * np.outer(index, index) / 7)
    np.testing.assert_allclose(fft.fft(array).numpy(), matrix @ array, atol=1e-13, rtol=0)
    energy = tiops.grad(lambda x: (abs(fft.fft(x, norm="ortho")) ** 2).sum())  # Parseval: that of sum(x ** 2)
    np.testing.assert_allclose(energy(tiops.asarray(array)).numpy(), 2 * array, atol=1e-13, rtol=0, strict=True)


@pytest.mark.parametrize("dtype", ["bool", "int64", "float16", "bfloat16", "float32"])
def test_narrow_input_is_transformed_in_single_precision(dtype):
    x = tiops.asarray(np.ones(2, dtype))
    np.testing.assert_array_equal(fft.fft(x).numpy(), np.complex64([2, 0]), strict=True)
    assert_same(fft.irfft(x), np.float32([1, 0]))


def test_empty_input():
    assert_same(fft.rfft(tiops.zeros((0, 4))), np.zeros((0, 3), "complex64"))
    assert_same(fft.irfft(tiops.zeros((0, 3))), np.zeros((0, 4), "float32"))
    assert not fft.fft(tiops.zeros(0), 3).numpy().any()
    assert_same(fft.fftn(tiops.ones(2), axes=()), np.ones(2, "complex64"))


@pytest.mark.parametrize("n", [1, 2, 7, 8])
def test_frequencies_and_shifts(n):
    for name in ("fftfreq", "rfftfreq"):
        assert_same(getattr(fft, name)(n, 0.3, dtype=float), getattr(np.fft, name)(n, 0.3))
    array = np.arange(3 * n, dtype="float32").reshape(3, n)
    for name, axes in itertools.product(("fftshift", "ifftshift"), (None, -1, (0,))):
        assert_same(getattr(fft, name)(array, axes), getattr(np.fft, name)(array, axes))


def test_a_filter_in_a_graph():
    def smooth(x, spacing):
        return fft.irfft(fft.rfft(x, 8) * (fft.rfftfreq(8, spacing) < 1))

    assert_fuses_exactly(smooth, tiops.arange(6.0), 0.3)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: fft.fft(x, -1), ValueError, "fft: .* at least one point"),
        (lambda x: fft.fft(x, 2.0), TypeError, "fft: n must be"),
        (lambda x: fft.irfft(x), ValueError, "irfft: .* at least one point"),
        (lambda x: fft.hfft(x, 2, norm="unit"), ValueError, "hfft: norm"),
        (lambda x: fft.rfft(x * 1j), TypeError, "rfft: needs real"),
        (lambda x: fft.fftn(x, (2, 2), (0,)), ValueError, "fftn: .* differ"),
        (lambda x: fft.fftn(x, axes=(0, 0)), ValueError, "fftn: .* twice"),
        (lambda x: fft.rfftn(x, axes=()), ValueError, "rfftn: needs at least one axis"),
        (lambda x: fft.ifft(x, axis=2), IndexError, "ifft: axis 2"),
        (lambda x: fft.fftfreq(4, dtype=int), TypeError, "fftfreq: dtype"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call(tiops.ones((2, 1)))
