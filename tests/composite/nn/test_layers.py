"""Softmax, and the layers and losses of neural networks, against SciPy and closed forms."""

import numpy as np
import pytest
import scipy.special
from helpers import assert_fuses_exactly, assert_same, case

import tiops
from tiops import special
from tiops.nn import functional
from tiops.testing import ulp_error

NAN, INF = np.nan, np.inf
HARD = np.float32([[1e30, 1e30, -1e30], [0, -INF, 1], [-INF, -INF, -INF], [INF, 1, 2], [NAN, 1, 2], [1000, 999, 998]])


@pytest.mark.parametrize("name", ["softmax", "log_softmax", "logsumexp"])
def test_infinities_and_large_inputs(name):
    with np.errstate(all="ignore"):
        expected = getattr(scipy.special, name)(HARD.astype(float), 1)
    np.testing.assert_allclose(getattr(special, name)(HARD, 1), expected, rtol=5e-7)


def test_a_share_near_one_keeps_its_digits():
    assert ulp_error(tiops.log_softmax([[0, -30.0]]), np.array([[-np.exp(-30), -30]])).max() <= 3


@pytest.mark.full
def test_a_long_float16_row():
    assert_same(tiops.softmax(tiops.full(1 << 17, 60_000, "float16")), np.full(1 << 17, 2.0**-17, np.float16))


def test_default_axes_and_empty_ones():
    x = tiops.zeros((2, 2))
    assert_same(special.softmax(x), np.full((2, 2), 0.25, np.float32))
    assert_same(functional.softmax(x, dim=1), np.full((2, 2), 0.5, np.float32))
    assert tiops.softmax(tiops.zeros((2, 0))).shape == tiops.log_softmax(tiops.zeros((2, 0))).shape == (2, 0)
    assert_same(tiops.logsumexp(tiops.zeros((2, 0)), 1), np.float32([-INF, -INF]))


def test_masked_entries_get_no_gradient():
    x = tiops.to_tensor([[0, -INF, 0], [-INF, -INF, -INF]])
    assert_same(tiops.grad(lambda x: tiops.logsumexp(x, 1).sum())(x), np.float32([[0.5, 0, 0.5], [0, 0, 0]]))


def test_logsumexp_with_weights_and_signs():
    a, b = np.float32([[1, 2, 500], [1, 1, INF], [3, 0, 0]]), np.float32([[1, -2, 0], [1, -1, 0], [1e-20, 0, 0]])
    size, sign = special.logsumexp(a, 1, b, return_sign=True)
    np.testing.assert_allclose(size, [np.log(2 * np.e**2 - np.e), -INF, 3 + np.log(1e-20)], rtol=5e-7)
    assert_same(sign, np.float32([-1, 0, 1]))
    assert np.isnan(special.logsumexp(a, 1, b).numpy()[0])


@pytest.mark.parametrize("reduction", [case(name, quick=name == "mean") for name in ("mean", "sum", "none")])
def test_cross_entropy_with_every_option(reduction):
    rng = np.random.default_rng(0)
    x, labels, weight = rng.normal(size=(6, 4, 3)), rng.integers(0, 4, (6, 3)), rng.uniform(0.5, 2, 4)
    counted = labels != 2
    shares = (0.9 * np.moveaxis(np.eye(4)[labels], -1, 1) + 0.1 / 4) * weight[:, None] * counted[:, None]
    losses = -(shares * scipy.special.log_softmax(x, 1)).sum(1)
    divisor = weight[labels[counted]].sum() if reduction == "mean" else 1
    logits = tiops.to_tensor(x, "float32", requires_grad=True)
    loss = functional.cross_entropy(logits, labels, weight, ignore_index=2, reduction=reduction, label_smoothing=0.1)
    np.testing.assert_allclose(loss.detach(), losses if reduction == "none" else losses.sum() / divisor, rtol=1e-6)
    loss.sum().backward()
    slope = scipy.special.softmax(x, 1) * shares.sum(1, keepdims=True) - shares
    np.testing.assert_allclose(logits.grad, slope / divisor, atol=1e-6)


def test_cross_entropy_with_masked_classes_and_ignored_rows():
    x = tiops.to_tensor([[0, 0, -INF], [NAN, -INF, INF]])
    loss, slope = tiops.value_and_grad(lambda x: functional.cross_entropy(x, [1, -100]))(x)
    np.testing.assert_allclose(loss, np.log(2), rtol=2e-7)
    np.testing.assert_array_equal(slope, [[0.5, -0.5, 0], [0, 0, 0]])


@pytest.mark.parametrize("label", [3, -1])
def test_a_bad_label_is_an_error(label):
    with pytest.raises(ValueError, match="cross_entropy: a label is outside"):
        functional.cross_entropy(tiops.zeros((2, 3)), [0, label]).item()
    with pytest.raises(ValueError, match="one_hot: a label is outside"):
        functional.one_hot([0, label], 3).numpy()


def test_bad_arguments():
    x = tiops.zeros((2, 3))
    for message, call in {
        r"cross_entropy: .* need labels of shape \(2,\)": lambda: functional.cross_entropy(x, [0]),
        r"cross_entropy: weight must have shape \(3,\)": lambda: functional.cross_entropy(x, [0, 1], [1.0]),
        "cross_entropy: reduction must be": lambda: functional.cross_entropy(x, [0, 1], reduction="max"),
        r"dropout: p must be in \[0, 1\]": lambda: functional.dropout(x, 1.5),
        "layer_norm: .* does not end in": lambda: functional.layer_norm(x, 2),
        "layer_norm: bias must have": lambda: functional.layer_norm(x, 3, bias=[1.0]),
        "one_hot: num_classes must be positive": lambda: functional.one_hot([0], 0),
    }.items():
        with pytest.raises(ValueError, match=message):
            call()


def test_one_hot_finds_the_classes():
    assert_same(functional.one_hot([2, 0]), [[0, 0, 1], [1, 0, 0]])


def test_dropout():
    tiops.seed(0)
    x = tiops.to_tensor(np.ones(20_000, np.float32), requires_grad=True)
    y = functional.dropout(x, 0.75)
    y.sum().backward()
    assert set(y.numpy()) == {0, 4}
    assert abs((y.numpy() == 0).mean() - 0.75) < 0.015
    assert_same(x.grad, y.detach())
    assert (functional.dropout(x, 0.75).numpy() != y.numpy()).any()
    assert functional.dropout(x, training=False) is x
    assert_same(functional.dropout([INF, 2.0], 1), np.float32([0, 0]))
    assert_same(functional.dropout([INF, 2.0], 0), np.float32([INF, 2]))
    assert_fuses_exactly(functional.dropout, x.detach(), 0.75)


def test_layer_norm_of_large_rows():
    noise = np.random.default_rng(0).normal(size=100)
    x = np.float32([noise, noise + 1e6, noise * 1e30, np.full(100, 1e30 / 3), np.zeros(100)])
    wide = x.astype(float)
    expected = (wide - wide.mean(1, keepdims=True)) / np.sqrt(wide.var(1, keepdims=True) + 1e-5) * noise + 1
    np.testing.assert_allclose(functional.layer_norm(x, 100, np.float32(noise), tiops.ones(100)), expected, atol=3e-6)
