"""Tensor has ndarray's members. Each program runs on arrays, which is the reference, and then on tensors."""

import pickle

import numpy as np
import pytest
from helpers import assert_same, case

import tiops

LACKS = {
    "a tensor may lie on a GPU, so it shows no address": "__array_interface__ __array_struct__ ctypes data",
    "a tensor has no subclasses": "__array_finalize__ __array_wrap__",
    "a tensor has no fields, and the machine's byte order": "byteswap getfield setfield",
    "views share a tensor's buffer, so its size is fixed; `tiops.resize` gives a new one": "resize",
    "NumPy's only raises": "__delitem__",
    "a tensor is unpickled by a function": "__setstate__",
    "NumPy 2 keeps these only to raise, or deprecates them": "itemset newbyteorder ptp tostring",
    "it needs the buffer protocol": "__buffer__",
}


@pytest.mark.cpu_only
def test_a_tensor_has_every_member_but_these():
    excused = set(" ".join(LACKS.values()).split())
    members = {name for name in dir(np.ndarray) if name.startswith("_") == name.endswith("_")}
    assert {name for name in members if not hasattr(tiops.Tensor, name)} == excused & members


X = np.float32([[3, -1, 4, 1], [5, 9, -2, 6], [5, 3, 5, 8]])
# Each leaves its result in `r`, and may change `x`. These also run in graphs.
TRACEABLE = """
x.sort(); r = x
r = x.view('i4') >> 23
x[:, ::2].sort(0); r = x.T; r.sort(kind='stable')
x.partition(1, 0); r = x[1].copy(); x.sort(0)
r = x[0].argpartition(2)[2]
r = (x > 3).astype(int).choose([x, -x])
r = x.view(); r[0] = 7
r = x.T.view(np.uint32); r ^= 1 << 31
r = x.view('u1')[:, 3::4]; r[0] = 0
y = x * 2; r = y.view('i2')[1:, 1::2] + 1
y = x * 2; v = y.view('i4'); y += 1; r = v + 1; v[0] = 0; r = r + (y > 0)
y = x + 1; r = np.roll(y.view('u2'), 1, 1) + y.view('u2')[::-1]
y = x.copy(); r = y.view('c8'); r *= 2; r = r + y[:, ::2]
y = x.copy(); r = y.view('i8') + 1
r = (x * 1j).view('f4')[:, 1:] * 2
r = x.T.flat[5] + x.flat[-1] + x.T.flat[1:8:3] + x.flat[[[0], [7]]]
x.flat[::5] = 0; x.T.flat[1] = 7; x.T.flat[[3, -1, 4]] = [1, 2]; r = x.flat.copy()
x[:, 1:].flat = [1, 2]; r = x
r = x.dot(x.T, x[:, :3].copy())
r = x[0] * 0; x.sum(0, None, r); r = r + x.max(0, None, True) + x.var(0, None, None, 1, True)
r = x.argmin(0, None, keepdims=True) + x.argmax(1, None)[0]
x.clip(0, 5, x); x.cumsum(1, None, x); x.round(-1, x); r = x.take([5], 1, None, 'wrap') + x.min(1, None, True)
"""
EAGER = """
x.shape = 2, -1; r = x[1]
r = x[1]; x.shape = 12; x[4] = 0; r += 1; r.shape = (2, 2); r[1] *= 2
a, r = x[:2]; r.shape = (2, 1, 2); r[1] = a[:2]
r = np.array([x.item(5), x.T.item(-2), x.item(1, 2), x.item((2, 0)), np.complex64(1, 2).imag.item()], 'f4')
r = np.array([np.multiply.identity, np.add.nin, np.modf.nout, np.sqrt.nargs])
r = x[:, 2:].view('c8') + x[1].view('f8').sum()
r = np.array([*x.T.flat]); x.flat[(x > 4).ravel()] = 0
r = np.array([y.flags[key] for y in (x, x.T, x[:, 1], x[:1], x[:0], x.copy('F')[:]) for key in 'CFWO'])
r = np.array([x.base is None, x[1:].T.base is x, x.flags.c_contiguous, x.T.flags['F_CONTIGUOUS']])
y = x[0]; x.flags.writeable = False; r = np.array([z.flags.writeable for z in (x, x.T, y)]); x.setflags(True); x += 1
"""


def run(source, xp, x):
    exec(source, names := {"np": xp, "x": x})
    return names["r"], names["x"]


def programs(*texts):
    return [case(line, quick=at < 2) for text in texts for at, line in enumerate(text.strip().splitlines())]


@pytest.mark.filterwarnings("ignore:Setting the shape:DeprecationWarning")
@pytest.mark.parametrize("source", programs(TRACEABLE, EAGER))
def test_a_program(source):
    for found, right in zip(run(source, tiops, tiops.to_tensor(X)), run(source, np, X.copy()), strict=True):
        assert_same(found, right)


@pytest.mark.full
@pytest.mark.parametrize("source", programs(TRACEABLE))
def test_a_program_under_jit_and_vmap(source):
    batch = np.stack([X, X[::-1] * 2])
    expected = [run(source, np, x.copy()) for x in batch]
    mapped = tiops.vmap(lambda x: run(source, tiops, x))(tiops.to_tensor(batch))
    fused = tiops.jit(lambda x: run(source, tiops, x))(tiops.to_tensor(X))
    for at in range(2):
        assert_same(fused[at], expected[0][at])
        assert_same(mapped[at], np.stack([pair[at] for pair in expected]))


@pytest.mark.full
@pytest.mark.cpu_only
@pytest.mark.parametrize("source", programs(TRACEABLE))
def test_a_program_in_static_mode(source):
    with tiops.static.program_guard(main := tiops.static.Program()):
        results = run(source, tiops, tiops.static.data("x", [3, 4]).copy())
    for found, right in zip(
        tiops.static.Executor().run(main, {"x": X}, [*results]), run(source, np, X.copy()), strict=True
    ):
        assert_same(found, right)


@pytest.mark.full
@pytest.mark.parametrize(
    "source",
    [
        "x.sort(0); r = x",
        "r = abs(x.view('c16')) * x.view()[:, :2]",
        "r = (x * (1 + 2j)).view('f8') ** 2",
        "v = x.view('c16'); v[0] = v[1] * 1j; r = x * x",
        "x.T.flat[1::3] = x.flat[:4] ** 2; r = x",
        "y = x[1]; x.shape = 2, 6; x[1] = x[0].copy() ** 2; y *= 3; r = x * y[2]",
        "y = x[1:]; y.shape = 8; y[:2] = y[2:4].copy() ** 2; r = x",
    ],
)
def test_gradients(source):
    tiops.testing.check_grad(lambda x: run(source, tiops, x.copy())[0], [np.sin(np.arange(1.0, 13)).reshape(3, 4)])


@pytest.mark.cpu_only
def test_a_new_shape_reaches_a_jitted_function_and_spares_the_tape():
    x, w = tiops.to_tensor(X), tiops.ones(4).detach()
    w.requires_grad = True
    closure, product = tiops.jit(lambda: x.sum(0)), (x * w).sum()
    assert_same(closure(), X.sum(0))
    rows = tiops.jit(lambda: tiops.ones(len(x)))
    assert rows().shape == (3,)
    x.shape = 4, 3
    assert_same(closure(), X.reshape(4, 3).sum(0))
    assert rows().shape == (4,)
    product.backward()
    assert_same(w.grad, X.sum(0))


@pytest.mark.cpu_only
def test_a_program_refuses_a_constant_whose_shape_has_changed():
    x = tiops.to_tensor(X)
    with tiops.static.program_guard(main := tiops.static.Program()):
        y = (tiops.static.data("scale", []) * x).sum(0)
    x.shape = 4, 3
    with pytest.raises(ValueError, match=r"was added as float32\[3, 4\]"):
        tiops.static.Executor().run(main, {"scale": np.float32(1)}, y)


@pytest.mark.cpu_only
@pytest.mark.parametrize(
    ("source", "error", "message"),
    [
        ("x.shape = 5", ValueError, "cannot have shape"),
        ("x.T.shape = 12", AttributeError, "without a copy"),
        ("x.requires_grad = True; x.shape = 12", tiops.GradientError, r"write x = x.reshape\(12\)"),
        ("np.jit(lambda x: setattr(x, 'shape', 12))(x)", tiops.TraceError, r"write x = x.reshape\(12\)"),
        ("x.T.view('u1')", ValueError, "dense last axis"),
        ("x[:, :3].view('f8')", ValueError, "whole elements"),
        ("x[0, 0].view('u1')", ValueError, "dense last axis"),
        ("x.T.view(-1)", ValueError, "copy"),
        ("np.jit(lambda x: x.view('c8'))(x)", tiops.TraceError, r"view a .copy\(\)"),
        ("x.requires_grad = True; x.view('f2').sum().backward()", tiops.GradientError, "view has no gradient"),
        ("x.flat[12]", IndexError, "out of range"),
        ("x.flat[[0, 12]] = 0", IndexError, "out of range"),
        ("x.sort(None)", TypeError, "axis must be an integer"),
        ("x.setflags(write=False); x += 1", ValueError, "read-only"),
        ("x.setflags(write=False); x[0, 0] = 1", ValueError, "read-only"),
        ("x.setflags(write=False); x[0].sort()", ValueError, "read-only"),
        ("x.setflags(write=False); np.jit(lambda x: x.fill(0))(x)", ValueError, "read-only"),
        ("np.broadcast_to(x, (2, 3, 4)).flags.writeable = True", ValueError, "can be unlocked"),
    ],
)
def test_a_refusal_changes_nothing(source, error, message):
    with pytest.raises(error, match=message):
        run(source, tiops, x := tiops.to_tensor(X))
    assert_same(x.detach(), X)


@pytest.mark.gpu_only
def test_a_gpu_refuses_an_unaligned_view():
    with pytest.raises(ValueError, match="multiple of its size"):
        tiops.to_tensor(X)[0, 1:3].view("c8")


@pytest.mark.cpu_only
def test_files(tmp_path):
    x = tiops.to_tensor(X)
    x.tofile(tmp_path / "raw"), x.dump(tmp_path / "pickle")
    assert (tmp_path / "raw").read_bytes() == X.tobytes()
    assert_same(pickle.loads((tmp_path / "pickle").read_bytes()), X)
