"""Gradients of decompositions where values are equal or zero, against difference quotients of NumPy's."""

import gc
import weakref

import numpy as np
import pytest
from helpers import case

from tiops import grad, jit, jvp, static, to_tensor

pytestmark = pytest.mark.full_on_gpu


def normal(*shape, dtype=float):
    real, imag = np.random.default_rng(len(shape) + shape[0]).standard_normal((2, *shape))
    return real + 1j * imag if np.dtype(dtype).kind == "c" else real


def having(values, shape, turned, dtype):
    """Return a matrix with these singular values. If it is square, it is Hermitian."""
    left, right = (np.linalg.qr(normal(n, n, dtype=dtype))[0] if turned else np.eye(n, dtype=dtype) for n in shape)
    return left[:, : len(values)] * values @ right[:, : len(values)].conj().T


def truncated(x):
    u, s, vh = np.linalg.svd(x, full_matrices=False)
    return (u[:, :1] * s[:1]) @ vh[:1]


def polar(x):
    u, _, vh = np.linalg.svd(x, full_matrices=False)
    return u @ vh


def rebuilt(x):
    u, s, vh = np.linalg.svd(x, full_matrices=False)
    return (u * s) @ vh


def projector(columns):
    def function(x):
        vectors = np.linalg.eigh(x)[1][:, columns]
        return vectors @ vectors.conj().T

    return function


def leading(x):
    values, vectors = np.linalg.eig(x)
    top = vectors[:, np.argmax(values.real)]
    return np.outer(top, top.conj()) * values.real.max()


def first_column(x):
    q, r = np.linalg.qr(x)
    return q[:, :1] @ r[:1]


def gram(x):
    r = np.linalg.qr(x, "r")
    return r.conj().T @ r


def root(x):
    values, vectors = np.linalg.eigh(x)
    return (vectors * values**0.5) @ vectors.conj().T


def loss_of(function, x):
    weights = normal(*function(x).shape, dtype=x.dtype).astype(x.dtype)
    return lambda x: (function(x) * weights).real.sum()


def quotients(loss, x):
    x, steps = x.astype(np.result_type(x, float)), np.eye(x.size).reshape(-1, *x.shape) * 1e-6
    turns = (1, 1j) if x.dtype.kind == "c" else (1,)
    found = [sum((loss(x + step * turn) - loss(x - step * turn)) / 2e-6 * turn for turn in turns) for step in steps]
    return np.reshape(found, x.shape)


CASES = {
    "truncated": (truncated, [2, 0, 0], (3, 3)),
    "truncated, tall": (truncated, [2, 0, 0], (4, 3)),
    "truncated, wide": (truncated, [2, 1, 1], (3, 4)),
    "polar": (polar, [1, 1, 1], (3, 3)),
    "polar, tall": (polar, [2, 1, 1], (4, 3)),
    "one eigenvector": (projector(slice(2, 3)), [2, 1, 1], (3, 3)),
    "an eigenspace": (projector(slice(2)), [2, 1, 1], (3, 3)),
    "a null space": (projector(slice(2)), [2, 0, 0], (3, 3)),
    "eig": (leading, [2, 1, 1], (3, 3)),
    "singular values alone": (lambda x: np.linalg.svd(x)[1].sum()[None], [2, 1, 1], (3, 3)),
    "eigenvalues alone": (lambda x: (np.linalg.eigh(x)[0] ** 2).sum()[None], [2, 1, 1], (3, 3)),
    "qr": (first_column, [2, 0, 0], (4, 3)),
    "qr, R alone": (gram, [2, 1, 0], (4, 3)),
    "pinv": (np.linalg.pinv, [2, 1, 1], (4, 3)),
    "pinv, truncated": (lambda x: np.linalg.pinv(x, 0.6), [2, 1, 0.5], (4, 3)),
    "lstsq, truncated": (lambda x: np.linalg.lstsq(x, np.ones(3, x.dtype), 0.3)[0], [2, 2, 0.5], (3, 4)),
    "det": (lambda x: np.linalg.det(x)[None], [2, 1, 0], (3, 3)),
    "nuclear norm": (lambda x: np.linalg.norm(x, "nuc")[None], [1, 1, 1], (3, 3)),
}


@pytest.mark.parametrize(
    ("name", "dtype"), [case(n, d, quick=d == "float64") for n in CASES for d in ("float64", "float32", "complex128")]
)
def test_a_loss_with_a_derivative_gets_it(name, dtype):
    function, values, shape = CASES[name]
    for turned in False, True:
        x = having(values, shape, turned, dtype).astype(dtype)
        loss = loss_of(function, x)
        found = grad(loss)(to_tensor(x))
        np.testing.assert_allclose(found.numpy(), quotients(loss, x), atol=1e-4 if dtype == "float32" else 1e-7)


def test_the_best_approximation_of_rank_one():
    x, expected = to_tensor(np.diag([2.0, 0, 0])), [[1, 1, 1], [1, 0, 0], [1, 0, 0]]
    gradient = grad(lambda x: truncated(x).sum())
    assert gradient(x).tolist() == jit(gradient)(x).tolist() == expected


@pytest.mark.parametrize(
    ("function", "values", "shape"),
    [
        (rebuilt, [2, 0, 0], (3, 3)),
        (rebuilt, [2, 1, 0], (4, 3)),
        (rebuilt, [2, 1, 1], (3, 3)),
        (root, [2, 1, 1], (3, 3)),
        (lambda x: np.matmul(*np.linalg.qr(x)), [2, 1, 0], (4, 3)),
    ],
)
def test_what_the_first_derivatives_cannot_tell_is_never_a_wrong_number(function, values, shape):
    for turned in False, True:
        x = having(values, shape, turned, float)
        loss = loss_of(function, x)
        found = grad(loss)(to_tensor(x)).numpy()
        assert np.isnan(found).any() or np.allclose(found, quotients(loss, x), atol=1e-6)
        direction = normal(*shape)
        slope = jvp(loss, [to_tensor(x)], [to_tensor(direction)])[1].item()
        assert np.isnan(slope) or np.isclose(slope, (quotients(loss, x) * direction).sum())


def logarithm(x, values_of=None):
    values, vectors = np.linalg.eigh(x)
    return (vectors * np.log(values_of(x) if values_of else values)) @ vectors.conj().T


def rebuilt_from_two_calls(x):
    u, _, vh = np.linalg.svd(x, full_matrices=False)
    return (u * np.linalg.svdvals(x)) @ vh


HIDDEN = {
    "zero weights": (lambda x: logarithm(x)[2, 1], [1, 1, 1], (3, 3)),
    "zero weights beside others": (lambda x: logarithm(x)[2, 1] + logarithm(x)[0, 0], [2, 1, 1], (3, 3)),
    "zero singular values": (lambda x: rebuilt(x)[1, 2] - rebuilt(x)[2, 1], [2, 0, 0], (3, 3)),
    "the space left out, tall": (lambda x: rebuilt(x)[3, 2], [2, 1, 0], (4, 3)),
    "the space left out, wide": (lambda x: rebuilt(x)[2, 3], [2, 1, 0], (3, 4)),
    "a dependent column": (lambda x: np.matmul(*np.linalg.qr(x))[3, 2], [2, 1, 0], (4, 3)),
    "eigvalsh and eigh": (lambda x: logarithm(x, np.linalg.eigvalsh).sum(), [3, 2, 2], (3, 3)),
    "eigvalsh and eigh, zero weights": (lambda x: logarithm(x, np.linalg.eigvalsh)[2, 1], [1, 1, 1], (3, 3)),
    "eigh twice": (lambda x: logarithm(x, lambda x: np.linalg.eigh(x)[0]).sum(), [3, 2, 2], (3, 3)),
    "svdvals and svd": (lambda x: rebuilt_from_two_calls(x).sum(), [2, 1, 1], (3, 3)),
    "svdvals and svd, tall": (lambda x: rebuilt_from_two_calls(x).sum(), [2, 1, 0], (4, 3)),
}


@pytest.mark.parametrize(
    ("name", "dtype"), [case(n, d, quick=d == "float64") for n in HIDDEN for d in ("float64", "float32", "complex128")]
)
def test_nor_is_what_zeros_or_a_second_call_hide(name, dtype):
    function, values, shape = HIDDEN[name]
    x = having(values, shape, False, dtype).astype(dtype)

    def loss(x):
        return function(x).real

    found = [grad(loss)(to_tensor(x)), jit(grad(loss))(to_tensor(x))]
    for forward in loss, jit(loss):
        leaf = to_tensor(x, stop_gradient=False)
        forward(leaf).backward()
        found.append(leaf.grad)
    for gradient in found:
        assert np.isnan(gradient.numpy()).any() or np.allclose(gradient.numpy(), quotients(loss, x), atol=1e-5)


def test_two_calls_spoil_neither_other_matrices_nor_other_losses():
    x = np.stack([np.diag([3.0, 2, 2]), np.diag([3.0, 2, 1])])

    def loss(x):
        vectors = np.linalg.eigh(x)[1]
        return ((vectors * np.linalg.eigvalsh(x)[..., None, :]) @ vectors.mT).sum()

    np.testing.assert_allclose(grad(loss)(to_tensor(x))[1].numpy(), quotients(loss, x[1]), atol=1e-7)
    leaf = to_tensor(x[0], stop_gradient=False)
    np.linalg.svdvals(leaf).sum()  # on the tape, but in no loss
    for loss in loss_of(polar, x[0]), lambda x: np.linalg.svdvals(x).sum(), loss_of(polar, x[0]):
        leaf.clear_grad()
        loss(leaf).backward()
        np.testing.assert_allclose(leaf.grad.numpy(), quotients(loss, x[0]), atol=1e-7)


def test_two_calls_in_a_program_with_free_sizes():
    program = static.Program()
    with static.program_guard(program):
        x = static.data("x", (None, None), "float64")
        x.stop_gradient = False
        gradients = static.gradients([logarithm(x, np.linalg.eigvalsh).sum()], [x])
    (found,) = static.Executor().run(program, feed={"x": np.diag([3.0, 2, 2])}, fetch_list=gradients)
    assert np.isnan(found).any()


def test_a_tie_keeps_no_graph_alive():
    leaf = to_tensor(np.eye(2), stop_gradient=False)
    np.linalg.eigh(leaf * 2)
    jit(lambda x: np.linalg.eigh(x)[0])(leaf)
    reference, leaf = weakref.ref(leaf), None
    gc.collect()
    assert reference() is None


def test_vectors_off_the_tape_are_not_mixed():
    assert np.linalg.eigh(to_tensor(np.eye(3)))[1].tolist() == np.eye(3).tolist()


@pytest.mark.parametrize("values_of", [np.linalg.eigvalsh, np.linalg.svdvals, lambda x: np.linalg.eigh(x)[0]])
@pytest.mark.parametrize("values", [[2.0, 1, 1], [2.0, 0, 0]])
def test_nor_is_a_second_derivative(values_of, values):
    """The squares of a symmetric matrix's values add up to those of its elements."""
    gradient = grad(lambda x: (values_of(x + x.T) ** 2).sum())
    found = grad(lambda x: gradient(x).sum())(to_tensor(np.diag(values))).numpy()
    assert np.isnan(found).any() or np.allclose(found, 8)


def test_the_largest_eigenvalue_has_a_second_derivative():
    gradient = grad(lambda x: np.linalg.eigvalsh(x + x.T)[-1])
    found = grad(lambda x: gradient(x).sum())(to_tensor(np.diag([2.0, 1, 1])))
    np.testing.assert_allclose(found.numpy(), [[0, 2, 2], [2, 0, 0], [2, 0, 0]])


def test_two_losses_of_one_leaf_share_no_graph():
    x = np.diag([3.0, 2, 2])
    leaf, functions = to_tensor(x, stop_gradient=False), [loss_of(polar, x), lambda x: np.linalg.svdvals(x).sum()]
    for function, loss in [(function, function(leaf)) for function in functions]:
        leaf.clear_grad()
        loss.backward()
        np.testing.assert_allclose(leaf.grad.numpy(), quotients(function, x), atol=1e-7)


@pytest.mark.parametrize(("dtype", "triangle"), [("float16", "L"), ("float64", "U")])
def test_two_calls_meet_whatever_they_do_to_the_matrix_first(dtype, triangle):
    def loss(x):
        vectors = np.linalg.eigh(x, triangle)[1]
        return ((vectors * np.linalg.eigvalsh(x, triangle)) @ vectors.T).sum()

    assert np.isnan(grad(loss)(to_tensor(np.diag([3.0, 2, 2]).astype(dtype))).numpy()).any()


def test_a_decomposition_on_the_tape_may_be_changed_in_place():
    def cut(x):
        u, s, vh = np.linalg.svd(x)
        s[1:] = 0
        return (u * s) @ vh

    x = having([3, 2, 1], (3, 3), True, float)
    np.testing.assert_allclose(grad(loss_of(cut, x))(to_tensor(x)).numpy(), quotients(loss_of(cut, x), x), atol=1e-7)
