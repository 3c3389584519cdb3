"""A traced value answers as the real one would, or raises."""

import copy
import functools
import numbers

import numpy as np
import pytest
from helpers import assert_same

import tiops
from tiops import TraceError, jit, static, to_tensor, vectorize

pytestmark = pytest.mark.cpu_only

X = np.float32([1, -2, 3])


@functools.singledispatch
def dispatched(value):
    return "other"


dispatched.register(float, lambda value: "float")


def matched(value):
    match value:
        case float():
            return "float"
    return "other"


TYPE_TESTS = [
    lambda k: isinstance(k, float),
    lambda k: isinstance(k * 2, complex),
    lambda k: isinstance(k > 0, bool) if not isinstance(k, complex) else None,
    lambda k: isinstance(k, np.floating),
    lambda k: isinstance(k, numbers.Real),
    lambda k: isinstance(k, tiops.Tensor),
    lambda k: isinstance(copy.deepcopy(k), float),
    lambda k: k.__class__ is float,
    lambda k: np.isscalar(k),
    lambda k: dispatched(k),
    matched,
    lambda k: type(k) is float,
    lambda k: type(k + 1).__name__,
    lambda k: [type(item) in (int, float) for item in (k, 1)],
    lambda k: {float: "float", complex: "complex", np.float32: "single"}[type(k)],
]


@pytest.mark.parametrize("test", TYPE_TESTS)
def test_a_float_argument_passes_type_tests(test):
    f = jit(lambda x, k: (x * k, test(k)))
    for k in 2.0, 3.0, np.float32(2), 2j:
        product, answer = f(X, k)
        assert answer == test(k)
        assert_same(product, X * k)


def test_isinstance_leaves_a_float_a_run_time_value():
    traces = []
    f = jit(lambda x, k: traces.append(1) or (x * k if isinstance(k, float) and type(x) is tiops.Tensor else x))
    for k in 2.0, 3.0:
        assert_same(f(X, k), X * k)
    assert len(traces) == 1


def test_an_element_is_the_number_that_it_stands_for():
    f = vectorize(lambda v, k: np.where(v > 0, v, -v) * (2 if isinstance(v, float) else 3) + isinstance(k, int))
    assert_same(f(X, 1), abs(X) * 2 + 1)
    assert_same(f(X.astype("int32"), 1.0), abs(X).astype("int32") * 3)
    assert_same(tiops.grad(lambda x: f(x, 1).sum())(X), np.sign(X) * 2)


@pytest.mark.parametrize("test", [lambda v, flag: type(v) is float, lambda v, flag: flag is True])
def test_what_an_element_cannot_answer_raises(test):
    with pytest.raises(TraceError, match="use isinstance"):
        vectorize(test)(X, True)


@pytest.mark.parametrize("wrap", [jit, vectorize])
@pytest.mark.parametrize("use", [lambda v: v in {1, 2}, lambda v: {1: 5}.get(v, 0), lambda v: hash(v + 1)])
@pytest.mark.parametrize("value", [X, 1.0], ids=["tensor", "float"])
def test_a_traced_value_is_unhashable(wrap, use, value):
    with pytest.raises(TraceError):
        wrap(use)(value)


def test_an_element_is_found_in_a_tuple():
    assert_same(vectorize(lambda v: 1 if v in (1, 2) else 0)(X), [1, 0, 0])


def test_a_tensor_from_outside_still_keys_a_dict():
    w = to_tensor(X)
    rates = {w: 2.0}
    f = jit(lambda x: x * w * rates[w])
    for rates[w] in 2.0, 3.0:
        assert_same(f(X), X * X * rates[w])


def test_is_tells_tensors_apart_as_in_the_plain_function():
    def plain(a, b):
        return a is b, b is w, a + b

    w, x, f = to_tensor(X), to_tensor(X), jit(plain)
    for pair in [(x, x), (x, w), (w, x), (w, w), (x, x.copy())] * 2:
        assert f(*pair)[:2] == plain(*pair)[:2]


def test_a_free_size_is_an_unhashable_integer():
    with static.program_guard(static.Program()):
        x = static.data("x", [None])
        assert isinstance(x.shape[0], int)
        assert {x: 1}[x] == 1
        with pytest.raises(TraceError, match="free size"):
            x.shape[0] in {2, 3}  # noqa: B015
