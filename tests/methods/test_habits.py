"""PyTorch's and Paddle's spellings. Each line runs in PyTorch, which is the reference, and then in tiops."""

import numpy as np
import pytest
import torch
from helpers import case
from sklearn.model_selection import check_cv

import tiops
from tiops import _trees, static
from tiops._methods.functions import Functions

ARRAYS = {
    "x": np.random.default_rng(0).uniform(0.1, 0.9, (2, 3, 4)).astype("float32"),
    "m": np.float32([[3, -1, 4], [-5, 9, -2]]),
    "i": np.array([[2, 0]]),
}

# `T` is the library. These have gradients.
VALUES = """
x.unsqueeze(0), x.unsqueeze(dim=-1).squeeze(dim=3), x.permute(2, 0, 1), x.permute((1, 0, 2)), m.t(), x.movedim(0, 2)
x.sum(dim=1, keepdim=True), x.sum(1, keepdim=True), x.sum(axis=1, keepdim=True), T.sum(x, dim=(0, 2))
x.view(-1, 4), x.view((4, 6)), x.view(-1), x.view(x.shape[0], 2, 3, 2), x.view_as(x.flatten()), m.reshape_as(m.T)
x.flatten(1), x.flatten(0, 1), x.flatten(start_dim=1), x.flatten(end_dim=-2), x.unflatten(2, (2, -1))
x.transpose(1, 2), x.transpose(-2, -1).contiguous(), x.transpose(0, 0), m.transpose(1, 0), m.clone(), m.contiguous()
x[:, :1].expand(5, -1, 3, -1), m[0].expand((2, 3)), m[0].expand_as(m), m.tile(2, 1), m.broadcast_to((1, 2, 3))
x.chunk(2, 1), x.chunk(3, dim=-1), x[:, :0].chunk(2, 1), x.unbind(1), x.narrow(2, -3, 2)
x.split(3, dim=2), x.split([1, 2], 1), T.split(x, 2, dim=1), T.split(x, [1, 3], dim=2)
m.masked_fill(m > 0, -np.inf), m.masked_fill(m[0] > 0, m.sum()), m.gather(1, i), m.index_select(1, i[0])
x.max(dim=1), x.min(dim=-1, keepdim=True), T.max(x, dim=0).values, x.sort(dim=1, descending=True), T.sort(x, dim=0)
x.var(dim=1), x.std(1, keepdim=True), x.var(unbiased=False), x.var(dim=1, correction=0), T.std(x, dim=2)
x.mean(dim=1), x.prod(dim=2, keepdim=True), x.cumsum(dim=1), x.amax(dim=1), x.sum(dim=1, dtype=T.float32)
x.softmax(1), x.log_softmax(dim=0), x.logsumexp(1, True), T.logsumexp(x, dim=2, keepdim=True), x.topk(2, dim=1)
x.norm(), x.norm(1, 2), x.norm(dim=1, keepdim=True), T.linalg.norm(m, dim=0), T.linalg.vector_norm(x, dim=1)
T.concat([m, m], dim=1), T.stack([m, m], dim=-1), x.flip(dims=(1,)), x.roll(1, dims=2), T.fft.fftn(m, dim=(0,)).real
m.clamp(min=0), m.add(m, alpha=2), m.sub(1, alpha=3), m.lerp(m * m, 0.75), m.mm(m.T), x.bmm(x.mT), m.tril(), m[0].diag()
m.triu(diagonal=1), m.tril(-1), m.diag(diagonal=1), x.flip(0, 2), x.flip([1])
m.repeat_interleave(2, dim=1), m[0].outer(m[1]), m.matmul(x)
(y := x * 1).add_(x, alpha=2).mul_(x).div_(2).sub_(0.01).pow_(2), y
(x * 1).exp_() + (x * 1).log_() + (x * 1).clamp_(0.3, 0.6) + (x * 1).masked_fill_(x > 0.5, 2) + (x * 1).lerp_(x * x, x)
(x * 1).addcmul_(x, x, value=2).addcdiv_(x, x + 1), (x * 1).zero_(), (x * 1).fill_(2), (x * 1).copy_(x[0] * 2)
"""
OTHERS = """
m.numel(), m.dim(), m.element_size(), m.is_floating_point(), i.is_complex(), m.T.is_contiguous(), m.allclose(m)
m.long(), m.int(), m.bool(), i.float(), m.double(), m.half(), i.type_as(m), i.to(m), i.to(T.float32), m.cpu()
i.to("cpu", T.int32), i.to(dtype=T.int8), m.new_zeros(2, 1), i.new_ones((2,)), m.new_full((1,), 2)
i.masked_fill(i > 0, 2.5), m.sum().flatten(0)
x.argmax(dim=1, keepdim=True), x.argsort(dim=1), (m > 0).any(dim=0), T.all(m > 0, dim=1), m.count_nonzero(dim=0)
"""


def lines(text):
    return [
        case(line, quick=at < 2 and tiops.get_device() == "cpu") for at, line in enumerate(text.strip().split("\n"))
    ]


def run(source, library, *inputs):
    found = eval(source, {"T": library, "np": np, **dict(zip(ARRAYS, inputs, strict=True))})
    return (torch.utils._pytree.tree_leaves if library is torch else lambda tree: _trees.flatten(tree)[0])(found)


def assert_close(found, expected):
    for one, right in zip(found, expected, strict=True):
        if isinstance(right, torch.Tensor):
            np.testing.assert_allclose(one.numpy(), right.detach().numpy(), 1e-5, 1e-6, strict=True)
        else:
            assert one == right


def ours():
    return [*map(tiops.to_tensor, ARRAYS.values())]


def theirs():
    return [*map(torch.tensor, ARRAYS.values())]


@pytest.mark.parametrize("source", lines(VALUES) + lines(OTHERS))
def test_a_line_gives_what_pytorch_does(source):
    assert_close(run(source, tiops, *ours()), run(source, torch, *theirs()))


@pytest.mark.full
@pytest.mark.cpu_only
@pytest.mark.parametrize("source", VALUES.strip().split("\n"))
def test_gradients_under_jit_and_a_free_batch_size(source):
    def total(x, m, i, library=tiops):
        return (
            sum((out * out.detach()).sum() for out in run(source.replace("-np.inf", "7"), library, x, m, i))
            + (x + m[0, 0]).sum()
        )

    x, m, i = theirs()
    expected = torch.autograd.grad(total(x.requires_grad_(), m.requires_grad_(), i, torch), (x, m))
    for found, right in zip(tiops.jit(tiops.grad(total, (0, 1)))(*ours()), expected, strict=True):
        np.testing.assert_allclose(found.numpy(), right, 1e-4, 1e-5)
    with static.program_guard(static.Program()):
        results = run(source, tiops, static.data("x", [None, 3, 4], "float32"), *ours()[1:])
        found = static.Executor("cpu").run(feed={"x": ARRAYS["x"]}, fetch_list=results)
    assert_close(map(tiops.asarray, found), run(source, torch, *theirs()))


@pytest.mark.full
@pytest.mark.cpu_only
def test_the_functions_that_are_methods():
    for name, kind in Functions.__annotations__.items():
        if kind in ("ClassVar[_Unary]", "ClassVar[_Binary]") and name not in ("mm", "bmm", "matmul", "outer"):
            source = f"(x + {int(name == 'acosh')}).{name}({'x[0]' * ('Binary' in kind)})"
            assert_close(run(source, tiops, *ours()), run(source, torch, *theirs()))


@pytest.mark.cpu_only
def test_paddles_spellings():
    x, m, _ = ours()
    assert [part.shape[2] for part in (*x.split(2, axis=2), *x.split([1, -1], axis=2))] == [2, 2, 1, 3]
    assert x.flatten(start_axis=0, stop_axis=1).shape == x.view([6, 4]).shape == (6, 4)
    assert x.max(axis=1, keepdim=True).shape == x.chunk(3, axis=1)[0].shape == (2, 1, 4)
    assert m.cast("float32") is m.to("float32") is m.float() is m.contiguous() is m
    assert m.unsqueeze([0, 3]).shape == (1, 2, 3, 1)


@pytest.mark.full
def test_draws_in_place():
    x = tiops.zeros((2, 500))
    x[0].normal_(5, 0.1), x[1].uniform_(-2, -1)
    np.testing.assert_allclose(x.numpy().mean(1), [5, -1.5], atol=0.05)
    assert x.requires_grad_().requires_grad


@pytest.mark.cpu_only
@pytest.mark.parametrize(
    "source", ["m.transpose(0, 1)", "m.transpose(-2, -1)", "m.max(1, keepdim=True)", "T.min(m, 1, keepdim=True)"]
)
def test_a_call_that_pytorch_reads_otherwise_warns(source):
    with pytest.warns(UserWarning, match="as in (NumPy|Paddle)") as caught:
        (found,) = run(source, tiops, *ours())
    assert [warning.filename for warning in caught] == ["<string>"]
    expected = eval(source.replace("keepdim", "keepdims"), {"T": np, **ARRAYS})
    assert found.tolist() == expected.tolist()


@pytest.mark.cpu_only
@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("x.size()", "not callable"),
        ("x.sum(1, True)", "dtype"),
        ("x.max(1, True)", "out"),
        ("x.sum(0, dim=1)", "sum: dim and axis are one argument"),
        ("T.mean(x, keepdim=True, keepdims=True)", "keepdim and keepdims are one"),
        ("x.max(0, axis=1)", "both by position and by name"),
        ("x.sum(dim=())", "an empty dim"),
        ("x.cumsum(1, keepdim=True)", "cumsum: takes no keepdim"),
        ("x.var(unbiased=True, ddof=0)", "only one of"),
        ("T.median(x, dim=1)", "the lower middle"),
        ("x.split(2)", "add dim= for PyTorch's"),
        ("x.split([1, 1], 1)", "must add up"),
        ("x.repeat(2, 1, 1)", "use tile"),
        ("m.gather(i[0], 1)", "for Paddle's"),
        ("x.gather(1, i)", "does not fit"),
        ("x.narrow(1, 2, 2)", "do not fit"),
        ("x.expand(4)", "more axes"),
        ("x.flatten(2, 1)", "comes after"),
        ("x.t()", "at most two axes"),
        ("x.mT.view(-1)", "copy"),
        ("m.masked_fill(m, 0)", "must be of bools"),
        ("m[0, 0].add_(1)", "a copy of an element"),
        ("i.sqrt_()", "sqrt_.*int64"),
        ("m[0].masked_fill_(m > 0, 1)", "shape"),
    ],
)
def test_what_is_refused(source, message):
    with pytest.raises((TypeError, ValueError, IndexError), match=message):
        run(source, tiops, *ours())


@pytest.mark.cpu_only
def test_scikit_learn_takes_a_tensor_for_folds_and_not_for_a_splitter():
    assert check_cv(tiops.asarray([[[0, 1], [2, 3]]] * 3)).get_n_splits() == 3


@pytest.mark.full_on_gpu
def test_flip_and_diag_give_copies_as_in_pytorch():
    x = tiops.asarray([[1.0, 2.0], [3.0, 4.0]])
    for result in x.flip(0), x.flip(axis=1), x.diag():
        assert not tiops.shares_memory(result, x)
        assert result.flags.writeable
