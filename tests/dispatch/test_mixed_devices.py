"""Where a GPU shares the host's memory, a call takes tensors on both, and runs on the GPU."""

import numpy as np
import pytest
from calls import CALLS, Call, split
from helpers import assert_same, case

import tiops
from tiops import _trees, custom_vjp, grad, jit, jvp, to_tensor, vmap
from tiops.testing._samples import usual
from tiops.testing._table import ROWS

pytestmark = pytest.mark.unified_only
X, Y = np.float32([1, 2]), np.float32([3, 5])


def outcome(function, values, on_cpu, gradients):
    """Return a call's results and its gradients, with the arrays at some positions on the CPU."""
    inputs = [
        to_tensor(x, place="cpu" if at in on_cpu else None, requires_grad=gradients and x.dtype.kind == "f")
        if isinstance(x, np.ndarray)
        else x
        for at, x in enumerate(values)
    ]
    tiops.seed(0)
    results = [x for x in _trees.flatten(function(*inputs))[0] if isinstance(x, tiops.Tensor)]
    for x in results:
        if x.requires_grad:
            x.backward(np.ones(x.shape), retain_graph=True)
    leaves = [x for x in inputs if isinstance(x, tiops.Tensor) and x.grad is not None]
    assert all(x.grad.device == x.device for x in leaves)
    return results, [x.grad for x in leaves]


def assert_mixes(function, values, *, gradients=False, on_gpu=lambda on_cpu: True):
    """Each array in turn is the only one on the CPU, and the only one on the GPU."""
    arrays = {at for at, x in enumerate(values) if isinstance(x, np.ndarray)}
    expected = _trees.flatten(outcome(function, values, (), gradients))[0]
    for on_cpu in {frozenset(chosen) for at in arrays for chosen in ({at}, arrays - {at})}:
        results, _ = found = outcome(function, values, on_cpu, gradients)
        assert {x.device != "cpu" for x in results} <= {on_gpu(on_cpu)}, on_cpu
        for x, right in zip(_trees.flatten(found)[0], expected, strict=True):
            assert x.dtype == right.dtype
            np.testing.assert_allclose(x.numpy(), right.numpy(), rtol=1e-5, atol=1e-6)


SEVERAL = [row for row in ROWS.values() if len(row.ranges) > 1 and "f" in row.kinds and ":" not in row.name]
OF_ONE = "full_like", "ix_"  # a result takes the device of one argument
WRITERS = "copyto", "put", "putmask", "place", "fill_diagonal"


@pytest.mark.parametrize("row", [case(row, quick=row.name == "add") for row in SEVERAL if row.name not in OF_ONE])
def test_every_op(row):
    rng = np.random.default_rng(1)
    shapes = [(2, 3), (3,), (2, 1)] if row.elementwise else [(2, 3, 2)] * len(row.ranges)
    values = [usual(rng, tiops.float32, *pair) for pair in zip(row.ranges, shapes, strict=False)]
    assert_mixes(row.op, values, on_gpu=lambda on_cpu: not (row.name in WRITERS and 0 in on_cpu))


JOINT = [call for call in map(Call, split(CALLS)) if sum(isinstance(x, np.ndarray) for x in call.values) > 1]
# Each of their results is made from one argument alone, or the other is read on the host as a size is.
APART = "T.meshgrid", "T.broadcast_arrays", "np.delete"


@pytest.mark.full
@pytest.mark.parametrize(
    "call", [call for call in JOINT if not call.source.startswith(APART)], ids=lambda call: call.source
)
def test_every_other_argument(call):
    values = [x.astype("float32") if getattr(x, "dtype", None) == np.float64 else x for x in call.values]
    is_update = call.source.startswith("written")
    assert_mixes(call, values, on_gpu=lambda on_cpu: not (is_update and 0 in on_cpu))


@custom_vjp
def product(x, y):
    return x * y


product.defvjp(lambda x, y: (x * y, (x, y)), lambda kept, g: (g * kept[1], g * kept[0]))


def scanned(x, y):
    return tiops.scan(lambda carry, row: (carry * row, carry), x[0], y)


def closed_over(x, y):
    return tiops.fori_loop(0, 2, lambda _, carry: carry * y[::-1], x)


def branched(x, y):
    return tiops.cond(x[0] > 0, lambda: x * x, lambda: y * y)


def masked(x, y):
    return tiops.fori_loop(0, 2, lambda _, carry: carry * y[x > 1].sum(), x)


PROGRAMS = {
    "plain": tiops.multiply,
    "custom_vjp": product,
    "vectorize": tiops.vectorize(lambda x, y: x * y),
    "checkpoint": tiops.checkpoint(tiops.multiply),
    "jvp": lambda x, y: jvp(lambda x: x * y, (x,), (y,))[1],
    "grad": lambda x, y: grad(lambda x: (x * x * y).sum())(x) * y,
    "scan": scanned,
    "closure": closed_over,
    "cond": branched,
    "nested": lambda x, y: tiops.fori_loop(0, 2, lambda _, carry: closed_over(carry, y), x),
    "mask": masked,
}
TRANSFORMS = {"eager": lambda f: f, "jit": jit, "vmap": lambda f: lambda x, y: vmap(f, (0, None))(x[None], y)}


@pytest.mark.parametrize(
    ("program", "transform"),
    [
        pytest.param(
            program,
            way,
            marks=[] if program == "plain" or (program, way) == ("closure", "eager") else [pytest.mark.full],
        )
        for program in PROGRAMS
        for way in TRANSFORMS
        if (program, way) != ("mask", "vmap")
    ],
)
def test_transforms_and_gradients(program, transform):
    assert_mixes(TRANSFORMS[transform](PROGRAMS[program]), [X, Y], gradients=True)


def test_values_and_gradients_are_right(device):
    x, y = to_tensor(X, place="cpu", requires_grad=True), to_tensor(Y, requires_grad=True)
    (result := x * y).backward(to_tensor(X, place="cpu"))
    assert (result.device, x.grad.device, y.grad.device) == (device, "cpu", device)
    for found, right in (result, X * Y), (x.grad, X * Y), (y.grad, X * X):
        assert_same(found, right)


@pytest.mark.full
@pytest.mark.parametrize("transform", [lambda f: f, jit], ids=["eager", "jit"])
def test_while_loops_and_draws(transform):
    assert_mixes(transform(lambda x, y: tiops.while_loop(lambda x: x[0] < y[1], lambda x: x * y, x)), [X, Y])
    noisy = transform(lambda x: tiops.fori_loop(0, 2, lambda _, x: x + tiops.rand(2), x))
    assert_same(*(outcome(noisy, [X], on_cpu, False)[0][0] for on_cpu in ([0], [])))


def updated(x, y, at, mask):
    x += y
    x[:1] = y[1:]
    x[at] = x[at] * y
    x[mask] *= y[0]
    return x


@pytest.mark.parametrize("transform", [lambda f: f, pytest.param(jit, marks=pytest.mark.full)], ids=["eager", "jit"])
def test_a_target_keeps_its_device(transform):
    values = [X, Y, np.array([1, 0]), np.array([True, False])]
    function = transform(updated)
    assert_mixes(function, values, on_gpu=lambda on_cpu: 0 not in on_cpu)
    assert_same(outcome(function, values, [0], False)[0][0], updated(X.copy(), *values[1:]))


@pytest.mark.full
@pytest.mark.parametrize("transform", TRANSFORMS)
def test_gradients_pass_through_updates(transform):
    def function(x, y):
        x = x.copy()
        x *= y
        x[:1] = y[1:]
        return x

    assert_mixes(TRANSFORMS[transform](function), [X, Y], gradients=True, on_gpu=lambda on_cpu: 0 not in on_cpu)


def test_a_bad_index_on_the_gpu_leaves_a_cpu_tensor_as_it_was():
    x = to_tensor(X, place="cpu")
    with pytest.raises(IndexError, match="out of range"):
        x[to_tensor([0, 2])] = 7
    assert_same(x, X)


def test_an_op_reads_a_cpu_tensor_before_it_returns():
    x, y = tiops.ones(1 << 20, device="cpu"), tiops.ones(1 << 20)
    total = x + y
    x[...] = 5
    assert (total.numpy() == 2).all()


def test_an_array_argument_of_jit_follows_the_first_tensor(device):
    results = jit(lambda x, y, array: (x * array, y * array))(to_tensor(X, place="cpu"), to_tensor(X), Y)
    assert [x.device for x in results] == ["cpu", device]
