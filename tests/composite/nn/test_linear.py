"""`linear`, `bilinear` and `embedding`."""

import numpy as np
import pytest
import torch
from against_torch import assert_near, check, normal

import tiops
from tiops.nn import functional

TOKENS = np.array([[3, 0, 3], [4, 3, 0]])


@pytest.mark.full
@pytest.mark.parametrize("dtype", [tiops.float16, tiops.float32])
def test_products_to_second_order(dtype):
    check(lambda F, *inputs: F.linear(*inputs), *normal((2, 3, 4), (5, 4), (5,), dtype=dtype), order=2)
    check(lambda F, *inputs: F.linear(*inputs), *normal((4,), (4,), dtype=dtype), order=2)
    check(lambda F, *inputs: F.bilinear(*inputs), *normal((2, 3), (2, 4), (5, 3, 4), (5,), dtype=dtype), order=2)


@pytest.mark.cpu_only
def test_a_weights_gradient_is_laid_out_as_the_weight():
    x, w = normal((2, 3, 4), (5, 4))
    assert tiops.grad(lambda w: functional.linear(x, w).sum())(w).flags.c_contiguous


@pytest.mark.full_on_gpu
def test_padding_and_frequencies():
    check(lambda F, at, w: F.embedding(at, w, padding_idx=-1, scale_grad_by_freq=True), TOKENS, *normal((5, 2)))


@pytest.mark.full
@pytest.mark.parametrize("transform", [lambda f: f, tiops.jit])
def test_max_norm_changes_the_rows_that_are_read(transform):
    (w,) = normal((5, 3))
    ours, theirs = tiops.to_tensor(w, requires_grad=True), torch.tensor(w, requires_grad=True)
    out = transform(lambda w: functional.embedding(TOKENS, w, max_norm=1.0, norm_type=1.5))(ours)
    expected = torch.nn.functional.embedding(torch.tensor(TOKENS), theirs, max_norm=1.0, norm_type=1.5)
    (out * out).sum().backward()
    (expected * expected).sum().backward()
    for found, right in (out, expected), (ours, theirs), (ours.grad, theirs.grad):
        assert_near(found, right)


@pytest.mark.full_on_gpu
@pytest.mark.parametrize("index", [-1, 5])
def test_an_index_out_of_range(index):
    with pytest.raises(IndexError, match="embedding"):
        functional.embedding(TOKENS * 0 + index, tiops.zeros((5, 2))).numpy()


@pytest.mark.cpu_only
def test_bad_arguments():
    w = tiops.zeros((5, 2))
    for message, call in {
        r"linear: needs an input \(..., in\)": lambda: functional.linear(w, w.T),
        r"linear: bias must have shape \(5,\)": lambda: functional.linear(w, w, w[0]),
        "bilinear: needs inputs": lambda: functional.bilinear(w, w, w),
        "embedding: the indices must be integers": lambda: functional.embedding(w, w),
        "embedding: padding_idx must name": lambda: functional.embedding(TOKENS, w, 5),
        "embedding: there are no sparse tensors": lambda: functional.embedding(TOKENS, w, sparse=True),
        "weight is updated in place": lambda: functional.embedding(TOKENS, np.ones((5, 2)), max_norm=1),
    }.items():
        with pytest.raises((ValueError, TypeError), match=message):
            call()
