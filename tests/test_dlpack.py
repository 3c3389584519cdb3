"""DLPack, with NumPy on the other side."""

import gc

import numpy as np
import pytest
from helpers import DTYPES, assert_same

import tiops


@pytest.mark.parametrize("dtype", [dtype for dtype in DTYPES if dtype != tiops.bfloat16], ids=str)
def test_cpu_memory_is_shared_both_ways(dtype):
    base = np.arange(24).astype(dtype).reshape(4, 6)
    for array in (base, base.T, base[::-1, 1::2], base[1, 2, ...], base[:0]):
        x = tiops.from_dlpack(array, copy=False)
        back = np.from_dlpack(x, copy=False)
        assert x.device == "cpu"
        assert_same(back, array)
        assert np.shares_memory(back, array) == bool(array.size)
        assert not np.shares_memory(np.from_dlpack(x, copy=True), array)
        assert not np.shares_memory(tiops.from_dlpack(array, copy=True), array)


def test_memory_outlives_its_first_owner():
    array = np.from_dlpack(tiops.to_tensor(np.arange(1e5), place="cpu"))
    x = tiops.from_dlpack(np.arange(1e5))
    gc.collect()
    _ = [np.zeros(100_008) + 1 for _ in range(4)]
    assert_same(array, np.arange(1e5))
    assert_same(x, np.arange(1e5))


def test_read_only_memory_stays_so():
    x = tiops.from_dlpack(np.broadcast_to(np.float32(1), 1))
    with pytest.raises(ValueError, match="read-only"):
        x += 1
    assert not np.from_dlpack(x).flags.writeable
    assert not np.from_dlpack(tiops.broadcast_to(tiops.ones(1, device="cpu"), 3)).flags.writeable


def test_a_tensor_is_shared_on_its_own_device(device):
    x = tiops.zeros(2, "bfloat16")
    shared, copied = tiops.from_dlpack(x, copy=False), tiops.from_dlpack(x, copy=True)
    x += 1
    assert shared.device == copied.device == device
    assert (shared.numpy().tolist(), copied.numpy().tolist()) == ([1, 1], [0, 0])


@pytest.mark.gpu_only
def test_a_gpu_gives_only_a_copy_on_the_cpu_and_only_when_asked(device):
    array = np.arange(6, dtype="float32").reshape(2, 3)
    x = tiops.from_dlpack(array, device=device).T
    assert x.__dlpack_device__() == ({"cuda": 2, "vulkan": 7, "mps": 8}[device], 0)
    assert_same(np.from_dlpack(x, device="cpu"), array.T)
    for refused in (
        lambda: np.from_dlpack(x),
        lambda: np.from_dlpack(x, device="cpu", copy=False),
        lambda: tiops.from_dlpack(array, device=device, copy=False),
        lambda: tiops.from_dlpack(x, device="cpu", copy=False),
    ):
        with pytest.raises(BufferError, match=r"only to the CPU|must be copied"):
            refused()


def test_refusals():
    tracked = tiops.to_tensor([1.0], place="cpu", requires_grad=True)
    for take in (np.from_dlpack, tiops.from_dlpack):
        with pytest.raises(BufferError, match="detach"):
            take(tracked)
    with pytest.raises(BufferError, match="bfloat16"):
        np.from_dlpack(tiops.zeros(0, "bfloat16", device="cpu"))
    with pytest.raises(BufferError, match="only to the CPU"):
        tracked.detach().__dlpack__(dl_device=(2, 0))
    with pytest.raises(AttributeError, match="use asarray"):
        tiops.from_dlpack([1.0])
    with pytest.raises(tiops.TraceError):
        tiops.jit(np.from_dlpack)(tracked.detach())
