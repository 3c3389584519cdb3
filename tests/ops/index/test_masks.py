"""`x[mask]` under jit."""

import numpy as np
import pytest
from helpers import assert_same, assert_same_trees, case, launches_of

import tiops
from tiops import TraceError, jit, to_tensor

X = np.random.default_rng(0).integers(-9, 10, (5, 7)).astype(np.float32)


def augmented(xp, x, y):
    x[y > 0] *= 2
    x[:, y[0] > 0] += y[:, :1]


def of_itself(xp, x, y):
    x[x > 0] = x[x > 0] * y[x > 0] + x.max()


def snapshot(xp, x, y):
    mask = y > 0
    chosen = same = x[mask]
    x += 1
    chosen -= 3
    y[mask] = np.abs(same)


def rows(xp, x, y):
    mask = y[:, 0] > 0
    x[mask] = xp.where(y[mask] > 0, x[mask] - x[mask].max(1, keepdims=True), y[0])


@pytest.mark.parametrize(
    "function",
    [case(augmented, quick=True), case(of_itself, quick=True), case(snapshot, quick=True), case(rows, quick=False)],
)
def test_updates(function):
    expected, tensors = [X.copy(), X[::-1].copy()], [to_tensor(X), to_tensor(X[::-1])]
    function(np, *expected)
    jit(lambda x, y: function(tiops, x, y))(*tensors)
    assert_same_trees(tensors, expected)


@pytest.mark.parametrize(
    ("transform", "steps"),
    [
        (lambda step: jit(tiops.vmap(step)), 1),
        (lambda step: lambda x: tiops.fori_loop(0, 2, lambda i, x: step(x), x), 2),
    ],
)
def test_inside_other_transforms(transform, steps):
    def step(x):
        x = x.copy()
        x[x > 0] -= x[x > 0] * 2 - 5
        return x

    assert_same(transform(step)(to_tensor(X)), step(X) if steps == 1 else step(step(X)))


def test_an_update_is_one_launch():
    assert launches_of(jit(lambda x, y: x.__setitem__(y > 0, x[y > 0] * y[y > 0])), to_tensor(X), to_tensor(X)) == 1


@pytest.mark.parametrize(
    "name",
    [case(name, quick=name in ("mean", "max")) for name in ("sum", "prod", "mean", "max", "min", "any", "all", "std")],
)
@pytest.mark.parametrize("dtype", [case("float32", quick=True), case("int16", quick=False)])
def test_reductions(name, dtype):
    def function(x):
        return getattr(x[x < -6], name)(), getattr(x[:, x[0] > 0], name)(axis=1, keepdims=True)

    for found, expected in zip(jit(function)(to_tensor(X.astype(dtype))), function(X.astype(dtype)), strict=True):
        assert found.shape == expected.shape
        np.testing.assert_allclose(found, expected, rtol=2e-7)


def test_nothing_chosen():
    x = to_tensor(X)
    assert np.isnan(jit(lambda x: x[x > 99].mean())(x).item())
    with pytest.raises(ValueError, match="max: the mask is all False"):
        jit(lambda x: x[x > 99].max())(x).item()


def test_only_chosen_elements_can_fault():
    def powers(n, least):
        n[n >= least] = 2 ** n[n >= least]
        return n

    assert_same(jit(powers)(to_tensor([-2, 0, 3]), 0), np.array([-2, 1, 8]))
    with pytest.raises(ValueError, match="negative"):
        jit(powers)(to_tensor([-2, 0, 3]), -5).numpy()


def test_other_elements_give_no_nan_gradients():
    def loss(x, scale):
        y = x.copy()
        y[x > 0] = tiops.sqrt(x[x > 0] * scale)
        return y.sum() + (x[x > 0].detach() * scale).sum()

    dx, dscale = jit(tiops.grad(loss, (0, 1)))(to_tensor([-1.0, 0.0, 4.0]), to_tensor(4.0))
    np.testing.assert_allclose(dx, [1, 1, 0.5])
    np.testing.assert_allclose(dscale, 4.5)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x[x > 0],
        lambda x: x[x > 0].sum() / x[x > 0].size,
        lambda x: len(x[x > 0]),
        lambda x: x[x > 0][0],
        lambda x: x[x > 0] + x[x > 1],
        lambda x: x[x > 0] + x[0],
        lambda x: tiops.sort(x[x > 0]),
        lambda x: x[x > 0].argmax(),
        lambda x: tiops.cumsum(x[x > 0]).sum(),
        lambda x: np.asarray(x[x > 0]),
        lambda x: x.__setitem__(x < 0, x[x > 0]),
        lambda x: x.__setitem__(x < 0, x[0]),
        lambda x: tiops.nonzero(x),
        lambda x: x if x[0, 0] > 0 else -x,
    ],
)
def test_an_error_names_the_line_and_the_way_out(function):
    with pytest.raises(
        TraceError, match=rf"test_masks.py:{function.__code__.co_firstlineno} \(`lambda x: .*tiops.where"
    ):
        jit(function)(to_tensor(X))


def test_a_mask_that_has_changed_is_another():
    def function(x):
        chosen = x[mask := x > 0]
        mask[0] = False
        x[mask] = chosen

    with pytest.raises(TraceError, match=r"chosen = x.*but it is needed at .*x\[mask\] = chosen"):
        jit(function)(to_tensor(X))


def test_an_update_keeps_the_kind():
    def function(n):
        n[n > 0] *= 0.5

    with pytest.raises(TypeError, match="in-place multiply: a int64 tensor cannot hold"):
        jit(function)(to_tensor([1, 2]))
