"""Pickles and copies of tensors."""

import copy
import pickle
import pickletools

import numpy as np
import pytest
from helpers import DTYPES, ROOT, assert_same, case, run_program

import tiops
from tiops._interop import pickling

FIXTURES = ROOT / "tests" / "fixtures"


@pytest.mark.parametrize(
    "dtype", [case(dtype, quick=dtype.name in ("bool", "bfloat16", "complex128")) for dtype in DTYPES]
)
def test_every_protocol_keeps_the_bits(dtype, device):
    noise = np.random.default_rng(0).integers(0, 2 if dtype == "bool" else 256, 24 * dtype.itemsize, "uint8")
    array = noise.view(dtype).reshape(4, 6)
    x = tiops.to_tensor(array)
    views = (lambda a: a, lambda a: a.T, lambda a: a[::-1, 1::2], lambda a: a[1, 2, ...], lambda a: a[:0])
    for protocol in range(pickle.HIGHEST_PROTOCOL + 1):
        for view in views:
            back, expected = pickle.loads(pickle.dumps(view(x), protocol)), view(array)
            assert (back.device, back.dtype, back.shape) == (device, dtype, expected.shape)
            assert back.numpy().tobytes() == expected.tobytes()


def test_a_pickle_names_one_entry_point_and_holds_only_the_view():
    data = pickle.dumps(tiops.to_tensor(np.ones(10_000, tiops.bfloat16))[:2], 3)
    assert [name for op, name, _ in pickletools.genops(data) if op.name == "GLOBAL"] == ["tiops _restore_tensor"]
    assert len(data) < 120


@pytest.mark.parametrize("carrier", [lambda buffer: buffer, bytes, bytearray], ids=["itself", "bytes", "bytearray"])
def test_an_out_of_band_buffer_gives_a_writable_tensor_of_its_own(carrier):
    x, buffers = tiops.to_tensor(np.arange(1000, dtype="float32")), []
    data = pickle.dumps(x, 5, buffer_callback=buffers.append)
    assert (len(data) < 120, len(buffers)) == (True, 1)
    carried = carrier(buffers[0])
    back = pickle.loads(data, buffers=[carried])
    back += 1
    assert_same(back, np.arange(1, 1001, dtype="float32"))
    assert bytes(carried) == x.numpy().tobytes() == np.arange(1000, dtype="float32").tobytes()


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_is_a_writable_leaf_and_only_a_deep_one_has_the_gradient(duplicate, device):
    x = tiops.to_tensor([1.0, 2.0], requires_grad=True)
    x.grad = tiops.to_tensor([3.0, 4.0])
    twin = duplicate(x)
    if duplicate is copy.deepcopy:
        x.grad += 1
        assert_same(twin.grad, np.float32([3, 4]))
    else:
        assert twin.grad is None
    x.clear_grad()
    result = duplicate(x + 1)
    result.backward([5.0, 6.0])
    assert (x.grad, result.grad.tolist(), result.device) == (None, [5, 6], device)
    spread = duplicate(tiops.broadcast_to(x.detach(), (2, 2)))
    spread += 1
    assert (spread.tolist(), spread.requires_grad) == ([[2, 3], [2, 3]], False)
    assert duplicate(tiops.to_tensor([1.0], place="cpu")).device == "cpu"
    with pytest.raises(tiops.TraceError):
        tiops.jit(lambda y: duplicate(y))(x)


def test_a_deep_copy_keeps_which_tensors_are_the_same():
    x = tiops.to_tensor([1.0], requires_grad=True)
    x.grad = tiops.to_tensor([2.0])
    first, second, gradient = copy.deepcopy([x, x, x.grad])
    assert first is second is not x
    assert first.grad is gradient is not x.grad


@pytest.mark.parametrize("name", ["v0-cpu", "v0-vulkan", "v1-cpu", "v1-vulkan"])
def test_stored_pickles_open(name, device):
    found = pickle.loads((FIXTURES / f"{name}.pickle").read_bytes()) if device != "cpu" or "cpu" in name else None
    if found is None:  # here it would move the engine to a GPU, so take the GPUs away
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(pickling, "is_present", lambda name: name == "cpu")
            found = pickle.loads((FIXTURES / f"{name}.pickle").read_bytes())
    assert_same(found["leaf"], np.float64([[1.5, -0.0, 3], [np.inf, 5, -6]]))
    assert_same(found["half"], np.array([1, -2.5], tiops.bfloat16))
    assert_same(found["count"], np.uint64(2**63 + 1))
    assert_same(found["empty"], np.zeros((0, 3), "complex64"))
    assert [x.requires_grad for x in found.values()] == [True, False, False, False]
    assert all(x.device == ("cpu" if "cpu" in name else device) for x in found.values())


def test_a_stored_generator_opens():
    generator = pickle.loads((FIXTURES / "v1-generator.pickle").read_bytes())
    assert type(generator) is tiops.random.Generator
    assert generator.get_state().items() >= {"key": "0000000000000007", "calls": 1, "spawned": 2}.items()


@pytest.mark.gpu_only
@pytest.mark.parametrize("saved", ["cuda", "mps", "vulkan", "a later kind"])
def test_another_gpus_tensor_lands_on_the_one_in_use(saved, device):
    x = tiops._restore_tensor(1, "int8", (2,), b"\1\2", saved, False)
    assert (x.device, x.tolist()) == (device, [1, 2])


OPEN_BOTH = """
import pickle
names = ["v0-vulkan", "v1-vulkan"]
print(*(pickle.load(open(f"tests/fixtures/{name}.pickle", "rb"))["leaf"].device for name in names), *tiops.devices())
"""


@pytest.mark.full
@pytest.mark.vulkan_only
def test_where_a_pickle_lands_in_a_new_process():
    hidden = {"VK_ICD_FILENAMES": "none", "VK_DRIVER_FILES": "none"}
    words = run_program(OPEN_BOTH, TIOPS_DEVICE="cpu", **hidden).stdout.splitlines()[-1].split()
    assert (words[:2], "vulkan" in words) == (["cpu", "cpu"], False)
    assert run_program(OPEN_BOTH, TIOPS_DEVICE="cpu").stdout.split()[:2] == ["vulkan", "vulkan"]


def test_a_newer_pickle_and_a_missing_device_are_errors():
    with pytest.raises(pickle.UnpicklingError, match=r"version 2.*upgrade"):
        tiops._restore_tensor(2, "anything")
    missing = next(name for name in ("mps", "cuda") if name not in tiops.devices())
    with pytest.raises(tiops.DeviceError, match="not on this machine"):
        tiops.to_tensor(np.ones(1), None, missing, True)


def test_a_pickle_of_to_tensor_itself_opens():
    function = pickle.loads(b"ctiops._ops.create.conversion\nto_tensor\n.")
    assert_same(function([1, 2], dtype="int8"), np.int8([1, 2]))
