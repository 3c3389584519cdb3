"""An op with several results, under every interpreter. Its derivatives are those of sin and cos."""

import gc
import weakref

import numpy as np
import pytest

import tiops
from tiops import _dtypes, grad, jit, jvp, static, to_tensor
from tiops._dispatch.apply import apply_all
from tiops._dispatch.kinds.array import LibraryCall
from tiops._dispatch.op import Signature

X = np.array([0.5, -1.25, 2.0], np.float32)
seen = []


def gradient(g, sine, cosine):
    seen.append([part is not None for part in g])
    return (0 if g[0] is None else g[0] * cosine) - (0 if g[2] is None else g[2] * sine)


SINCOS = LibraryCall(
    name="sincos",
    outputs=("sine", "count", "cosine"),
    rule=lambda op, x: Signature((x.dtype,), x.dtype, x.shape, ((_dtypes.int32, ()), (x.dtype, x.shape))),
    function=lambda x: (np.sin(x), x.size, np.cos(x)),
    gradients={"x": gradient},
)


def sincos(x):
    return tuple(apply_all(SINCOS, x))


def product(x):
    sine, count, cosine = sincos(x)
    return (sine * cosine).sum() * count


def close(found, expected):
    np.testing.assert_allclose(np.asarray(found), expected, atol=1e-5)


WAYS = pytest.mark.parametrize("way", [lambda function: function, jit], ids=["eager", "jit"])


@WAYS
def test_each_result_has_its_dtype_and_only_floats_are_tracked(way):
    sine, count, cosine = way(sincos)(to_tensor(X, stop_gradient=False))
    close(sine.detach(), np.sin(X))
    close(cosine.detach(), np.cos(X))
    assert (count.item(), count.dtype) == (3, _dtypes.int32)
    assert [part.requires_grad for part in (sine, count, cosine)] == [True, False, True]


@WAYS
def test_a_result_that_the_loss_leaves_out_has_no_gradient(way):
    seen.clear()
    close(grad(lambda x: way(sincos)(x)[2].sum())(to_tensor(X)), -np.sin(X))
    assert seen == [[False, False, True]]


@WAYS
def test_higher_derivatives(way):
    first = grad(way(product))
    second = grad(lambda x: first(x).sum())
    close(way(first)(to_tensor(X)), 3 * np.cos(2 * X))
    close(way(second)(to_tensor(X)), -6 * np.sin(2 * X))
    close(grad(lambda x: second(x).sum())(to_tensor(X)), -12 * np.cos(2 * X))


@WAYS
def test_jvp(way):
    _, (sine, count, cosine) = jvp(way(sincos), [to_tensor(X)], [to_tensor(X)])
    close(sine, X * np.cos(X))
    close(cosine, -X * np.sin(X))
    assert count.item() == 0


@pytest.mark.parametrize("size", [3, None])
def test_in_a_program(size):
    program = static.Program()
    with static.program_guard(program):
        x = static.data("x", (size,), "float32")
        x.stop_gradient = False
        wanted = [sincos(x)[2], *static.gradients([product(x)], [x])]
    cosine, slope = static.Executor().run(program, feed={"x": X}, fetch_list=wanted)
    close(cosine, np.cos(X))
    close(slope, 3 * np.cos(2 * X))


def test_a_result_that_the_rule_reads_must_not_change():
    sine, _, cosine = sincos(to_tensor(X, stop_gradient=False))
    with tiops.no_grad():
        cosine[0] = 0
    with pytest.raises(tiops.GradientError, match="`cosine` of sincos was changed"):
        sine.sum().backward()


def test_each_result_is_freed_by_its_own_backward():
    leaf = to_tensor(X, stop_gradient=False)
    sine, _, cosine = sincos(leaf)
    sine.sum().backward()
    cosine.sum().backward()
    close(leaf.grad, np.cos(X) - np.sin(X))
    with pytest.raises(tiops.GradientError, match="freed this graph at sincos"):
        sine.sum().backward()
    reference, leaf = weakref.ref(leaf), None
    gc.collect()
    assert reference() is None
