"""`dawsn`, `wofz` and `owens_t` beyond their rows."""

import mpmath as mp
import numpy as np
import pytest
import scipy.special

import tiops
from tiops import special, to_tensor
from tiops.testing import ulp_error

pytestmark = pytest.mark.full


def exact_derivatives(z, count):
    """Return w(z) and its derivatives. The recurrence cancels, so it takes many digits."""
    with mp.workprec(400):
        z = mp.mpc(complex(z))
        found = [mp.exp(-z * z) * mp.erfc(-1j * z)]
        found.append(2j / mp.sqrt(mp.pi) - 2 * z * found[0])
        for k in range(1, count):
            found.append(-2 * z * found[k] - 2 * k * found[k - 1])
        return [*map(complex, found)]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_derivatives_of_dawsn_keep_their_digits_far_out(dtype):
    x, function = np.array([-0.25, 2.0, 9, 40, -1e4, 1e6], dtype), special.dawsn
    exact = np.imag([exact_derivatives(item, 3) for item in x]) * np.sqrt(np.pi) / 2
    for n in 1, 2, 3:
        function = tiops.grad(lambda x, function=function: function(x).sum())
        assert ulp_error(function(to_tensor(x)), exact[:, n], floor=np.abs(x) < 3).max() <= 24


def test_the_derivatives_of_wofz_keep_their_digits_far_out():
    z = np.complex64([0.5j, 9 + 0.01j, -30 + 20j, 1e4j, 1e5 - 3j, -6 - 7j, 20 - 20j, 7 - 5j])
    exact, function = np.array([exact_derivatives(item, 3) for item in z]), special.wofz
    for n in 1, 2, 3:
        function = lambda z, function=function: tiops.jvp(function, [z], [tiops.ones_like(z)])[1]  # noqa: E731
        assert ulp_error(function(to_tensor(z)), exact[:, n]).max() <= 32


def test_the_real_part_of_wofz_keeps_its_own_digits():
    """It is the Voigt profile, whose wings are far smaller than the modulus."""
    z = (np.linspace(0, 12, 49)[:, None] + 1j * np.array([0, 1e-20, 1e-6, 0.01])).astype(np.complex64)
    expected = scipy.special.wofz(z.astype(complex)).real
    assert ulp_error(special.wofz(to_tensor(z)).real, expected, floor=2.0**-100).max() <= 16


def test_wofz_of_a_real_number_is_complex():
    result = special.wofz(to_tensor(np.float32([-2, 0.5])))
    assert result.dtype == tiops.complex64
    np.testing.assert_allclose(result.numpy(), scipy.special.wofz([-2, 0.5]), rtol=1e-6)
    slope = tiops.grad(lambda x: special.wofz(x).real.sum())(to_tensor(np.float32([0.5])))
    np.testing.assert_allclose(slope.numpy(), -np.exp(-0.25), rtol=1e-6)


def test_the_angle_of_wofz_on_a_diagonal_is_not_rounded():
    z = np.complex64([12345.678, 3.3e9, 1.7e18]) * np.complex64(1 - 1j)
    expected = 2 * np.exp(2j * z.real.astype(float) ** 2) - scipy.special.wofz(-z.astype(complex))
    assert ulp_error(special.wofz(to_tensor(z)), expected).max() <= 12


def test_the_gradients_of_owens_t_at_infinities():
    h, a = to_tensor(np.float32([0, 1, np.inf, np.inf])), to_tensor(np.float32([np.inf, -np.inf, 0, 2]))
    in_h, in_a = tiops.grad(lambda h, a: special.owens_t(h, a).sum(), (0, 1))(h, a)
    np.testing.assert_allclose(in_h.numpy(), [0, np.exp(-0.5) / np.sqrt(8 * np.pi), 0, 0], rtol=1e-6)
    assert in_a.tolist() == [0] * 4
