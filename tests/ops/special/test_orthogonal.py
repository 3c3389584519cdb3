import mpmath as mp
import numpy as np
import pytest
from helpers import assert_fuses_exactly, assert_same, case, raises_once_run
from scipy import special as reference

import tiops
from tiops import special
from tiops.testing._table.special.orthogonal import FAMILIES


@pytest.mark.full_on_gpu
@pytest.mark.parametrize("family", [case(family, quick=family == "chebyu") for family in FAMILIES])
def test_degrees_broadcast_and_may_be_negative(family):
    ours, theirs = (getattr(module, f"eval_{family}") for module in (special, reference))
    parameters, n, x = FAMILIES[family][2], np.arange(-3, 20)[:, None], np.array([-1.5, -1, -0.3, 0, 0.4, 0.9, 1])
    values = ours(n, *parameters, x)
    expected = np.where((n < 0) & (family == "jacobi"), 0, theirs(n, *parameters, x))  # SciPy's is NaN left of -1
    np.testing.assert_allclose(values, expected, rtol=1e-12, atol=1e-13)
    for row in 0, 3, 8, 19:
        assert_same(ours(int(n[row, 0]), *parameters, x), values[row])


@pytest.mark.full
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("family", ["legendre", "chebyt", "gegenbauer", "jacobi", "laguerre"])
def test_the_error_near_an_end_grows_no_faster_than_the_degree(family, dtype):
    (exact, _, parameters), n = FAMILIES[family], 1000
    x = np.array([1e-5, 3e-4] if family == "laguerre" else [1, 1 - 2e-7, 1 - 1e-6, 1e-6 - 1], dtype)
    expected = [float(exact(mp, n, *parameters, mp.mpf(float(point)))) for point in x]
    actual = getattr(special, f"eval_{family}")(n, *parameters, x)
    np.testing.assert_allclose(actual, expected, rtol=n * np.finfo(dtype).eps)


@pytest.mark.full
def test_an_overflow_keeps_its_sign():
    x = np.array([-1e30, -1e6, -3.3, -0.7, 0.2, 2.9, 1e6, 1e30], np.float32)
    for n in 15, 301:
        for family, (exact, _, parameters) in FAMILIES.items():
            with np.errstate(over="ignore"):
                expected = np.float32([float(exact(mp, n, *parameters, mp.mpf(float(point)))) for point in x])
            np.testing.assert_allclose(getattr(special, f"eval_{family}")(n, *parameters, x), expected, rtol=1e-3)


@pytest.mark.full
def test_small_values_and_parameters_outside_the_classical_range():
    np.testing.assert_allclose(special.eval_legendre(3, np.array([0, 1e-20])), [0, -1.5e-20], rtol=1e-15)
    x = np.linspace(-1, 1, 9)
    np.testing.assert_allclose(special.eval_gegenbauer(5, -1.25, x), reference.eval_gegenbauer(5, -1.25, x), atol=1e-14)
    np.testing.assert_allclose(special.eval_jacobi(5, -1.5, 2, x), reference.eval_jacobi(5, -1.5, 2, x), atol=1e-13)
    assert np.isnan(special.eval_genlaguerre(2, -1, x).numpy()).all()


@pytest.mark.full
def test_the_degree_has_no_say_in_the_dtype():
    x = tiops.asarray([0.5], "float16")
    assert special.eval_chebyt(np.array([4099]), x).dtype == tiops.float16
    assert special.eval_chebyt(np.array([4099]), x).item() == 0.5
    assert special.eval_chebyu(np.uint8(255), x).item() == -1
    assert_fuses_exactly(lambda n, x: special.eval_chebyu(n, x), 5.0, x)


@pytest.mark.full
@pytest.mark.parametrize("n", [2.5, 10_001, np.nan])
def test_a_bad_degree_raises(n):
    with raises_once_run(ValueError, "the degree must be a whole number"):
        special.eval_chebyt(n, tiops.ones(3)).numpy()


@pytest.mark.full
def test_a_parameter_refuses_its_gradient():
    with pytest.raises(tiops.GradientError, match="alpha"):
        tiops.grad(lambda alpha: special.eval_gegenbauer(3, alpha, 0.5))(tiops.asarray(1.5))
