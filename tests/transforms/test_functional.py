"""grad, value_and_grad, vjp, jvp and custom_vjp, against closed forms."""

from collections import namedtuple

import numpy as np
import pytest
from helpers import values_of

import tiops
from tiops import custom_vjp, grad, jvp, to_tensor, value_and_grad, vjp

X = np.array([0.3, -1.2, 2.0], np.float32)
Y = np.array([1.5, 0.25, -0.5], np.float32)


def close(actual, expected):
    np.testing.assert_allclose(values_of(actual), expected, rtol=2e-5, atol=1e-6)


def test_every_order_of_a_derivative():
    function, x = lambda x: tiops.sin(2 * x), 0.4
    for order in range(1, 6):
        function = grad(function)
        found = function(x)
        close(found, 2**order * np.sin(2 * x + order * np.pi / 2))
        assert not found.requires_grad


def test_nested_arguments_and_argnums():
    Pair = namedtuple("Pair", "a b")

    def loss(scale, params, *, power):
        return (scale * params["pair"].a * params["list"][0] ** power).sum()

    params = {"pair": Pair(X, Y), "list": [Y, None]}
    value, (d_scale, d_params) = value_and_grad(loss, (0, -1))(2.0, params, power=2)
    close(value, (2 * X * Y**2).sum())
    close(d_scale, (X * Y**2).sum())
    assert type(d_params["pair"]) is Pair
    close(d_params["pair"].a, 2 * Y**2)
    close(d_params["pair"].b, np.zeros(3))
    close(d_params["list"][0], 4 * X * Y)
    assert d_params["list"][1] is None


def test_has_aux():
    gradient, aux = grad(lambda x: ((x * x).sum(), {"double": x + x}), has_aux=True)(X)
    close(gradient, 2 * X)
    close(aux["double"], 2 * X)
    assert not aux["double"].requires_grad


def test_only_the_argument_counts_and_not_other_uses_of_the_tensor():
    x = to_tensor(X, requires_grad=True)
    close(grad(lambda a: (a * x).sum())(x), X)
    close(grad(lambda a, b: (a * b * b).sum())(x, x), X * X)
    assert x.grad is None
    close(grad(lambda a: a * grad(lambda b: a + b)(1.0))(1.0), 1.0)  # 2 if the two levels are confused


def test_a_gradient_is_on_the_tape_of_what_it_depends_on():
    w = to_tensor(Y, requires_grad=True)
    penalty = (grad(lambda x: (w * x * x).sum())(X) ** 2).sum()
    penalty.backward()
    close(w.grad, 8 * Y * X**2)
    with tiops.no_grad():
        inside = grad(lambda x: (w * x * x).sum())(X)
    close(inside, 2 * X * Y)
    assert not inside.requires_grad


def test_gradients_have_memory_of_their_own():
    a, b = grad(lambda a, b: (a + b).sum(), (0, 1))(X, Y)
    a += 1
    close(a, [2, 2, 2])
    close(b, [1, 1, 1])


def test_vjp_of_several_results_can_be_pulled_again():
    (product, extra), pull = vjp(lambda x, y: (x * y, {"e": tiops.exp(x), "n": x > 0}), X, Y)
    close(product, X * Y)
    assert not any(item.requires_grad for item in (product, extra["e"]))
    for scale in 1, 3:
        dx, dy = pull((scale * Y, {"e": np.ones(3), "n": None}))
        close(dx, scale * Y * Y + np.exp(X))
        close(dy, scale * X * Y)
    close(grad(lambda g: pull((g, None))[1].sum())(Y), X)


def test_jvp():
    (value, total), (tangent, d_total) = jvp(lambda x, y: (tiops.sin(x) * y, (x * x).sum()), (X, 2.0), (Y, 0.5))
    close(value, 2 * np.sin(X))
    close(tangent, 2 * np.cos(X) * Y + 0.5 * np.sin(X))
    close(d_total, (2 * X * Y).sum())
    assert not any(item.requires_grad for item in (tangent, total))


def test_jvp_of_a_complex_function_is_its_derivative():
    z, t = (X + 1j * Y).astype(np.complex64), (Y - 2j * X).astype(np.complex64)
    close(jvp(lambda z: z * z * tiops.conj(z), (z,), (t,))[1], 2 * z * z.conj() * t + z * z * t.conj())


def test_forward_and_reverse_compose_both_ways():
    def f(x):
        return (x * x * x).sum() * x.sum()

    hessian = 6 * np.diag(X) * X.sum() + 3 * (X[:, None] ** 2 + X**2)
    close(jvp(grad(f), (X,), (Y,))[1], hessian @ Y)
    close(grad(lambda x: jvp(f, (x,), (Y,))[1])(X), hessian @ Y)
    close(jvp(lambda x: jvp(f, (x,), (Y,))[1], (X,), (Y,))[1], Y @ hessian @ Y)


def test_second_derivatives_through_broadcasting():
    m = np.arange(24, dtype=np.float32).reshape(2, 4, 3) / 10
    w = np.array([[1.0], [2.0], [3.0], [4.0]], np.float32)
    second = grad(lambda w: grad(lambda w: (w * w * w * m).mean())(w).sum())(w)
    close(second, 6 * w * m.sum((0, 2))[:, None] / 24)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: grad(lambda x: x)(X), TypeError, r"grad: .*one real float, got float32 of shape \(3,\)"),
        (lambda: grad(lambda x: x * 1.0)(2), TypeError, "grad: only float .* write 2.0"),
        (lambda: grad(tiops.sum, 1)(X), TypeError, "argnums is 1, but the call has 1"),
        (lambda: grad(tiops.add, (0, -2))(1.0, 2.0), ValueError, "twice"),
        (lambda: grad(to_tensor(X)), TypeError, "needs a function"),
        (lambda: grad(tiops.sum, has_aux=True)(X), TypeError, "must return a pair"),
        (lambda: vjp(tiops.exp, X)[1](Y[:2]), ValueError, r"vjp: the cotangent has shape \(2,\)"),
        (lambda: vjp(lambda x: (x, x), X)[1](Y), ValueError, "vjp: the cotangent must have a tuple of 2"),
        (lambda: jvp(tiops.exp, X, Y), TypeError, "jvp: primals and tangents must be tuples"),
        (lambda: jvp(tiops.exp, (X,), (Y, Y)), ValueError, "must have a tuple of 1"),
        (lambda: jvp(tiops.exp, (X,), (Y * 1j,)), TypeError, "jvp: a tangent is complex"),
        (lambda: grad(tiops.sum)("x"), TypeError, "with respect to a str"),
        (lambda: custom_vjp(tiops.exp)(X), tiops.GradientError, "defvjp"),
    ],
)
def test_errors(call, error, message):
    with pytest.raises(error, match=message):
        call()


@custom_vjp
def clipped(x, limit):
    return x * 1


clipped.defvjp(lambda x, limit: (clipped(x, limit), limit), lambda limit, g: (tiops.clip(g, -limit, limit), None))


def test_custom_vjp_overrides_the_gradient():
    close(grad(lambda x: (clipped(x, limit=1.0) * Y).sum())(X), np.clip(Y, -1, 1))
    x = to_tensor(X, requires_grad=True)
    (clipped(x, 0.3) * Y).sum().backward()
    close(x.grad, np.clip(Y, -0.3, 0.3))


def test_custom_vjp_to_any_order_when_its_rule_uses_its_result():
    @custom_vjp
    def doubled_slope(x):
        return tiops.exp(x)

    def forward(x):
        y = doubled_slope(x)
        return y, y

    doubled_slope.defvjp(forward, lambda y, g: (2 * g * y,))
    close(grad(grad(grad(doubled_slope)))(0.5), 8 * np.exp(0.5))
    close(jvp(doubled_slope, (X,), (Y,))[1], 2 * np.exp(X) * Y)


def test_custom_vjp_with_several_results_and_broadcasting():
    both = custom_vjp(lambda x, y: (x * y, x + y))
    both.defvjp(lambda x, y: (both(x, y), (x, y)), lambda r, g: (g[0] * r[1] + g[1], g[0] * r[0] + g[1]))
    dx, dy = grad(lambda x, y: both(x, y)[0].sum(), (0, 1))(X, 2.0)
    close(dx, [2, 2, 2])
    close(dy, X.sum())


def test_custom_vjp_refuses_a_wrong_shape_and_a_changed_residual():
    f = custom_vjp(lambda x: x * 2)
    f.defvjp(lambda x: (x * 2, x), lambda x, g: (g.sum(),))
    with pytest.raises(ValueError, match=r"gradient of shape \(\) .* argument of shape \(3,\)"):
        grad(lambda x: f(x).sum())(X)
    x = to_tensor(X, requires_grad=True)
    y = f(x).sum()
    with tiops.no_grad():
        x += 1
    with pytest.raises(tiops.GradientError, match=r"a residual .* changed in place"):
        y.backward()


@pytest.mark.parametrize("calls_itself", [False, True])
def test_custom_vjp_does_not_lose_the_gradient_of_what_it_closes_over(calls_itself):
    def outer(w):
        f = custom_vjp(lambda x: x * w)
        f.defvjp(lambda x: (f(x) if calls_itself else x * w, None), lambda _, g: (g * w,))
        return f(w)

    with pytest.raises(tiops.GradientError, match="closes over a tensor"):
        grad(outer)(3.0)


@pytest.mark.gpu_only
def test_a_number_is_differentiated_on_the_other_arguments_device(device):
    data = to_tensor(X)
    with tiops.device_guard("cpu"):
        slope = grad(lambda scale, data: (scale * data).sum())(2.0, data=data)
    assert slope.device == data.device
    close(slope, X.sum())


def test_custom_vjp_fills_in_defaults_however_it_is_called():
    @custom_vjp
    def scaled(x, scale=2.0, *, unused=None):
        return x * scale

    scaled.defvjp(lambda x, scale: (x * scale, scale), lambda scale, g: (10 * scale * g, None))
    calls = scaled, lambda x: scaled(x=x), lambda x: scaled(x, 2.0), lambda x: scaled(x, scale=2.0)
    assert [grad(call)(1.0).item() for call in calls] == [20] * 4
    with pytest.raises(TypeError, match="no keyword-only"):
        scaled(1.0, unused=1)
    with pytest.raises(TypeError, match="scaled: missing a required argument"):
        scaled()
