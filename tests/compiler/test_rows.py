"""Reductions and scans that a GPU's workgroups finish, and the ops that fuse with them there."""

import os
import subprocess
import sys

import numpy as np
import pytest
import scipy.special
from apple.case import CACHE_BYTES
from apple.disassembly import kernels_in
from helpers import ROOT, assert_fuses_exactly, assert_same, assert_same_trees, case, launches_of
from metal.replay import AWAY_FROM_ZERO, as_metal

import tiops
from tiops import jit, to_tensor
from tiops._backends.gpu import workgroup
from tiops._dispatch.kinds import scan
from tiops._runtime import engine
from tiops.nn import functional

pytestmark = pytest.mark.gpu_only


def normal(*shape, dtype="float32"):
    rng = np.random.default_rng(0)
    values = rng.standard_normal(shape)
    return (values + 1j * rng.standard_normal(shape) if "complex" in dtype else values).astype(dtype)


def layer_norm(x):
    return (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)


def along_rows(name, module=np, *, quick):
    return pytest.param(
        lambda x: getattr(tiops, name)(x, 1),
        lambda x: getattr(module, name)(x, 1),
        id=name,
        marks=case(quick=quick).marks,
    )


@pytest.mark.parametrize(
    ("function", "reference"),
    [
        *(along_rows(name, quick=True) for name in ("sum", "argmax", "var")),
        *(along_rows(name, scipy.special, quick=True) for name in ("softmax", "logsumexp")),
        pytest.param(lambda x: functional.layer_norm(x, 768), layer_norm, id="layer_norm"),
        *(
            along_rows(name, quick=False)
            for name in ("mean", "max", "min", "argmin", "std", "nanvar", "nanmean", "any")
        ),
        along_rows("log_softmax", scipy.special, quick=False),
        pytest.param(lambda x: x.sum(0), lambda x: x.sum(0), id="first axis"),
    ],
)
def test_one_launch(function, reference):
    x = normal(512, 768)
    assert launches_of(function, to_tensor(x)) == 1
    np.testing.assert_allclose(function(to_tensor(x)), reference(x.astype(float)), rtol=2e-6, atol=2e-6)


def softmax_by_hand(x):
    powers = np.exp(x - x.max(1, keepdims=True))
    return powers / powers.sum(1, keepdims=True)


def layer_norm_by_hand(x):
    distances = x - x.mean(1)[:, None]
    return distances / np.sqrt((distances**2).mean(1) + 1e-5)[:, None] * x[0] + x[1]


@pytest.mark.parametrize("function", [softmax_by_hand, layer_norm_by_hand, case(layer_norm, quick=False)])
def test_one_launch_when_written_by_hand(function):
    x = normal(64, 768)
    assert launches_of(jit(function), to_tensor(x)) == 1
    np.testing.assert_allclose(jit(function)(to_tensor(x)), function(x.astype(float)), rtol=2e-6, atol=2e-6)


def test_a_long_sum_takes_two_launches():
    assert launches_of(tiops.sum, tiops.ones(1 << 20)) == 2


@pytest.mark.parametrize(("shape", "count"), [((1 << 20,), 3), ((512, 768), 1)])
def test_launches_of_a_scan(shape, count):
    x = np.random.default_rng(0).integers(-9, 10, shape).astype(np.float32)
    assert launches_of(tiops.cumsum, to_tensor(x), -1) == count
    assert_same(tiops.cumsum(x, -1), x.cumsum(-1))


def test_cross_entropy_takes_two_launches():
    x, labels = normal(512, 768), np.random.default_rng(0).integers(0, 768, 512)
    assert launches_of(functional.cross_entropy, to_tensor(x), to_tensor(labels)) == 2
    expected = -scipy.special.log_softmax(x.astype(float), 1)[np.arange(512), labels].mean()
    np.testing.assert_allclose(functional.cross_entropy(x, labels), expected, rtol=3e-7)
    labels[-1] = 768
    with pytest.raises(ValueError, match="cross_entropy: a label is outside"):
        functional.cross_entropy(x, labels).item()


@pytest.mark.parametrize(
    ("function", "rows"),
    [
        pytest.param(lambda x: x.sum(1), 311, id="sum"),
        pytest.param(lambda x: x.sum(0), 312, id="first axis"),
        pytest.param(lambda x: tiops.softmax(x, 1), 313, id="softmax", marks=pytest.mark.full),
        pytest.param(lambda x: x.argmax(1), 314, id="argmax", marks=pytest.mark.full),
    ],
)
def test_neighbouring_lanes_read_neighbouring_elements(function, rows, monkeypatch):
    """Each load leaves the number of its thread in the element. The plan is spoilt, so no other test has its shape."""
    load = workgroup.Workgroup.load

    def marking_load(group, slot, shift=None):
        if slot == 0:
            group._write(0, [(group.index() * group.lanes + group.lane).unsigned()], shift)
        return load(group, slot, shift)

    monkeypatch.setattr(engine.engine_for(tiops.get_device()), "kernels", {})
    monkeypatch.setattr(workgroup.Workgroup, "load", marking_load)
    x = to_tensor(np.zeros((rows, 1009), np.float32))
    function(x)
    assert (np.diff(x.numpy().view(np.int32).ravel()) == 1).mean() > 15 / 16


@pytest.mark.full
def test_neighbouring_lanes_of_a_scan_store_neighbouring_elements(monkeypatch):
    """Each store adds the number of its lane. The plan is spoilt, so no other test has its shape."""
    store = workgroup.Workgroup.store

    def marking_store(group, slot, value, shift=None):
        store(group, slot, value + group.lane, shift)

    monkeypatch.setattr(engine.engine_for(tiops.get_device()), "kernels", {})
    monkeypatch.setattr(workgroup.Workgroup, "store", marking_store)
    lanes = tiops.cumsum(np.zeros((7, 4096), np.int32), 1, "int32").numpy()
    assert (np.diff(lanes.reshape(-1, 16)) == 1).all()


def cancelling(shape, dtype):
    """Another order of the additions would change the bits of their sum."""
    x = normal(*shape, dtype=dtype)
    return (x * 8.0 ** np.random.default_rng(1).integers(-4, 4, shape)).astype(dtype)


def folded(x, partials):
    """A compensated sum of elements j, j + partials ... along the first axis, for each j."""
    total = lost = np.zeros((partials, *x.shape[1:]), x.dtype)
    for term in np.concatenate([x, total[: -len(x) % partials]]).reshape(-1, *total.shape):
        total, before = total + term, total
        part = total - before
        lost = lost + ((before - (total - part)) + (term - part))
    return total + lost


@pytest.mark.parametrize(
    ("shape", "partials", "dtype"),
    [
        case((65, 19), (3, 1), "float32", quick=True),
        case((1000, 1), (64, 1), "float32", quick=True),
        case((4097, 1), (65, 16, 1), "float32", quick=True),
        case((16384, 1), (256, 64, 1), "float32", quick=True),
        case((16385, 1), (257, 64, 1), "float32", quick=False),
        case((5000, 3), (79, 19, 1), "float32", quick=False),
        case((1025, 40), (17, 1), "float32", quick=False),
        case((4097, 1), (65, 16, 1), "float64", quick=False),
        case((300, 5), (12, 1), "complex64", quick=False),
    ],
)
def test_the_order_of_a_sum_is_that_of_its_passes(shape, partials, dtype):
    x = expected = cancelling(shape, dtype)
    for count in partials:
        expected = folded(expected, count)
    assert_same(tiops.sum(x, 0), expected[0])


def product_gradient(x, axis):
    return tiops.grad(lambda x: tiops.cumprod(x, axis).real.sum())(x)


@pytest.mark.parametrize(
    ("name", "length", "dtype"),
    [
        case("sum", 4097, "float32", quick=True),
        *(case("sum", length, "float32", quick=False) for length in (65, 4096, 270_001)),
        *(case("sum", 8200, dtype, quick=False) for dtype in ("float16", "float64")),
        case("product", 270_001, "float32", quick=False),
        case("recurrence", 8200, "complex64", quick=False),
    ],
)
def test_a_scan_in_tiles_has_the_bits_of_one_in_blocks(name, length, dtype):
    function = {"sum": tiops.cumsum, "product": tiops.cumprod, "recurrence": product_gradient}[name]
    if name == "sum":
        x = to_tensor(cancelling((length, 2), "float64").astype(dtype))
    else:
        x = to_tensor(np.exp(normal(length, 2, dtype=dtype) / 256))
    assert scan._takes_tiles(x.device, x.T.shape, 1)
    assert not scan._takes_tiles(x.device, x.shape, 0)
    assert_same(function(x[::-1].T, 1).T, function(x[::-1], 0).numpy())


def standardised(x, axes):
    distance = x - x.mean(axes, keepdims=True)
    return distance / abs(distance).max(axes, keepdims=True), (distance * distance).sum(axes) / 3


@pytest.mark.parametrize(
    ("shape", "axes", "dtype"),
    [
        case((9, 130), 1, "float32", quick=True),
        case((300, 2), 1, "float32", quick=True),
        case((3, 4500), 1, "float32", quick=False),
        case((130, 37), 0, "float32", quick=False),
        case((3, 70, 5), 1, "float32", quick=False),
        case((5, 1, 7, 11), (1, 2, 3), "float32", quick=False),
        case((7, 30), None, "float32", quick=False),
        *(case((9, 130), 1, dtype, quick=False) for dtype in ("float16", "float64", "complex64", "int8")),
    ],
)
def test_a_row_group_has_eagers_bits_for_any_strides(shape, axes, dtype):
    array = (normal(*shape, dtype=dtype if "complex" in dtype else "float64") * 9).astype(dtype)
    x, turned, fused = to_tensor(array), to_tensor(array.T.copy()).T, jit(standardised)
    assert launches_of(fused, x, axes) == launches_of(fused, turned, axes) == 1
    assert_same_trees(fused(x, axes), standardised(x, axes))
    assert_same_trees(fused(turned, axes), standardised(x, axes))


@pytest.mark.parametrize(
    ("function", "count"),
    [
        pytest.param(lambda x, v: x - x.sum(1)[:, None], 1, id="a view that keeps to the row"),
        pytest.param(lambda x, v: x - x.sum(1), 2, id="across rows"),
        pytest.param(lambda x, v: x - x.sum(1, keepdims=True)[::-1], 2, id="another row"),
        pytest.param(lambda x, v: x.sum(1) * v + (x * v).max(1), 1, id="a vector along either axis"),
        pytest.param(lambda x, v: (y := x * x).T - y.sum(1, keepdims=True), 1, id="a cheap value is transposed again"),
        pytest.param(lambda x, v: (y := tiops.rand(x.shape)).T - y.sum(1)[:, None], 2, id="a transposed intermediate"),
        pytest.param(lambda x, v: (s := x.sum(1)) + s.cumsum(), 3, id="by way of another op"),
        pytest.param(lambda x, v: (s := x.sum(1)[:, None], x * s), 1, id="a view that is returned"),
        pytest.param(lambda x, v: (x - x.sum(1)[:, None]).sum(0), 2, id="other axes"),
        pytest.param(lambda x, v: x.argmax(1) + tiops.rand(40), 1, id="a draw for each row"),
        pytest.param(lambda x, v: (r := x * tiops.rand(x.shape)) / r.sum(1)[:, None], 1, id="a draw that is repeated"),
        pytest.param(tiops.grad(lambda x, v: (x / x.sum(1, keepdims=True) * v).sum()), 1, id="a gradient"),
        pytest.param(tiops.grad(lambda x, v: (tiops.softmax(x, 1) * v).sum()), 2, id="too much to repeat"),
    ],
)
@pytest.mark.full
def test_only_what_keeps_to_a_row_is_joined(function, count):
    x, v = to_tensor(normal(40, 40)), to_tensor(normal(40))
    assert_fuses_exactly(function, x, v)
    assert launches_of(jit(function), x, v) == count


@pytest.mark.full
def test_many_reductions_keep_to_a_workgroups_memory():
    def function(x):
        return [(x + k).sum(1) for k in range(12)]

    x = to_tensor(np.int64(normal(3, 100) * 100))
    assert launches_of(jit(function), x) == 2
    assert_same_trees(jit(function)(x), function(x.numpy()))


@pytest.mark.full
def test_more_rows_than_a_dispatch_has():
    x = np.random.default_rng(0).integers(-99, 99, (8500, 70), np.int32)
    assert_same(jit(lambda x: x - x.max(1, keepdims=True))(x), x - x.max(1, keepdims=True))


@pytest.mark.vulkan_only
@pytest.mark.parametrize("shape", [case((9, 130), quick=True), case((3, 4500), quick=False)])
def test_as_metal_source(shape):
    x = normal(*shape)
    expected = [result.numpy() for result in standardised(to_tensor(x), 1)]
    with as_metal(AWAY_FROM_ZERO):
        assert_same_trees([*jit(standardised)(x, 1)], expected)


@pytest.mark.vulkan_only
@pytest.mark.full
def test_a_scan_as_metal_source():
    x = cancelling((270_001,), "float32")
    expected = tiops.cumsum(x).numpy()
    with as_metal(AWAY_FROM_ZERO):
        assert_same(tiops.cumsum(x), expected)


@pytest.mark.vulkan_only
@pytest.mark.full
def test_an_m1_holds_the_kernels_in_its_registers_and_cache():
    program = (
        "import tiops; from tiops.nn.functional import layer_norm; x = tiops.empty((512, 768));"
        "x.sum(1), x.argmax(1), x.var(1), tiops.softmax(x, 1), tiops.logsumexp(x, 1), layer_norm(x, 768);"
        "tiops.empty(1 << 20).cumsum()"
    )
    command = ["sh", ROOT / "scripts/on_apple_gpu.sh", sys.executable, "-c", program]
    variables = os.environ | {"AGX_MESA_DEBUG": "shaders,shaderdb", "PYTHONPATH": str(ROOT)}
    listing = subprocess.check_output(command, env=variables, stderr=subprocess.STDOUT, text=True)
    kernels = [kernel for kernel in kernels_in(listing) if any(step.name == "barrier" for step in kernel.code)]
    assert len(kernels) == 6 + 3
    for kernel in kernels:
        assert not kernel.spills
        assert kernel.size <= CACHE_BYTES
