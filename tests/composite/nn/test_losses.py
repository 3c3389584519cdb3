"""What PyTorch's op database leaves out: second derivatives, weights, kinks, and inputs at the ends of the range."""

import numpy as np
import pytest
from against_torch import check, normal
from helpers import assert_same

import tiops
from tiops.nn import functional

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

INF, NAN = np.inf, np.nan
SIGNS, LABELS = np.int64([1, -1, -1, 1]), np.int64([2, 0, -100, 1])

LOSSES = {
    "mse": lambda F, x, y, w, *_: F.mse_loss(x, y, weight=w * w),
    "l1": lambda F, x, y, w, *_: F.l1_loss(x, y, weight=w * w),
    "smooth_l1": lambda F, x, y, *_: F.smooth_l1_loss(x, y, False, beta=0.75),
    "huber": lambda F, x, y, w, *_: F.huber_loss(x, y, "mean", 0.75, w),
    "poisson": lambda F, x, y, *_: F.poisson_nll_loss(x * x, y * y + 0.5, False, True, reduce=False),
    "gaussian": lambda F, x, y, w, *_: F.gaussian_nll_loss(x, y, w[:, 0] * w[:, 0], True, 0.25),
    "bce": lambda F, x, y, w, *_: F.binary_cross_entropy(F.sigmoid(x), F.sigmoid(y), w[0].detach()),
    "logits": lambda F, x, y, w, *_: F.binary_cross_entropy_with_logits(x, y, pos_weight=w[0].detach()),
    "kl": lambda F, x, y, *_: F.kl_div(x, y, reduction="batchmean", log_target=True),
    "nll": lambda F, x, y, w, signs, labels: F.nll_loss(x * y, labels, (w[0] * w[0]).detach()),
    "cosine": lambda F, x, y, w, signs, _: F.cosine_embedding_loss(x, y, signs, -0.5),
    "triplet": lambda F, x, y, w, *_: F.triplet_margin_loss(x, y, w, 2.0, 3, swap=True),
    "similarity": lambda F, x, y, *_: F.cosine_similarity(x[:, None], y, -1),
}


@pytest.mark.full
@pytest.mark.parametrize("name", LOSSES)
def test_to_second_order(name):
    check(LOSSES[name], *normal(*[(4, 3)] * 3), SIGNS, LABELS, order=2, slack=2, transform=tiops.jit)


@pytest.mark.full
@pytest.mark.parametrize("name", ["mse", "logits", "cosine"])
def test_16_bits_are_rounded_once(name):
    check(LOSSES[name], *normal(*[(4, 3)] * 3, dtype=tiops.float16), SIGNS, LABELS, order=0)


@pytest.mark.full
def test_certain_outcomes():
    x, y = np.float32([0, 1, 0, 1, 1e-30]), np.float32([0, 1, 1, 0, 1])
    check(lambda F, x, y: F.binary_cross_entropy(x, y, reduction="none"), x, y, fixed=[1])
    logits = np.float32([-INF, INF, -INF, INF, 200])
    loss = functional.binary_cross_entropy_with_logits(logits, y, reduction="none")
    assert_same(loss, np.float32([0, 0, INF, INF, 0]))
    assert_same(functional.kl_div([-INF, 0.0], [0.0, 1.0]), np.float32(0))
    assert_same(functional.nll_loss([[-INF, -2.0], [NAN, NAN]], [1, -100]), np.float32(2))


@pytest.mark.full
@pytest.mark.parametrize("name", ["huber_loss", "smooth_l1_loss"])
def test_far_from_the_target_the_slope_is_one(name):
    slope = tiops.grad(lambda x: getattr(functional, name)(x, tiops.zeros(3), reduction="sum"))(
        np.float32([INF, -3e38, 0])
    )
    assert_same(slope, np.float32([1, -1, 0]))


@pytest.mark.full
@pytest.mark.parametrize("scale", [1e-25, 1e25])
def test_vectors_whose_squares_are_out_of_range(scale):
    x, y = (np.float32(a * scale) for a in normal((4, 3), (4, 3)))
    check(lambda F, x: F.normalize(x, eps=0.0), x, slack=2)
    check(lambda F, x, y: F.cosine_similarity(x, y, eps=0.0), x, y, slack=2)
    check(lambda F, x, y: F.pairwise_distance(x, y, eps=0.0), x, y)


@pytest.mark.full
def test_vectors_of_no_length_and_of_too_much():
    check(lambda F, x: F.normalize(x), np.float32([[0, 0], [3e38, 3e38]]))


@pytest.mark.full
def test_bad_values():
    with pytest.raises(ValueError, match=r"binary_cross_entropy: the input and the target must be in \[0, 1\]"):
        functional.binary_cross_entropy([1.5], [1.0]).item()
    with pytest.raises(ValueError, match="nll_loss: a label is outside"):
        functional.nll_loss([[0.0, 1.0]], [2]).item()


@pytest.mark.cpu_only
def test_bad_arguments():
    x = tiops.zeros((2, 3))
    for message, call in {
        "mse_loss: reduction must be 'mean', 'sum' or 'none'": lambda: functional.mse_loss(x, x, reduction="max"),
        r"l1_loss: shapes \(2, 3\) and \(3, 2\)": lambda: functional.l1_loss(x, x.T),
        "huber_loss: delta must be over 0": lambda: functional.huber_loss(x, x, delta=0),
        "binary_cross_entropy: target must have the input's shape": lambda: functional.binary_cross_entropy(x, x[0]),
        "nll_loss: the target must be integer labels, got": lambda: functional.nll_loss(x, x),
        "cosine_embedding_loss: needs two inputs": lambda: functional.cosine_embedding_loss(x, x, x),
        "normalize: p cannot be a traced float": lambda: tiops.jit(functional.normalize)(x, 2.0),
    }.items():
        with pytest.raises((ValueError, TypeError, tiops.TraceError), match=message):
            call()
