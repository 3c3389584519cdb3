"""Jacobians and Hessians, against formulas."""

import numpy as np
import pytest
from helpers import values_of

import tiops
from tiops import grad, hessian, jacfwd, jacobian, jacrev, jit, vmap

pytestmark = pytest.mark.full_on_gpu

RNG = np.random.default_rng(0)
A, X = RNG.normal(size=(2, 3)).astype(np.float32), RNG.normal(size=3).astype(np.float32)
BOTH = pytest.mark.parametrize("jac", [jacrev, jacfwd])


def assert_close(actual, expected):
    assert actual.shape == np.shape(expected)
    np.testing.assert_allclose(values_of(actual), expected, rtol=1e-4, atol=1e-5)


def layer(a, x):
    return (a @ x) ** 3


def updating(a, x):
    out = tiops.zeros(2)
    for row in range(2):
        out[row] = a[row] @ x
    return out**3


@pytest.mark.parametrize("jac", [jacrev, jacfwd, jacobian])
@pytest.mark.parametrize("function", [layer, jit(layer), updating, jit(updating)])
def test_the_results_axes_come_first(jac, function):
    slope = 3 * (A @ X) ** 2
    for transformed in jac(function, (0, 1)), jit(jac(function, (0, 1))):
        by_a, by_x = transformed(tiops.asarray(A), tiops.asarray(X))
        assert_close(by_a, np.einsum("i,ij,k->ijk", slope, np.eye(2), X))
        assert_close(by_x, slope[:, None] * A)


@BOTH
def test_trees_and_aux(jac):
    def function(p):
        return {"y": p["x"] * p["s"], "rest": (p["x"].sum(), None)}, p["s"] + 1

    found, aux = jac(function, has_aux=True)({"x": X, "s": 2.0, "unused": None})
    assert_close(found["y"]["x"], 2 * np.eye(3))
    assert_close(found["y"]["s"], X)
    assert_close(found["rest"][0]["x"], np.ones(3))
    assert_close(found["rest"][0]["s"], 0)
    assert (found["rest"][1], found["y"]["unused"], aux.item()) == (None, None, 3)


@pytest.mark.parametrize("inner", [jacrev, jacfwd])
@pytest.mark.parametrize("outer", [jacrev, jacfwd])
@pytest.mark.parametrize(
    "function", [jit(layer), *(pytest.param(f, marks=pytest.mark.full) for f in (layer, jit(updating)))]
)
def test_second_derivatives_in_any_order(outer, inner, function):
    found = outer(inner(function, 1), 1)(tiops.asarray(A), X)
    assert_close(found, np.einsum("i,ij,ik->ijk", 6 * A @ X, A, A))


@pytest.mark.full
def test_hessians():
    p = np.exp(X) / np.exp(X).sum()
    expected = np.diag(p) - np.outer(p, p)
    assert_close(hessian(tiops.logsumexp)(X), expected)
    assert_close(jit(vmap(hessian(tiops.logsumexp)))(np.stack([X, X + 1])), [expected] * 2)
    (_, mixed), _ = hessian(lambda a, x: (a @ x).sum(), (0, 1))(A, X)
    assert_close(mixed, [np.eye(3)] * 2)


@BOTH
def test_a_penalty_on_the_jacobian_has_a_gradient(jac):
    assert_close(grad(lambda a: (jac(jit(lambda x: a @ x))(X) ** 2).sum())(A), 2 * A)


@BOTH
@pytest.mark.parametrize("around", [lambda f: f, jit], ids=["eager", "jit"])
def test_the_function_runs_once_and_so_draws_once(jac, around):
    function = around(lambda x: (x.sum() * (noise := tiops.rand(2)), noise))
    found, noise = jac(function, has_aux=True)(X)
    assert_close(found, np.outer(noise.numpy(), np.ones(3)))


@BOTH
def test_a_holomorphic_function(jac):
    z = (X + 1j).astype(np.complex64)
    assert_close(jac(lambda z: z * z, holomorphic=True)(z), np.diag(2 * z))
    with pytest.raises(TypeError, match="holomorphic=True"):
        jac(lambda z: z * z)(z)
    with pytest.raises(TypeError, match="must be complex"):
        jac(abs, holomorphic=True)(z)


@BOTH
def test_empty_and_integer_results(jac):
    assert jac(lambda x: x[:0])(X).shape == (0, 3)
    with pytest.raises(TypeError, match="results must be"):
        jac(tiops.argmax)(X)
