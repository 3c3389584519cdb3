"""On a GPU, a product with a vector goes on to the pointwise ops that follow it."""

import numpy as np
import pytest
from helpers import assert_same, launches_of

import tiops
from tiops.nn import functional as F

pytestmark = pytest.mark.gpu_only


def tensors(dtype="float32"):
    rng = np.random.default_rng(0)
    return [tiops.to_tensor(rng.standard_normal(shape), dtype) for shape in ((1, 70), (70, 36), (36,))]


def check(function, inputs, launches):
    for found, expected in zip(tiops.jit(function)(*inputs), function(*inputs), strict=True):
        assert_same(found.numpy(), expected.numpy())
    assert launches_of(tiops.jit(function), *inputs) == launches


def test_a_bias_and_an_activation_cost_no_launch():
    """`exp` gives only powers of two if the compiler can see through its pins."""
    layer, inputs = tiops.jit(lambda x, w, b: tiops.exp((x @ w + b) * 0.125)), tensors()
    x, w, b = (item.numpy() for item in inputs)
    np.testing.assert_allclose(layer(*inputs), np.exp((x @ w + b) * 0.125), rtol=1e-5)
    assert launches_of(layer, *inputs) == 1


@pytest.mark.full
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "complex64", "int8"])
def test_the_product_is_rounded_first(dtype):
    check(lambda x, w, b: [x @ w * b - b], tensors(dtype), 1)


def updated_between(x, w, b):
    own = x * 2
    product = own @ w
    own[0, 3:] = 1
    return product + own[:, :36], own


@pytest.mark.full
@pytest.mark.parametrize(
    ("function", "launches"),
    [
        (lambda x, w, b: [F.gelu(F.linear(x, w.T, b), approximate="tanh")], 1),
        (lambda x, w, b: [(y := w.T @ x[0] * 0.5 + b[::-1]), y > b[0]], 1),
        (lambda x, w, b: [(x @ w).reshape(6, 6) + b.reshape(6, 6)], 1),
        (lambda x, w, b: [(x @ w).reshape(6, 6) + b[:6]], 2),
        (lambda x, w, b: [(x @ w)[:, ::-1] + b], 2),
        (lambda x, w, b: [(x @ w)[:, 1:] + b[1:]], 2),
        (lambda x, w, b: [x @ w + w], 2),
        (lambda x, w, b: [(y := x @ w), y + b], 2),
        (lambda x, w, b: [x @ w + tiops.arange(36)], 2),
        (lambda x, w, b: [(x @ w + b).sum()], 2),
        (updated_between, 4),
    ],
)
def test_only_ops_on_the_same_element_join_it(function, launches):
    check(function, tensors(), launches)


@pytest.mark.full
def test_a_fault_passes_through_it():
    x, w, b = tensors()
    spoiled = tiops.jit(lambda bias: x @ w + bias)(b[tiops.full((36,), 99)])
    with pytest.raises(IndexError):
        spoiled.numpy()
