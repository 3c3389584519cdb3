"""Fused kernels give eager's bits, in as few launches as they should."""

import tracemalloc

import numpy as np
import pytest
from expressions import random_function
from helpers import (
    DTYPES,
    SAMPLED,
    SLOW,
    assert_fuses_exactly,
    assert_same,
    assert_same_trees,
    case,
    is_our_turn,
    launches_of,
)

import tiops
from tiops import _dtypes, jit, to_tensor
from tiops._runtime import engine
from tiops.testing._samples import samples
from tiops.testing._table import ROWS

RNG = np.random.default_rng(0)
BATCH = 8  # rows a function; a kernel's compile has a fixed cost


def uniform(*shape, dtype=np.float32):
    return RNG.uniform(-2, 2, shape).astype(dtype)


def batches():
    """`make test` takes each elementwise op in float32, or else int32 or bool, on one device, and samples float16."""
    for dtype in SAMPLED:
        rows = [row for row in ROWS.values() if dtype in row.dtypes and row.traces]
        only = [row for row in rows if dtype == next((d for d in ("f4", "i4", "?") if d in row.dtypes), row.dtypes[0])]
        only = [row for row in only if row.elementwise]
        for usual, lot in (True, only), (False, [row for row in rows if row not in only]):
            for start in range(0, len(lot), BATCH):
                batch = lot[start : start + BATCH]
                quick = is_our_turn(start // BATCH) if usual else dtype == "f2" and start % (12 * BATCH) == 0
                quick = quick and all(row.quick and row.name not in SLOW for row in batch)
                yield pytest.param(batch, dtype, id=f"{batch[0].name}-{dtype}", marks=[] if quick else pytest.mark.full)


def inputs_for(row, dtype):
    arrays = samples(row, dtype, 210)
    picked = RNG.permutation(np.resize(np.arange(len(arrays[0])), 1500)) if row.elementwise else slice(None)
    return [to_tensor(array[picked]) for array in arrays]


@pytest.mark.parametrize(("rows", "dtype"), list(batches()))
def test_every_op_has_eagers_bits(rows, dtype):
    def function(always, inputs):
        results = []
        for row, arguments in zip(rows, inputs, strict=True):
            result = row.op(*arguments)
            # Used by a wider op in the same kernel, a result shows whether it was rounded or wrapped first.
            wider = tiops.int64 if result.dtype.kind in "iu" else _dtypes.widened(result.dtype)
            results.append(tiops.where(always, result.astype(wider), False))
        return results

    assert_fuses_exactly(function, to_tensor(True), [inputs_for(row, dtype) for row in rows])


def twins():
    for dtype in tiops.float32, tiops.float16, tiops.complex64:
        rows = [row for row in ROWS.values() if row.elementwise and row.traces and len(row.ranges) == 2]
        rows = [row for row in rows if dtype in row.dtypes and row.name not in SLOW]
        for start in range(0, len(rows), BATCH):
            batch = rows[start : start + BATCH]
            yield pytest.param(batch, dtype, id=f"{batch[0].name}-{dtype}")


@pytest.mark.full
@pytest.mark.gpu_only
@pytest.mark.parametrize(("rows", "dtype"), list(twins()))
def test_every_op_has_eagers_bits_when_its_operands_are_one_tensor(rows, dtype):
    """Only in a fused kernel can the compiler see that, and simplify as if there were no infinity or NaN."""
    inputs = [inputs_for(row, dtype)[0] for row in rows]
    assert_fuses_exactly(lambda xs: [row.op(x, x) for row, x in zip(rows, xs, strict=True)], inputs)


@pytest.mark.full
@pytest.mark.gpu_only
@pytest.mark.parametrize("end", [dtype for dtype in DTYPES if dtype.kind in "iu" or dtype == tiops.float32], ids=str)
@pytest.mark.parametrize("start", [dtype for dtype in DTYPES if dtype.kind != "c"], ids=str)
def test_ops_after_a_cast_have_eagers_bits(start, end):
    """A driver that sees the cast may do the ops in the narrower type."""

    def function(x):
        y = x.astype(end)
        return abs(y), tiops.sign(y), y * y, y // 3, y < y[::-1], tiops.relu(y), y.astype("float64")

    assert_fuses_exactly(function, to_tensor(samples(ROWS["abs"], start, 100)[0]))


@pytest.mark.full_on_gpu
@pytest.mark.parametrize("seed", [case(seed, quick=seed < 6) for seed in range(60)])
def test_random_expressions_and_their_gradients(seed):
    function, arrays = random_function(np.random.default_rng(seed))
    x, *others = map(to_tensor, arrays)

    def loss(x):
        results = function(x, *others)
        return sum(result.astype("float32").sum() for result in results), results

    assert_fuses_exactly(tiops.value_and_grad(loss, has_aux=True) if seed % 2 else lambda x: function(x, *others), x)


@pytest.mark.parametrize("dtype", [case(dtype, quick=dtype in ("f2", "f4")) for dtype in _dtypes.FLOATS])
def test_each_step_rounds_as_numpy_does(dtype):
    a, b, c = (uniform(1000, dtype=dtype) for _ in range(3))
    assert_same(jit(lambda a, b, c: (a * b + c) / b - a)(a, b, c), (a * b + c) / b - a)


def test_an_integer_that_the_compiler_knows_is_no_constant_float():
    x, n = np.float32([-1, 2, np.inf, np.nan]), np.int32([1, 2, 3, 4])
    assert_same_trees(jit(lambda x, n: ((n - n) * x, (n != n) * x))(x, n), (np.float32([-0.0, 0, np.nan, np.nan]),) * 2)


def test_narrow_integers_wrap_at_each_step():
    x = np.arange(-128, 128, dtype=np.int8)
    assert_same(jit(lambda x: (x * x + 100) // 7)(x), (x * x + 100) // 7)


X, ROW, COLUMN = uniform(6, 20), uniform(20), uniform(6, 1)
AROUND = 2 if tiops.get_device() == "cpu" else 1  # launches for a reduction and the ops that use it


@pytest.mark.parametrize(
    ("function", "count"),
    [
        pytest.param(lambda x, r, c: tiops.exp(x * 2).astype("float16") + 1, 1, id="chain"),
        pytest.param(lambda x, r, c: x * tiops.exp(r) + abs(c), 1, id="smaller ops"),
        pytest.param(lambda x, r, c: (y := x * x, y + 1, {"z": [y > 1]}), 1, id="several outputs"),
        pytest.param(lambda x, r, c: (x + r, x * c), 1, id="siblings"),
        pytest.param(lambda x, r, c: (y := abs(r), x * y), 2, id="a smaller output"),
        pytest.param(lambda x, r, c: x * tiops.bernoulli(x, 0.5) + tiops.rand(20), 1, id="draws"),
        pytest.param(lambda x, r, c: (x * r).sum(1), 1, id="into a reduction"),
        pytest.param(lambda x, r, c: (y := x * r, y.sum(0), (y * y).mean(0)), 1, id="reductions and an output"),
        pytest.param(lambda x, r, c: (e := tiops.exp(x)) / e.sum(1, keepdims=True), AROUND, id="softmax"),
        pytest.param(lambda x, r, c: ((e := x * x) + 1, r / e.sum(0)), AROUND, id="beside a reduction"),
        pytest.param(lambda x, r, c: (tiops.sin(r).sum(), x + 1)[1], 1, id="dead work"),
        pytest.param(lambda x, r, c: (x.sum(0) + x.sum(0)) * x.sum(0), AROUND, id="repeated work"),
        pytest.param(tiops.grad(lambda x, r, c: (tiops.exp(x) * r).mean()), 1, id="gradient"),
        pytest.param(lambda x, r, c: x, 0, id="nothing"),
    ],
)
def test_launches(function, count):
    inputs = [to_tensor(array) for array in (X, ROW, COLUMN)]
    assert launches_of(jit(function), *inputs) == count
    assert_fuses_exactly(function, *inputs)


@pytest.mark.parametrize(
    ("shape", "other", "axes"),
    [
        case((70, 9, 131), (9, 1), None, quick=True),
        case((70, 9, 131), (70, 1, 131), (1, 2), quick=False),
        case((70, 9, 131), (131,), (0, 2), quick=False),
        case((300, 257), (257,), 0, quick=False),
    ],
)
def test_a_group_takes_no_launch_beyond_its_reductions(shape, other, axes):
    def function(x, y):
        terms = (x - y) * tiops.rand(other) + tiops.rand(shape)
        return terms.sum(axes), terms

    x, y = to_tensor(uniform(*shape)), to_tensor(uniform(*other))
    assert launches_of(jit(function), x, y) == launches_of(tiops.sum, x, axes)
    assert_fuses_exactly(function, x, y)
    total, terms = jit(function)(x, y)
    np.testing.assert_allclose(total, terms.numpy().sum(axes, float), rtol=1e-6, atol=1e-5)


def test_repeated_work_is_done_once_and_equal_numbers_are_told_apart(capsys):
    def function(x):
        return tiops.exp(x) + tiops.exp(x), 1 / (x * 0.0), 1 / (x * -0.0)

    assert_fuses_exactly(function, to_tensor(X))
    jit(function).explain(X)
    assert capsys.readouterr().out.count("exp") == 1


def test_equal_results_have_memory_of_their_own():
    a, b = jit(lambda x: (x + 1, x + 1))(X)
    a += 1
    assert_same(b, X + 1)


def test_a_chain_of_a_thousand_ops_is_split():
    def chain(x):
        for step in range(500):
            x = x * 0.999 + step / 1000
        return x

    x = to_tensor(ROW)
    assert 1 < launches_of(jit(chain), x) <= 16
    assert_same(jit(chain)(x), chain(ROW))


def test_many_inputs_and_outputs_are_split():
    arrays = [uniform(5) for _ in range(40)]

    def function(xs):
        total = sum(xs[1:], xs[0])
        return [x - total for x in xs]

    assert_same_trees(jit(function)(arrays), function(arrays))


@pytest.mark.full
def test_long_loops_stay_out_of_a_reduction_that_would_repeat_them():
    """Lavapipe ends a thread's loops after 65,535 iterations."""
    a = RNG.uniform(50, 500, (3, 64))
    assert_fuses_exactly(lambda a: tiops.special.gammainc(a, a).sum(1), a)


@pytest.mark.cpu_only
def test_a_large_kernel_repeats_only_a_few_small_ops():
    def shifted(x, count):
        return x + sum(tiops.tanh(x[at, at]) for at in range(count))

    x = to_tensor(uniform(256, 256))
    assert launches_of(tiops.jit(shifted), x, 1) == 1 < launches_of(tiops.jit(shifted), x, 8)
    assert_fuses_exactly(shifted, x, 8)


def test_a_new_size_compiles_no_kernel():
    function = jit(lambda x, y: tiops.tanh(x) * y / x.shape[0])
    function(uniform(10), uniform(10))
    before = len(engine.engine_for(tiops.get_device()).kernels)
    for size in 1, 2, 999, 200_000:
        x, y = uniform(size), uniform(size)
        np.testing.assert_allclose(function(x, y), np.tanh(x) * y / size, rtol=1e-6)
    assert len(engine.engine_for(tiops.get_device()).kernels) == before


@pytest.mark.cpu_only
def test_intermediates_are_freed_after_their_last_use():
    @jit
    def function(x):
        for _ in range(8):
            x = x * x.mean(1, keepdims=True)
        return x

    x = to_tensor(np.ones((4096, 64), np.float32))
    function(x)
    tracemalloc.start()
    function(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2.5 * x.size * 4


def test_small_intermediates_keep_apart():
    """On the CPU they share one allocation, until that is full."""

    def function(x):
        kept = []
        for _ in range(12):
            kept.append(x := x + x.max(1, keepdims=True) - 2)
        return sum(kept)

    x = np.random.default_rng(0).integers(-9, 4, (61, 67))
    assert_same(jit(function)(np.int32(x)), function(np.int32(x)))


@pytest.mark.parametrize("side", [5, pytest.param(300, marks=pytest.mark.cpu_only)])
def test_products_of_views_of_intermediates(side):
    """Some of these never become Tensors, and their memory must last until the last view of it is read."""

    def function(x):
        first = (x - 1).T @ x
        turned, flat = first.T, first.reshape(-1)
        second = (x + 1) @ x[::-1].T
        others = [(x - k) @ x for k in range(3)]
        return turned @ x[0], second[1:] @ x, sum(others).T.T, flat[:side] @ x[1], second.T[0] - turned[:, 0]

    x = np.float32(np.random.default_rng(0).integers(-1, 2, (side, side)))  # so that every sum is exact
    for found, right in zip(jit(function)(x), function(x), strict=True):
        np.testing.assert_array_equal(found.numpy(), right, strict=True)


@pytest.mark.cpu_only
@pytest.mark.parametrize("plane", [0, 1])
def test_which_of_two_faults_is_raised_does_not_depend_on_where_they_are(plane):
    n, p = np.ones((2, 4, 6), np.int32)[:, :3, :5], np.zeros((2, 3, 5), np.float32)
    n[plane, 0, 0], p[1 - plane, 0, 0] = -1, 2
    with pytest.raises(ValueError, match=r"^pow"):
        jit(lambda n, p: n**n + tiops.bernoulli(p))(n, p)


def test_a_fault_names_its_op():
    function = jit(lambda p, n: tiops.bernoulli(p * 2) + n**n)
    with pytest.raises(ValueError, match=r"^bernoulli: a probability"):
        function(np.float32([0.1, 0.9]), np.int32([1, 2])).numpy()
    with pytest.raises(ValueError, match=r"^pow: "):
        function(np.float32([0.1, 0.2]), np.int32([1, -2])).numpy()
