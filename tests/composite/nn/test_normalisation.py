"""The normalising layers: their derivatives, their running statistics, and inputs of any size."""

import numpy as np
import pytest
import torch
from against_torch import assert_near, check, normal
from helpers import assert_same, case

import tiops
from tiops.nn import functional

LAYERS = {
    "batch": lambda F, x, w, b: F.batch_norm(x, None, None, w, b, True),
    "running": lambda F, x, w, b: F.batch_norm(x, b.detach(), (w * w).detach(), w, b),
    "instance": lambda F, x, w, b: F.instance_norm(x, weight=w, bias=b),
    "group": lambda F, x, w, b: F.group_norm(x, 2, w, b),
    "layer": lambda F, x, w, b: F.layer_norm(x, (4,), w, b),
    "rms": lambda F, x, w, b: F.rms_norm(x, (4,), w, 1e-5) + b,
}
SHAPES = (3, 4, 5, 4), (4,), (4,)


@pytest.mark.full_on_gpu
@pytest.mark.parametrize("name", [case(name, quick=name == "batch") for name in LAYERS])
def test_value_and_gradient(name):
    check(LAYERS[name], *normal(*SHAPES), transform=tiops.jit)


@pytest.mark.full
@pytest.mark.parametrize("dtype", [tiops.float32, tiops.float64])
@pytest.mark.parametrize("name", LAYERS)
def test_second_order(name, dtype):
    check(LAYERS[name], *normal(*SHAPES, dtype=dtype), order=2)


@pytest.mark.full
@pytest.mark.parametrize("name", ["batch", "group", "layer"])
def test_16_bits(name):
    check(LAYERS[name], *normal(*SHAPES, dtype=tiops.float16))


@pytest.mark.full
@pytest.mark.parametrize("name", ["batch", "group", "rms"])
@pytest.mark.parametrize(("scale", "offset"), [(1, 1e6), (1e30, 0), (5e37, 0), (1e-30, 0), (0, 1e37)])
def test_offset_huge_and_even_inputs(name, scale, offset):
    x, w, b = normal(*SHAPES)
    x = (x * scale + offset).astype(np.float32)
    if name == "rms":
        return check(lambda F, x: F.rms_norm(x, (4,), eps=0.0), x, order=int(scale < 1e37 and offset < 1e37))
    found = LAYERS[name](functional, tiops.to_tensor(x), w, b)
    assert_near(found, LAYERS[name](torch.nn.functional, *(torch.tensor(np.float64(a)) for a in (x - offset, w, b))))
    return check(LAYERS[name], x, w, b) if 0 < scale < 1e37 else None


def by_backward(loss, w, *rest):
    w.requires_grad = True
    loss(w, *rest).backward()
    return w.grad


WAYS = {
    "jit": lambda loss, *arguments: tiops.jit(tiops.grad(loss))(*arguments),
    "closure": lambda loss, w, *rest: tiops.jit(tiops.grad(lambda w: loss(w, *rest)))(w),
    "grad": lambda loss, *arguments: tiops.grad(loss)(*arguments),
    "grad of jit": lambda loss, *arguments: tiops.grad(tiops.jit(loss))(*arguments),
    "backward": by_backward,
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    "name", [case("batch_norm", quick=tiops.get_device() == "cpu"), case("instance_norm", quick=False)]
)
def test_running_statistics_move_once(name, way):
    x, w, mean = normal(*SHAPES)
    ours, theirs = ([make(a) for a in (w, x + 3, mean, mean * mean)] for make in (tiops.to_tensor, torch.tensor))

    def loss(w, x, mean, variance, F=functional):
        return (getattr(F, name)(x, mean, variance, w, None, True, 0.25) * x).sum()

    loss(theirs[0].requires_grad_(), *theirs[1:], torch.nn.functional).backward()
    assert_near(WAYS[way](loss, *ours), theirs[0].grad)
    for found, expected in zip(ours[2:], theirs[2:], strict=True):
        assert_near(found, expected)
        assert not found.requires_grad


@pytest.mark.full
def test_an_empty_batch_leaves_the_statistics():
    mean, variance = tiops.zeros(2), tiops.ones(2)
    assert functional.batch_norm(tiops.zeros((0, 2, 3)), mean, variance, training=True).shape == (0, 2, 3)
    assert_same(tiops.stack([mean, variance]), np.float32([[0, 0], [1, 1]]))


@pytest.mark.full
def test_backward_keeps_nothing_large_but_the_input():
    x = tiops.to_tensor(normal((8, 16, 32, 32))[0], requires_grad=True)
    w, before = tiops.to_tensor(np.ones(16, np.float32), requires_grad=True), tiops.memory_stats()["in_use"]
    out = functional.batch_norm(x, None, None, w, w, training=True)
    assert tiops.memory_stats()["in_use"] - before < 1.5 * out.nbytes


@pytest.mark.cpu_only
def test_bad_arguments():
    x, v = tiops.zeros((1, 4)), tiops.ones(4)
    for message, call in {
        "batch_norm: give both": lambda: functional.batch_norm(x, None, None),
        "batch_norm: a variance needs more than one": lambda: functional.batch_norm(x, v, v, training=True),
        "running_var is updated in place": lambda: functional.batch_norm(x, v, np.ones(4), training=True),
        r"running_mean must have shape \(4,\)": lambda: functional.batch_norm(x, v[1:], v),
        "momentum must be a real number": lambda: functional.batch_norm(x, v, v, momentum=None),
        "eps must be at least 0": lambda: functional.batch_norm(x, v, v, eps=-1),
        "num_groups must be positive and divide": lambda: functional.group_norm(x, 3),
        "instance_norm: the input needs a shape": lambda: functional.instance_norm(v),
    }.items():
        with pytest.raises((ValueError, TypeError), match=message):
            call()
