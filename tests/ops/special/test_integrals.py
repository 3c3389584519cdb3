"""The derivatives and branches of the integrals and of their kin, which their rows check only in the usual range."""

import mpmath as mp
import numpy as np
import pytest
from helpers import assert_same
from scipy import special as reference

import tiops
from tiops import special

pytestmark = pytest.mark.full

DERIVATIVES = {
    "ellipk": (special.ellipk, mp.ellipk, [-1e6, -2, -1.4, -1e-9, 0, 1e-9, 0.37, 0.38, 0.5, 0.9, 1 - 1e-9]),
    "ellipe": (special.ellipe, mp.ellipe, [-1e6, -2, -1.4, -1e-9, 0, 1e-9, 0.37, 0.38, 0.5, 0.9, 1 - 1e-9]),
    "exprel": (special.exprel, lambda x: mp.hyp1f1(1, 2, x), [-900, -30, -3.5, -1.9, -1e-9, 0, 1e-9, 1.9, 4.1, 712]),
    "exp1": (special.exp1, mp.e1, [1e-9, 1, 30, 600]),
    "expi": (special.expi, mp.ei, [-600, -1, 1e-9, 3, 712]),
    "si": (lambda x: special.sici(x)[0], lambda x: mp.si(x), [-30, -0.99, 1e-9, 1.01, 1e9]),
    "lambertw": (lambda x: special.lambertw(x).real, lambda x: mp.lambertw(x).real, [-5, -0.3, 0, 1e-9, 3, 1e30]),
    "boxcox": (
        lambda p: special.boxcox(3.0, p),
        lambda p: mp.log(3) * mp.hyp1f1(1, 2, p * mp.log(3)),
        [-40, 0, 1e-9, 9],
    ),
    "kl_div": (lambda x: special.kl_div(x, 3.0), lambda x: x * mp.log(x / 3) - x + 3, [1e-9, 3 + 1e-9, 1e30]),
}


@pytest.mark.parametrize("name", DERIVATIVES)
def test_three_derivatives_keep_their_digits(name):
    function, exact, points = DERIVATIVES[name]
    x = tiops.asarray(points, "float64")
    for order in 1, 2, 3:
        function = tiops.grad(lambda x, function=function: function(x).sum())
        with mp.workdps(150):
            expected = [float(mp.diff(exact, mp.mpf(point), order, h=mp.mpf(10) ** -30)) for point in points]
        np.testing.assert_allclose(function(x), expected, rtol=1e-13)


def test_boxcox_of_zero_has_a_gradient_in_its_power():
    assert tiops.grad(lambda p: special.boxcox(0.0, p))(tiops.asarray(2.0)).item() == 0.25


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_lambertw_takes_a_branch_for_each_element(dtype):
    z = np.array([-0.2, complex(-0.2, -0.0), -2, 3 - 4j, 1e-30j, 1e30], dtype)
    k = np.array([-(2**62), -(2**21), -(2**19), -2, -1, 0, 1, 2, 1000])[:, None]
    expected = np.array([[complex(mp.lambertw(complex(point), int(branch))) for point in z] for branch in k[:, 0]])
    # mpmath has no negative zero. As in SciPy, it leaves branch -1 real, and otherwise takes the cut's lower side.
    expected[:, 1] = [complex(mp.lambertw(mp.mpc(float(z[1].real), -1e-60 * (b != -1)), int(b))) for b in k[:, 0]]
    np.testing.assert_allclose(special.lambertw(z, k), expected, rtol=16 * np.finfo(dtype).eps)


def test_lambertw_of_real_numbers_is_complex_and_exactly_real_where_it_should_be():
    x = np.array([-0.36, -0.1, -1e-30], np.float32)
    for k in 0, -1:
        w = special.lambertw(x, k)
        assert_same(w.imag, np.zeros(3, np.float32))
        np.testing.assert_allclose(w, reference.lambertw(x.astype(float), k), rtol=2e-6)
    with pytest.raises(TypeError, match="lambertw: the branch k must be an integer"):
        special.lambertw(x, 0.5)


def test_complex_logsumexp_has_scipys_sign_and_pytorchs_gradient():
    import torch

    z = np.array([[1000 + 1j, 1001 + 3j], [-np.inf, 2 - 7j], [0, -40 + 1j]])
    for actual, expected in zip(*(m.logsumexp(z, 1, return_sign=True) for m in (special, reference)), strict=True):
        assert actual.dtype == expected.dtype
        np.testing.assert_allclose(actual, expected, rtol=1e-14, atol=1e-17)
    assert special.logsumexp(z[2]).item() == pytest.approx(np.exp(z[2, 1]), rel=1e-15, abs=0)
    leaf = torch.tensor(z, requires_grad=True)
    (torch.logsumexp(leaf, 1) * (1 + 2j)).real.sum().backward()
    gradient = tiops.grad(lambda z: (special.logsumexp(z, 1) * (1 + 2j)).real.sum())(tiops.asarray(z))
    np.testing.assert_allclose(gradient, leaf.grad.resolve_conj().numpy(), rtol=1e-12)


@pytest.mark.full
def test_complex_logsumexp_of_an_infinity():
    z = np.array([[complex(np.inf, 0.5), 1000 + 2j], [np.inf, np.nan], [np.inf, 1j]])
    found = special.logsumexp(z, 1, np.array([[1, 1], [1, 1], [0, 1]])).numpy()
    np.testing.assert_allclose(found.real, [np.inf, np.nan, 0], atol=1e-15)
    np.testing.assert_allclose(found.imag, [0.5, np.nan, 1])
