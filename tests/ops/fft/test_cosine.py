"""Cosine and sine transforms: values against SciPy and the defining sums, and gradients from SciPy's matrices."""

import inspect
import itertools

import numpy as np
import pytest
import scipy.fft
from helpers import assert_fuses_exactly, assert_same

import tiops
from tiops import fft

pytestmark = pytest.mark.full_on_gpu

NAMES = ("dct", "idct", "dst", "idst")
TYPES = (1, 2, 3, 4)


def check(name, array, *arguments, **options):
    """A transform is linear, so SciPy's result for each unit input gives the exact gradient."""
    reference, x = getattr(scipy.fft, name), tiops.to_tensor(array, requires_grad=True)
    out = getattr(fft, name)(x, *arguments, **options)
    np.testing.assert_allclose(out.numpy(), reference(array, *arguments, **options), atol=1e-13, rtol=0, strict=True)
    weights = np.random.default_rng(1).normal(size=out.shape).astype(array.dtype)
    out.backward(weights)
    units = np.eye(array.size).reshape(-1, *array.shape)
    gradient = sum(unit * (weights * reference(unit, *arguments, **options)).sum() for unit in units)
    np.testing.assert_allclose(x.grad.numpy(), gradient, atol=1e-12, rtol=0, strict=True)


@pytest.mark.parametrize("type_", TYPES)
@pytest.mark.parametrize("name", NAMES)
def test_values_and_gradients(name, type_):
    array = np.random.default_rng(0).normal(size=(5, 2))
    options = itertools.product((None, "ortho", "forward"), (None, False, True))
    for (norm, orthogonalize), n in zip(options, itertools.cycle((None, 2, 4, 7)), strict=False):
        check(name, array, type_, n, 0, norm, orthogonalize=orthogonalize)


@pytest.mark.parametrize("type_", TYPES)
@pytest.mark.parametrize("name", NAMES)
def test_several_axes_and_complex_input(name, type_):
    array = np.random.default_rng(0).normal(size=(3, 2, 4, 2)) @ [1, 1j]
    check(f"{name}n", array.real, type_)
    check(f"{name}n", array, type_, (3, 5), (2, 0), "ortho")


@pytest.mark.parametrize(("norm", "orthogonalize"), [("ortho", False), (None, True)])
def test_complex_input_heeds_orthogonalize(norm, orthogonalize):
    """SciPy does so only for real input."""
    array, options = np.arange(6.0).reshape(2, 3), {"norm": norm, "orthogonalize": orthogonalize}
    found = tiops.fft.dct(tiops.asarray(array * (1 + 2j)).T[::-1], **options)
    np.testing.assert_allclose(found, scipy.fft.dct(array.T[::-1], **options) * (1 + 2j), atol=1e-12)


def test_the_defining_sums():
    x, k = np.random.default_rng(2).normal(size=7), np.arange(7)
    for found, wave, a, b, period in (fft.dct(x), np.cos, 0.5, 0, 7), (fft.dst(x, 1), np.sin, 1, 1, 8):
        np.testing.assert_allclose(found.numpy(), 2 * x @ wave(np.pi * np.outer(k + a, k + b) / period), atol=1e-13)


def test_one_point_no_point_and_no_axis():
    for name, type_ in {*itertools.product(NAMES, TYPES)} - {("dct", 1), ("idct", 1)}:
        check(name, np.array([3.0]), type_)
    assert_same(fft.dct(tiops.zeros((0, 4))), np.zeros((0, 4), "float32"))
    assert not fft.dst(tiops.zeros(0), n=3).numpy().any()
    assert_same(fft.dctn(tiops.arange(2), axes=()), np.float32([0, 1]))


def test_a_poisson_solver_in_a_graph():
    def solve(f):
        return fft.idstn(fft.dstn(f, 1) / (1 + tiops.arange(6.0)), 1)

    assert_fuses_exactly(solve, tiops.arange(24.0).reshape(4, 6))


@pytest.mark.parametrize("name", [*NAMES, *(f"{name}n" for name in NAMES)])
def test_the_arguments_are_scipys(name):
    ours, theirs = (inspect.signature(getattr(module, name)).parameters.values() for module in (fft, scipy.fft))
    assert [(one.name, one.default) for one in ours] == [(one.name, one.default) for one in theirs]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: fft.dct(x, 5), ValueError, "dct: type must be 1, 2, 3 or 4"),
        (lambda x: fft.dst(x, 2.0), TypeError, "dst: type must be an integer"),
        (lambda x: fft.idct(x, 1), ValueError, "idct: type 1 needs at least two points"),
        (lambda x: fft.idst(x, n=0), ValueError, "idst: .* at least one point"),
        (lambda x: fft.dctn(x, norm="unit"), ValueError, "dctn: norm"),
        (lambda x: fft.dstn(x, axes=(0, 0)), ValueError, "dstn: .* twice"),
        (lambda x: fft.dct(x, axis=2), IndexError, "dct: axis 2"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call(tiops.ones((2, 1)))
