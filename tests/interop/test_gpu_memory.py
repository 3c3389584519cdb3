"""The host's use of a GPU's memory in place, where the two share it."""

import gc
import pickle
import tracemalloc

import numpy as np
import pytest
import torch
from helpers import DTYPES, assert_same, profile_of

import tiops
from tiops import jit, to_tensor, vjp

pytestmark = pytest.mark.unified_only
X, Y = np.float32([1, 2]), np.float32([3, 5])


def alias_of(x):
    return np.from_dlpack(x.detach(), device="cpu", copy=False)


@pytest.mark.parametrize("dtype", [dtype for dtype in DTYPES if dtype != tiops.bfloat16], ids=str)
def test_every_view_is_shared(dtype):
    values = np.arange(24).astype(dtype).reshape(4, 6)
    x = to_tensor(values)
    whole = alias_of(x)
    for view in lambda a: a, lambda a: a.T, lambda a: a[::2, 1::2], lambda a: a[1, 2, ...], lambda a: a[:0]:
        assert_same(alias := alias_of(view(x)), view(values))
        assert np.shares_memory(alias, whole) == bool(alias.size)
    whole[1] = values[1] = 1
    assert_same(x, values)


def test_pytorch_and_cpu_tensors_share_it_too():
    x = to_tensor(X, "bfloat16")
    torch.from_dlpack(x.__dlpack__(dl_device=(1, 0), max_version=(1, 0), copy=False))[0] = 7
    on_cpu = tiops.from_dlpack(x, device="cpu", copy=False)
    on_cpu[1] = 8
    assert (on_cpu.device, on_cpu.dtype, x.tolist()) == ("cpu", x.dtype, [7, 8])


def test_nothing_else_is_an_alias():
    x = to_tensor(X)
    arrays = (
        x.numpy(),
        np.asarray(x),
        np.from_dlpack(x, device="cpu"),
        np.ravel(np.from_dlpack(x, device="cpu", copy=True)),
    )
    tensors = x.to("cpu"), tiops.asarray(x, device="cpu"), tiops.from_dlpack(x, device="cpu"), to_tensor(x, place="cpu")
    x += x
    tiops.synchronize()
    for copy in *arrays, *tensors:
        assert_same(copy, X)
        copy[0] = 0
    assert_same(x, 2 * X)
    with pytest.raises(ValueError, match=r"np\.from_dlpack.* shares it"):
        np.asarray(x, copy=False)


def test_what_cannot_be_shared():
    x = to_tensor(X)
    assert not alias_of(tiops.broadcast_to(x, (2, 2))).flags.writeable
    with pytest.raises(BufferError, match="negative strides"):
        alias_of(x[::-1])
    with pytest.raises(BufferError, match="detach"):
        np.from_dlpack(to_tensor(X, requires_grad=True), device="cpu", copy=False)
    with pytest.raises(tiops.TraceError):
        jit(alias_of)(x)
    with pytest.raises(IndexError, match="out of range"):
        alias_of(x[to_tensor([2])])


def test_an_alias_keeps_its_memory_out_of_the_pool():
    gc.collect()
    before, ones = tiops.memory_stats()["in_use"], tiops.ones(1 << 20)
    alias = alias_of(ones + ones)[1:]
    tiops.empty_cache()
    for _ in range(3):
        ones + ones + ones
    tiops.synchronize()
    assert (alias == 2).all()
    del alias, ones
    assert tiops.memory_stats()["in_use"] == before


def test_the_two_sides_see_each_other_in_program_order():
    x = tiops.ones(1 << 20)
    alias = alias_of(x)
    for step in range(1, 6):
        read = x + x
        alias[:] = -step
        x += x
        assert alias[0] == alias[-1] == -2 * step
        assert_same(read, np.full(1 << 20, 2 if step == 1 else 4 - 4 * step, "float32"))
    assert (profile_of(lambda: x + x).waits, profile_of(lambda: read + read).waits) == (1, 0)
    del alias
    assert profile_of(lambda: x + x).waits == 0


def test_a_failed_update_of_shared_memory_raises_at_once():
    @jit
    def update(x, y, at):
        x += y[at]

    alias = alias_of(x := to_tensor(X))
    with pytest.raises(IndexError, match="out of range"):
        update(x, to_tensor(Y), to_tensor([0, 2]))
    del alias


@pytest.mark.parametrize("function", [tiops.multiply, jit(tiops.multiply)])
@pytest.mark.parametrize("is_lent_first", [True, False])
def test_a_write_changes_no_gradient(function, is_lent_first):
    y = to_tensor(np.float32([9, 3, 9, 5]))[1::2]
    alias = alias_of(y) if is_lent_first else None
    result, pullback = vjp(lambda x: tiops.exp(function(x, y) - Y * X), to_tensor(X))
    (alias_of(y) if alias is None else alias)[:] = alias_of(result)[:] = np.nan
    assert_same(pullback(np.ones(2))[0], Y)


def test_jit_sees_a_write():
    scale = to_tensor(X)
    read, captured = jit(lambda x: x * scale.tolist()[0]), jit(lambda x: x * scale)
    for value in 1, 4, 6:
        if value > 1:
            alias_of(scale)[0] = value
        assert read(to_tensor(Y))[0].item() == captured(to_tensor(Y))[0].item() == 3 * value


@pytest.mark.parametrize("way", [lambda array: array, lambda array: tiops.asarray(array, device="cpu")])
def test_jit_updates_a_tensor_beside_its_alias(way):
    def update(x, other):
        x += x
        return other + other

    x = to_tensor(X)
    assert_same(jit(update)(x, way(alias_of(x))), 4 * X)


def test_libraries_pickles_and_files_read_in_place(tmp_path):
    values = np.random.default_rng(0).standard_normal((300, 300)).astype("float32")
    x = to_tensor(values)
    for function, results in (tiops.linalg.svdvals, 1), (tiops.fft.rfft, 0), (np.spacing, 0), (pickle.dumps, 0):
        assert profile_of(function, x).copies == results
    assert_same(tiops.linalg.svdvals(x.T), tiops.linalg.svdvals(to_tensor(values, place="cpu").T))
    assert_same(x, values)

    x, buffers = to_tensor(np.arange(1 << 20, dtype="float32")), []
    tracemalloc.start()
    try:
        data = pickle.dumps(x, 5, buffer_callback=buffers.append)
        tiops.save(x, tmp_path / "x.npy")
        assert tracemalloc.get_traced_memory()[1] < x.nbytes // 4
    finally:
        tracemalloc.stop()
    del x
    tiops.ones(1 << 20), tiops.synchronize()
    for restored in pickle.loads(data, buffers=buffers), tiops.load(tmp_path / "x.npy"):
        assert_same(restored, np.arange(1 << 20, dtype="float32"))
