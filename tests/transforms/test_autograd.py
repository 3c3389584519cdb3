import gc
import math
import threading
import weakref

import numpy as np
import pytest
from helpers import COMPLEXES, assert_same

import tiops
from tiops._dispatch.apply import apply
from tiops._dispatch.kinds.elementwise import Elementwise
from tiops.testing import check_grad

f32 = np.float32


def leaf(data, dtype=None):
    return tiops.to_tensor(data, dtype, stop_gradient=False)


def gradient(function, *inputs):
    leaves = list(map(leaf, inputs))
    function(*leaves).sum().backward()
    return [x.grad.numpy() for x in leaves]


def test_gradients_add_up_until_cleared():
    x = leaf([1.0, 2.0])
    assert x.grad is None
    (x * x + x).sum().backward()
    first = x.grad
    (3 * x).backward([1.0, 10.0])
    assert_same(x.grad, f32([6, 35]))
    assert_same(first, f32([3, 5]))
    x.clear_grad()
    assert x.grad is None


def test_the_two_flags_are_one():
    x = tiops.to_tensor(1.0)
    assert (x.stop_gradient, x.requires_grad, (x + 1).requires_grad) == (True, False, False)
    x.requires_grad = True
    assert (x.stop_gradient, (x + 1).stop_gradient, (x > 0).requires_grad) == (False, False, False)
    assert tiops.to_tensor(1.0, requires_grad=True).requires_grad


def test_detach_and_stop_gradient_cut_the_tape():
    x = leaf(3.0)
    y = x * x
    y.stop_gradient = True
    (x * x.detach() + y).backward()
    assert x.grad.item() == 3


def test_no_grad_is_a_context_and_a_decorator_and_holds_for_one_thread():
    x, seen = leaf(1.0), []
    with tiops.no_grad():
        assert not (x * 2).requires_grad
        thread = threading.Thread(target=lambda: seen.append((x * 2).requires_grad))
        thread.start()
        thread.join()
    assert seen == [True]
    reused = tiops.no_grad()
    with reused, reused:
        assert not (x * 2).requires_grad
    assert not tiops.no_grad()(lambda: x * 2)().requires_grad
    assert (x * 2).requires_grad


@pytest.mark.cpu_only
def test_a_graph_10000_ops_deep():
    x = leaf(1.0)
    y = x
    for _ in range(10_000):
        y = -y
    y.backward(retain_graph=True)
    assert x.grad.item() == 1
    del y  # freeing it must not recurse either


def test_a_shared_result_is_visited_once():
    x = leaf(1.0)
    y = x
    for _ in range(60):
        y = y + y
    y.backward()
    assert x.grad.item() == 2.0**60


def test_backward_frees_the_graph():
    x = leaf([1.0])
    y = tiops.exp(x * 2).sum()
    y.backward(retain_graph=True)
    y.backward()
    with pytest.raises(tiops.GradientError, match="retain_graph"):
        y.backward()
    assert x.grad.item() == pytest.approx(4 * math.exp(2))
    gone = weakref.ref(x)
    gc.disable()
    del x
    gc.enable()
    assert gone() is None


def test_each_leaf_gets_a_gradient_of_its_own():
    x, y, seed = leaf([1.0, 2.0]), leaf([3.0, 4.0]), tiops.ones(2)
    (x + y).backward(seed)
    x.grad *= 5
    assert_same(y.grad, f32([1, 1]))
    assert_same(seed, f32([1, 1]))


def test_a_gradient_has_its_inputs_shape_and_dtype():
    x, y = leaf([[1], [2]], "float16"), leaf([1, 2, 3], "float32")
    (x * y * 1j).imag.sum().backward()
    assert_same(x.grad, np.float16([[6], [6]]))
    assert_same(y.grad, f32([3, 3, 3]))


def test_a_float16_mean_over_more_elements_than_float16_counts():
    x = leaf(np.ones(1 << 17, np.float16))
    x.mean().backward()
    assert_same(x.grad, np.full(1 << 17, 2.0**-17, np.float16))


def test_a_16_bit_gradient_is_rounded_once():
    x = leaf([-1.0], "bfloat16")
    (x**258).backward()
    assert x.grad.item() == -258
    x, y = leaf([1000.0], "float16"), leaf([1 / 32], "float16")
    (x / y).backward([2.0**-10])  # out / y alone is beyond float16
    assert y.grad.item() == -1000


@pytest.mark.parametrize("axis", [None, 1, (0, 2), ()])
@pytest.mark.parametrize("keepdims", [False, True])
def test_reductions(axis, keepdims):
    x = np.random.default_rng(0).random((2, 3, 2), f32)
    assert check_grad(lambda x: x.sum(axis, keepdims=keepdims) * x.mean(axis, keepdims=keepdims), [x]) < 1e-5


def test_gradients_in_the_tails_and_at_kinks():
    np.testing.assert_allclose(gradient(tiops.sigmoid, [-200.0, 0, 30])[0], [0, 0.25, math.exp(-30)], rtol=1e-6)
    assert_same(gradient(tiops.abs, [-2.0, 0, 2])[0], f32([-1, 0, 1]))
    assert_same(gradient(tiops.relu, [-2.0, 0, 2])[0], f32([0, 0, 1]))
    assert_same(gradient(tiops.erf, [-1e30, math.inf])[0], f32([0, 0]))
    assert_same(gradient(tiops.sqrt, [0.0])[0], f32([math.inf]))
    assert_same(gradient(tiops.bernoulli, [0.5])[0], f32([0]))


@pytest.mark.parametrize(
    ("function", "x", "dtype", "expected"),
    [
        (lambda x: x ** np.int8(-128), 1.5, "float32", -128 * 1.5**-129),
        (lambda x: x ** np.float32(0.1), 1e10, "float64", float(f32(0.1)) * 1e10 ** float(f32(0.1)) / 1e10),
        (lambda x: x**0.1, 1e300, "float64", 0.1 * 1e300**0.1 / 1e300),
        (lambda x: x**-0.03125, 2.0**-125, "float32", -0.03125 * 2.0 ** (125 * 1.03125)),
        (lambda x: x ** (2**24 + 2), -1.0, "float32", -(2**24 + 2)),
        (lambda x: tiops.hypot(x, x.detach()), 3e38, "float32", 0.5**0.5),
        (lambda x: tiops.atan2(x, math.inf), 1.0, "float32", 0),
        (lambda x: tiops.hypot(x, 60000.0), 45000.0, "float16", 0.6),
        (tiops.exp2, 16.0, "float16", 65536 * math.log(2)),
        (lambda x: tiops.sigmoid(x) * 60000, -18.0, "float16", 60000 * math.exp(-18)),
    ],
)
def test_gradients_where_a_step_would_round_or_overflow(function, x, dtype, expected):
    x = leaf(x, dtype)
    function(x).backward()
    assert x.grad.item() == pytest.approx(expected, rel=4 * float(np.finfo(dtype).eps), abs=0)


def test_pow_at_zero():
    for exponent in 2, 2.0:
        assert_same(gradient(lambda x, y=exponent: x**y, [0.0, 3.0])[0], f32([0, 6]))
    assert_same(gradient(lambda x: x**0, [0.0, 3.0])[0], f32([0, 0]))
    np.testing.assert_array_equal(gradient(tiops.pow, [0.0, 0.0], [2.0, 0.0]), np.zeros((2, 2)))
    np.testing.assert_array_equal(gradient(lambda y: 0**y, [2.0]), [[0]])


@pytest.mark.full
@pytest.mark.parametrize("dtype", COMPLEXES, ids=str)
@pytest.mark.parametrize("number", [2, -3.4, -2, -0.1, 0, 0.7, 1, 5.4, 1 - 2j])
def test_complex_pow_with_a_scalar(dtype, number):
    z = np.array([0.5 + 1j, -1.5 + 0.25j, 2 - 0.75j], dtype)
    assert check_grad(tiops.pow, [z, number]) < 1e-5
    if number != 0:
        assert check_grad(tiops.pow, [number, z]) < 1e-5


@pytest.mark.full
def test_pow_of_mixed_kinds():
    assert check_grad(tiops.pow, [f32([-1.5, 2]), np.complex64([1 + 1j, 0.5])]) < 1e-5
    assert check_grad(tiops.pow, [np.int32([1, 3]), f32([1.5, -2])]) < 1e-5
    assert check_grad(tiops.pow, [f32([-1.5, 2]), np.uint8([0, 3])]) < 1e-5


def test_complex_gradients_are_conjugated_as_in_pytorch():
    x, y = gradient(lambda x, y: tiops.real(x * y), 1 + 2j, 3 - 1j)
    assert (x, y) == (3 + 1j, 1 - 2j)


def test_a_numpy_operand_may_change_before_backward():
    x, batch = leaf([1.0]), f32([2])
    y = x * batch
    batch[0] = 100
    y.backward()
    assert x.grad.item() == 2


def test_updates_in_place():
    x = leaf([2.0])
    with pytest.raises(tiops.GradientError, match="no_grad"):
        x += 1
    total = tiops.zeros(1)
    total += x * x
    total += x
    stale = x * x
    total.backward()
    with tiops.no_grad():
        x -= x.grad
    assert (x.item(), x.requires_grad) == (-3, True)
    with pytest.raises(tiops.GradientError, match="changed in place"):
        stale.backward()
    assert x.grad.item() == 5


def test_an_update_in_place_keeps_what_its_own_gradient_needs():
    x = leaf([2.0, 3.0])
    y = x * 1
    y *= x
    y *= y
    y.sum().backward()
    assert_same(x.grad, f32([32, 108]))


def test_numpy_does_not_cut_the_tape_silently():
    x, array = leaf([2.0]), f32([3])
    (array * x).backward()
    assert x.grad.item() == 3
    assert np.exp(x).requires_grad
    with pytest.raises(TypeError, match=r"np\.spacing: .* would lose a tensor's gradient"):
        np.spacing(x)
    alias = array
    array += x.detach()
    assert_same(alias, f32([5]))


def test_an_op_without_a_rule_raises():
    double = Elementwise(name="double", scalar={"f": lambda x: x + x})
    with pytest.raises(tiops.GradientError, match="double has no gradient"):
        apply(double, leaf(1.0)).backward()


@pytest.mark.gpu_only
def test_gradients_cross_devices(device):
    x = tiops.to_tensor([1.0, 2.0], "float64", "cpu", stop_gradient=False)
    (x.astype("float32").to(device) ** 2).sum().to("cpu").backward()
    assert x.grad.device == "cpu"
    assert_same(x.grad, np.array([2.0, 4.0]))
