"""`as_torch`, against PyTorch's own ops and its gradient checks."""

import copy
import gc
import pickle
import sys
import weakref

import numpy as np
import pytest
import safetensors.torch
import torch
from helpers import assert_same, case
from torch.autograd import gradcheck, gradgradcheck
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import tiops
from tiops._interop import pytorch


def leaf(*shape, dtype=torch.float32):
    return torch.randn(shape, dtype=dtype, generator=torch.Generator().manual_seed(sum(shape))).requires_grad_()


def cube(x):
    return x * x * x


def several(x, unused, pair, *, scale):
    y, count = pair
    return {"product": x * x * y * scale, "more": (y * y, count + 1, "text")}


@pytest.mark.parametrize(
    ("jitted", "dtype"),
    [
        case(False, torch.float64, quick=tiops.get_device() == "cpu"),
        case(True, torch.float64, quick=False),
        case(False, torch.complex128, quick=False),
        case(True, torch.complex128, quick=False),
    ],
)
def test_first_and_second_gradients_pass_pytorchs_checks(jitted, dtype):
    def function(x, y, unused):
        return x * x * y, y * x

    wrapped = tiops.as_torch(tiops.jit(function) if jitted else function)
    inputs = leaf(2, dtype=dtype), leaf(2, dtype=dtype).detach().add(1).requires_grad_(), leaf(1, dtype=dtype)
    assert_close(wrapped(*inputs), function(*inputs))
    assert gradcheck(wrapped, inputs)
    assert gradgradcheck(wrapped, inputs)


@pytest.mark.parametrize("prepare", [lambda f: f, tiops.jit], ids=["plain", "jitted"])
def test_trees_keywords_integers_and_unused_inputs(prepare):
    results = []
    for function in (several, tiops.as_torch(prepare(lambda *a, **k: several(*a, **k)))):
        x, unused, y = leaf(3), leaf(2), leaf(4)[1:].detach().requires_grad_()
        out = function(x, unused, (y, torch.tensor([1, 2])), scale=2.5)
        (out["product"].sum() + out["more"][0].sum()).backward()
        assert (unused.grad, out["more"][1].requires_grad, out["more"][2]) == (None, False, "text")
        results.append((out["product"], out["more"][:2], x.grad, y.grad))
    assert_close(*results)


@pytest.mark.parametrize(
    "prepare", [lambda f: f, pytest.param(tiops.jit, marks=pytest.mark.full)], ids=["plain", "jitted"]
)
def test_third_derivatives(prepare):
    x = torch.tensor([2.0, 3.0], requires_grad=True)
    y, found = tiops.as_torch(prepare(cube))(x), []
    for _ in range(3):
        (y,) = torch.autograd.grad(y.sum(), x, create_graph=True)
        found.append(y.tolist())
    assert found == [[12, 27], [12, 18], [6, 6]]


@pytest.mark.full
def test_the_function_runs_once_so_its_random_numbers_stay():
    x = torch.ones(8, requires_grad=True)
    y = tiops.as_torch(lambda x: x * x * tiops.random.rand(8))(x)
    (first,) = torch.autograd.grad(y.sum(), x, create_graph=True)
    assert_close((first, *torch.autograd.grad(first.sum(), x)), (2 * y, 2 * y))


def test_where_it_computes(device):
    for asked, expected in ((None, device), ("cpu", "cpu"), (device, device)):
        where = tiops.as_torch(lambda x: (str(x.device), tiops.get_device()), device=asked)
        assert where(leaf(1)) == (expected, expected)
    x, addresses = leaf(3), []
    tiops.as_torch(lambda x: addresses.append(np.asarray(x.detach()).ctypes.data), device="cpu")(x)
    assert addresses == [x.data_ptr()]


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.tensor([2.0]))
        self.cube = tiops.as_torch(cube, device="cpu")

    @tiops.as_torch
    def product(self, x, y):
        return x * y

    def forward(self, x):
        return self.cube(self.product(x, self.weight))


def test_a_model_that_holds_one_is_copied_and_pickled():
    for model in (copy.deepcopy(Model()), pickle.loads(pickle.dumps(Model()))):
        model(torch.ones(1)).backward()
        assert (model.weight.grad.item(), model.cube._device) == (12, "cpu")


def test_retain_graph_and_the_tape_is_freed_without_it():
    x = leaf(3)
    y = tiops.as_torch(cube)(x)
    tape = weakref.ref(y.grad_fn.tape)
    y.sum().backward(retain_graph=True)
    y.sum().backward()
    assert_close(x.grad, 6 * x * x)
    gc.collect()
    assert tape() is None
    with pytest.raises(RuntimeError, match="second time"):
        y.sum().backward()


def test_only_pytorchs_mode_decides_whether_there_is_a_gradient():
    x, function = leaf(3), tiops.as_torch(lambda x: (cube(x), x.requires_grad))
    for mode in (torch.no_grad, torch.inference_mode):
        with mode():
            y, tracked = function(x)
        assert (y.requires_grad, tracked) == (False, False)
        assert_close(y, x**3)
    with tiops.no_grad():
        function(x)[0].sum().backward()
    assert_close(x.grad, 3 * x * x)


def test_changes_in_place():
    x = leaf(3)
    middle = x + 0
    y = tiops.as_torch(cube)(middle)
    middle += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()
    y = tiops.as_torch(tiops.exp)(x)  # its gradient reads its result
    y *= 2
    y.sum().backward()
    assert_close(x.grad, 2 * x.exp())
    plain = torch.ones(2)
    tiops.as_torch(lambda x: x)(plain).zero_()
    with pytest.raises(ValueError, match="read-only"):
        tiops.as_torch(lambda x: x.__iadd__(1), device="cpu")(plain)
    assert plain.tolist() == [1, 1]


def test_views_and_lazy_tensors():
    z, same = leaf(2, 3, dtype=torch.complex64), tiops.as_torch(lambda x: x)
    for x in (z.T, z.conj(), z.conj().imag, z[0, 0], z[:0], z[0].expand(2, 3), z.real.bfloat16()):
        y = same(x)
        assert_close(y, x, rtol=0, atol=0)
        assert_close(*(torch.autograd.grad(out, z, x.detach(), retain_graph=True) for out in (y, x)))
    x = leaf(3)
    assert_close(tiops.as_torch(lambda x: x[::-1])(x), x.flip(0))
    same(x).sgn().sum().backward()  # whose gradient is zeros without memory
    assert x.grad.tolist() == [0, 0, 0]


@pytest.mark.full
def test_one_tensor_twice_a_closure_and_a_checkpoint():
    x, weight = leaf(3), tiops.to_tensor([1.0, 2.0, 3.0], requires_grad=True)
    checkpoint(tiops.as_torch(lambda a, b: a * b * weight), x, x, use_reentrant=False).sum().backward()
    assert_close(x.grad, 2 * x * torch.tensor([1.0, 2.0, 3.0]))
    assert weight.grad is None


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # PyTorch's, about its own use of torch.jit
def test_errors(monkeypatch):
    with pytest.raises(TypeError, match="from_dlpack"):
        tiops.as_torch(tiops.to_tensor(1.0))
    with pytest.raises(tiops.DeviceError, match="as_torch: unknown device"):
        tiops.as_torch(cube, device="tpu")
    with pytest.raises(BufferError, match="as_torch"):
        tiops.as_torch(cube)(torch.zeros(1, dtype=torch.float8_e5m2))
    with pytest.raises(RuntimeError, match="functorch transforms"):
        torch.vmap(tiops.as_torch(cube))(torch.ones(2))
    monkeypatch.setitem(sys.modules, "torch", None)
    pytorch._torch.cache_clear()
    with pytest.raises(ImportError, match=r"tiops\[torch\]"):
        tiops.as_torch(cube)


def test_safetensors_files_cross_both_ways(tmp_path):
    path = tmp_path / "x.safetensors"
    tensors = {"half": torch.tensor([[1.5, -2]], dtype=torch.bfloat16), "flag": torch.tensor(True)}
    safetensors.torch.save_file(tensors, path, {"format": "pt"})
    found = tiops.load(path)
    assert_same(found["half"], np.array([[1.5, -2]], tiops.bfloat16))
    assert_same(found["flag"], np.array(True))
    tiops.save(found, path)
    assert_close(safetensors.torch.load_file(path), tensors, rtol=0, atol=0)
    safetensors.torch.save_file({"tiny": torch.zeros(1, dtype=torch.float8_e5m2)}, path)
    with pytest.raises(ValueError, match=r"x\.safetensors.*'tiny' has the dtype F8_E5M2"):
        tiops.load(path)


@pytest.mark.full
def test_the_gradient_of_a_truncated_pinv_is_that_of_pytorchs_svd():
    """PyTorch's own `pinv` takes the dropped singular values for zero."""
    x, weights = leaf(4, 3, dtype=torch.float64), torch.arange(12.0, dtype=torch.float64).reshape(3, 4)
    rank, (u, s, vh) = torch.linalg.matrix_rank(x, rtol=0.5), torch.linalg.svd(x, full_matrices=False)
    assert rank < 3
    found = torch.autograd.grad(tiops.as_torch(tiops.linalg.pinv)(x, rtol=0.5), x, weights)
    expected = torch.autograd.grad(vh[:rank].T / s[:rank] @ u[:, :rank].T, x, weights)
    assert_close(found, expected, rtol=1e-12, atol=1e-12)
