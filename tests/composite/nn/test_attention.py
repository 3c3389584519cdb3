"""Attention, whole and in blocks of queries."""

import math
import tracemalloc

import numpy as np
import pytest
import torch
from against_torch import assert_near, check, normal
from torch.nn.attention import SDPBackend, sdpa_kernel

import tiops
from tiops._composite.nn import attention, blockwise
from tiops.nn.functional import scaled_dot_product_attention as attend

full = pytest.mark.full


@pytest.fixture(autouse=True)
def _pytorch_has_second_derivatives():
    with sdpa_kernel(SDPBackend.MATH):
        yield


def use_blocks_of(monkeypatch, scores, queries):
    monkeypatch.setattr(attention, "_attention", tiops.jit(attention._attention.__wrapped__))  # with no old traces
    monkeypatch.setattr(blockwise, "_FEWEST_QUERIES", queries)
    for name in "MOST_SCORES_ON_CPU", "MOST_SCORES_ON_GPU":
        monkeypatch.setattr(blockwise, name, scores)


@pytest.fixture(params=["whole", "blocks"])
def way(request, monkeypatch):
    """The blocks are ragged along the queries, and for most shapes along the heads too."""
    if request.param == "blocks":
        use_blocks_of(monkeypatch, 60, 4)
    return request.param


def call_with(**options):
    return lambda F, *inputs: F.scaled_dot_product_attention(*inputs, **options)


QKV = (2, 3, 10, 5), (2, 3, 7, 5), (2, 3, 7, 4)
CASES = {
    "plain": (QKV, {}),
    "causal": (QKV, {"is_causal": True, "scale": -0.7}),
    "causal with more keys": (((2, 9, 5), (2, 14, 5), (2, 14, 3)), {"is_causal": True}),
    "no batch": (((13, 5), (7, 5), (7, 4), (13, 7)), {}),
    "one query": (((4, 3, 1, 5), (4, 3, 9, 5), (4, 3, 9, 5), (1, 9)), {}),
    "broadcast": (((3, 10, 5), (2, 1, 7, 5), (1, 3, 7, 4)), {}),
    "mask for each head": ((*QKV, (3, 10, 7)), {}),
    "mask of keys": ((*QKV, (2, 1, 1, 7)), {}),
    "groups": (((2, 6, 6, 5), (2, 2, 7, 5), (2, 2, 7, 4), (6, 6, 7)), {"enable_gqa": True}),
    "one group": (((4, 6, 5), (2, 1, 7, 5), (2, 1, 7, 4)), {"enable_gqa": True, "is_causal": True}),
    "unlike groups": (((6, 6, 5), (2, 7, 5), (3, 7, 4), (1, 6, 7)), {"enable_gqa": True}),
}


@pytest.mark.full_on_gpu
def test_a_causal_call_in_blocks(monkeypatch):
    use_blocks_of(monkeypatch, 60, 4)
    with tiops.profile() as profile:
        check(call_with(is_causal=True), *normal((2, 8, 5), (2, 8, 5), (2, 8, 5)))
    assert "jit(attention_gradient)" in str(profile)


@full
@pytest.mark.parametrize("case", CASES)
def test_values_and_gradients(case, way):
    shapes, options = CASES[case]
    check(call_with(**options), *normal(*shapes), order=2 if case in ("causal", "groups") else 1)


@full
@pytest.mark.parametrize("dtype", [tiops.float64, tiops.float16, tiops.bfloat16], ids=str)
def test_dtypes(dtype, way):
    check(call_with(), *normal(*QKV, (1, 7), dtype=dtype), transform=tiops.jit)


@full
@pytest.mark.filterwarnings("ignore")
def test_the_samples_of_pytorchs_op_database_that_draw_nothing():
    from test_op_database import as_call
    from torch.testing._internal.common_methods_invocations import op_db  # which takes seconds

    (op,) = (op for op in op_db if op.name == "nn.functional.scaled_dot_product_attention")
    for sample in op.sample_inputs("cpu", torch.float32, requires_grad=True):
        if not sample.kwargs["dropout_p"]:
            call, arrays, _ = as_call("scaled_dot_product_attention", sample)
            check(call, *arrays, slack=16)  # scores reach 100, where float32 is good to 4e-6


@full
def test_long_enough_for_blocks_of_the_usual_size(device):
    length = 700 if device == "cpu" else 2100
    assert 2 * length**2 > blockwise.most_scores(device)
    check(call_with(is_causal=True), *normal(*[(2, length, 8)] * 3), transform=tiops.jit, slack=2)


@full
@pytest.mark.parametrize("hidden", [False, -math.inf])
def test_a_query_that_sees_no_key_gives_zeros(hidden, way):
    mask = normal((10, 7))[0]
    mask = mask > 0 if hidden is False else mask
    mask[[2, 9]] = mask[:, 3] = hidden
    check(call_with(), *normal(*QKV), mask, order=2)
    assert not attend(*normal(*QKV), mask)[:, :, [2, 9]].any()


@full
def test_a_mask_and_is_causal_both_apply(way):
    inputs, mask = normal(*QKV), np.arange(7) % 3 > 0
    np.testing.assert_allclose(
        attend(*inputs, mask, is_causal=True), attend(*inputs, mask & np.tri(10, 7, dtype=bool)), atol=1e-6
    )


@full
def test_a_hidden_key_may_be_nan(way):
    (query, key, value), mask = normal(*QKV), np.arange(7) != 3
    spoiled = np.where(mask[:, None], key, np.float32("nan"))
    np.testing.assert_array_equal(attend(query, spoiled, value, mask), attend(query, key, value, mask).numpy())


@full
def test_huge_scores_values_and_masks(way):
    query, key, value = normal(*QKV)
    check(call_with(), query * 1e15, key * 1e15, value, order=0)
    check(call_with(), query, key, np.full_like(value, 3e38), order=0)
    # The least float swallows a row's scores, so that its keys have equal shares.
    least = np.full((10, 7), np.finfo(np.float32).min)
    slope = tiops.grad(lambda own: attend(query, key, own, least).sum())(value)
    np.testing.assert_allclose(slope, np.full_like(value, 10 / 7), rtol=1e-6)


@full
@pytest.mark.parametrize("bad", [math.nan, math.inf])
def test_a_bad_score_spoils_just_its_row(bad, way):
    mask = np.zeros((10, 7), np.float32)
    mask[5, 2] = bad
    assert (np.isnan(attend(*normal(*QKV), mask).numpy()) == (np.arange(10) == 5)[:, None]).all()


@full
@pytest.mark.parametrize("sizes", [(0, 3, 4, 5, 6), (2, 0, 4, 5, 6), (2, 3, 0, 5, 6), (2, 3, 4, 0, 6), (2, 3, 4, 5, 0)])
def test_an_empty_axis(sizes):
    batch, queries, keys, features, values = sizes
    arrays = normal((batch, queries, features), (batch, keys, features), (batch, keys, values))
    assert_near(attend(*arrays), torch.nn.functional.scaled_dot_product_attention(*map(torch.tensor, arrays)))
    gradients = tiops.grad(lambda *inputs: attend(*inputs).sum(), (0, 1, 2))(*arrays)
    assert [x.shape for x in gradients] == [x.shape for x in arrays]


@full
def test_vmap_gives_each_example_its_gradient_of_shared_keys(way):
    queries, key, value = normal((3, *QKV[0]), *QKV[1:])
    slope = tiops.grad(lambda key, query: (attend(query, key, value, is_causal=True) ** 2).sum())
    each = np.stack([slope(key, query).numpy() for query in queries])
    np.testing.assert_allclose(tiops.vmap(slope, (None, 0))(key, queries), each, atol=1e-5)
    batched = tiops.vmap(lambda key, query: attend(query, key, value, is_causal=True), (None, 0))
    np.testing.assert_allclose(tiops.grad(lambda own: (batched(own, queries) ** 2).sum())(key), each.sum(0), atol=2e-5)


@full
def test_backward_and_jvp(way):
    query, key, value, tangent = normal(*QKV, QKV[0])
    leaf = tiops.to_tensor(query, stop_gradient=False)
    attend(leaf, key, value).sum().backward()
    np.testing.assert_allclose(leaf.grad, tiops.grad(lambda own: attend(own, key, value).sum())(query), atol=1e-6)
    _, change = tiops.jvp(lambda own: attend(own, key, value).sum(), (query,), (tangent,))
    assert change.item() == pytest.approx((leaf.grad.numpy() * tangent).sum(), rel=1e-4)


@full
def test_a_program_with_a_free_batch(way):
    arrays = normal(*QKV)
    with tiops.static.program_guard(program := tiops.static.Program()):
        inputs = [tiops.static.data(name, (None, *x.shape[1:])) for name, x in zip("qkv", arrays, strict=True)]
        out = attend(*inputs, is_causal=True)
        (slope,) = tiops.static.gradients(out, inputs[0])
    found = tiops.static.Executor().run(program, dict(zip("qkv", arrays, strict=True)), [out, slope])
    expected, pullback = tiops.vjp(lambda own: attend(own, *arrays[1:], is_causal=True), arrays[0])
    np.testing.assert_allclose(found[0], expected, atol=1e-6)
    np.testing.assert_allclose(found[1], pullback(tiops.ones_like(expected))[0], atol=1e-6)


def dropped(share, queries=10, keys=7):
    """Return the shares themselves, which are all equal but for dropout."""
    zeros = tiops.zeros((2, queries, 1)), tiops.zeros((2, keys, 1))
    return attend(*zeros, tiops.eye(keys), dropout_p=share) * keys


@full
def test_dropout_keeps_independent_shares_and_their_mean():
    tiops.seed(0)
    shares = dropped(0.25, 200, 250).numpy()
    kept = shares > 0
    np.testing.assert_allclose(shares[kept], 4 / 3, rtol=1e-6)
    assert kept.mean() == pytest.approx(0.75, abs=0.005)
    for other in *(np.roll(kept, 1, axis) for axis in range(3)), dropped(0.25, 200, 250).numpy() > 0:
        assert (kept & other).mean() == pytest.approx(0.75**2, abs=0.008)
    assert not dropped(1.0).any()
    np.testing.assert_allclose(tiops.jit(dropped)(0.0), 1, rtol=1e-6)


@full
def test_dropout_has_the_same_draws_in_blocks_and_in_its_gradient(way, monkeypatch):
    def seeded(function, *arguments):
        tiops.seed(1)
        return function(*arguments)

    def shares(value):
        return attend(query, key, value, dropout_p=0.5)

    query, key, g = normal((2, 10, 5), (2, 7, 5), (2, 10, 7))
    identity = np.tile(np.eye(7, dtype=np.float32), (2, 1, 1))
    found, pullback = seeded(tiops.vjp, shares, identity)
    np.testing.assert_allclose(pullback(g)[0], found.numpy().mT @ g, atol=1e-5)
    monkeypatch.undo()
    np.testing.assert_allclose(found, seeded(shares, identity), atol=1e-6)


@full
@pytest.mark.parametrize(
    "transform", [tiops.jit, pytest.param(lambda function: function, marks=pytest.mark.cpu_only)], ids=["jit", "eager"]
)
def test_memory_is_linear_in_the_length(transform, device, monkeypatch):
    """All the scores would take a hundred times as much."""
    short = 1024 if device == "cpu" else 128
    if device != "cpu":  # software Vulkan is slow
        use_blocks_of(monkeypatch, 1 << 12, 32)
    step = transform(tiops.value_and_grad(lambda *inputs: attend(*inputs).sum(), (0, 1, 2)))

    def peak(length):
        inputs = [*map(tiops.to_tensor, normal(*[(length, 8)] * 3))]
        if device != "cpu":  # its pool keeps all that the step takes
            tiops.empty_cache()
            before = tiops.memory_stats()["in_use"]
            step(*inputs)
            return sum(map(tiops.memory_stats().get, ("in_use", "cached"))) - before
        step(*inputs)
        tiops.empty_cache()
        tracemalloc.start()
        step(*inputs)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert 0 < peak(10 * short) <= min(11 * peak(short), (10 * short) ** 2)  # a quarter of the scores' bytes


@pytest.mark.parametrize(
    ("shapes", "options", "message"),
    [
        (((5,), (7, 5), (7, 4)), {}, "need axes of positions"),
        (((3, 5), (7, 5), (7, 4)), {"enable_gqa": True}, "need axes of heads"),
        (((3, 5), (7, 6), (7, 4)), {}, "as many features"),
        (((3, 5), (7, 5), (8, 4)), {}, "as many positions"),
        (((4, 3, 5), (2, 7, 5), (2, 7, 4)), {}, "pass enable_gqa=True"),
        (((4, 3, 5), (3, 7, 5), (3, 7, 4)), {"enable_gqa": True}, "must each divide"),
        ((*QKV, (7, 10)), {}, "attn_mask must broadcast"),
        ((*QKV, (2, 2, 3, 10, 7)), {}, "attn_mask must broadcast"),
        (QKV, {"dropout_p": 1.5}, r"dropout_p must be in \[0, 1\]"),
    ],
)
def test_bad_shapes_and_numbers(shapes, options, message):
    with pytest.raises(ValueError, match=f"scaled_dot_product_attention: .*{message}"):
        attend(*normal(*shapes), **options)


@pytest.mark.parametrize("at", range(4))
@pytest.mark.parametrize("dtype", [np.int32, np.complex64])
def test_bad_dtypes(at, dtype):
    inputs = normal(*QKV, (10, 7))
    inputs[at] = inputs[at].astype(dtype)
    with pytest.raises(TypeError, match="scaled_dot_product_attention"):
        attend(*inputs)
