"""Every op's batching rule, against a Python loop."""

import itertools

import numpy as np
import pytest
from helpers import assert_same, case, launches_of, values_of

import tiops
from tiops import TraceError, vmap
from tiops.testing._samples import usual
from tiops.testing._table import ROWS, sampling, variates

SIZE = 4
DRAWS = {"bernoulli", "rand", "nn.functional.dropout", *(row.name for row in (*sampling.ROWS, *variates.ROWS))}
DRAWS |= {f"nn.functional.{name}" for name in ("dropout1d", "dropout2d", "dropout3d", "rrelu", "gumbel_softmax")}
QUICK = {"add", "sum", "argmax", "cumulative_sum", "sort", "searchsorted", "concat", "roll", "pad", "take"}
QUICK |= {"diagonal", "randn", *("matmul", "linalg.solve", "linalg.pinv", "fft.rfft") * (tiops.get_device() == "cpu")}


def assert_close(actual, expected):
    """A batch may add up in another order."""
    actual, expected = values_of(actual), values_of(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    scale = np.abs(np.nan_to_num(expected + 0.0)).max(initial=0) * (expected.dtype.kind in "fc")
    np.testing.assert_allclose(actual + 0.0, expected + 0.0, rtol=0, atol=1e-4 * scale)


def looped(function, in_axes, size=SIZE):
    def loop(*arguments):
        def example(k):
            return [
                x if axis is None else tiops.moveaxis(x, axis, 0)[k] for x, axis in zip(arguments, in_axes, strict=True)
            ]

        return tiops.stack([function(*example(k)) for k in range(size)])

    return loop


def mixes(count):
    """Every choice of which arguments are mapped."""
    return [axes for axes in itertools.product([0, None], repeat=count) if 0 in axes]


def pulled(function, wrt):
    """Return the gradients of a function's result, weighted by its positions."""

    def total(*arguments):
        out = function(*arguments)
        return (out * np.cos(np.arange(out.size, dtype=np.float32)).reshape(out.shape)).real.sum()

    return tiops.grad(total, wrt)


def assert_batches(function, batches, in_axes, wrt=(), check=assert_close):
    """Check the values, the gradients of the whole batch, and those of each example."""
    arguments = [tiops.asarray(x[0] if axis is None else x) for x, axis in zip(batches, in_axes, strict=True)]
    mapped, loop = vmap(function, in_axes), looped(function, in_axes)
    check(mapped(*arguments), loop(*arguments))
    for slot in wrt:
        assert_close(pulled(mapped, slot)(*arguments), pulled(loop, slot)(*arguments))
        each = pulled(function, slot)
        assert_close(vmap(each, in_axes)(*arguments), looped(each, in_axes)(*arguments))


@pytest.mark.full_on_gpu
@pytest.mark.parametrize("row", [case(row, quick=row.name in QUICK) for row in ROWS.values()])
def test_every_op(row):
    dtype = next(dtype for dtype in (tiops.float32, tiops.complex64, tiops.int32, *row.dtypes) if dtype in row.dtypes)
    rng, count = np.random.default_rng(1), len(row.ranges)
    shapes = [(2, 3), (3,), (2, 1), ()] if row.elementwise else [(7, 9, 3)] * count
    batches = [usual(rng, dtype, span, (SIZE, *shape)) for span, shape in zip(row.ranges, shapes, strict=False)]
    if not row.traces:
        with pytest.raises(TraceError):
            vmap(row.op)(*batches)
    elif row.name in DRAWS:  # the first example has the numbers of a call alone, and the others their own
        alone, found = (f(*(x[at] for x in batches)) for f, at in ((row.op, 0), (vmap(row.op), [0] * SIZE)))
        assert_same(found[0], alone)
        assert not tiops.array_equal(found[1:], found[:-1])
    else:
        wrt = row.gradient_inputs if dtype.kind in "fc" else ()
        for in_axes in mixes(count):
            assert_batches(row.op, batches, in_axes, wrt, assert_same if row.elementwise else assert_close)


def normal(*shape):
    return np.random.default_rng(len(shape)).normal(size=(SIZE, *shape)).astype(np.float32)


PRODUCTS = [((3,), (3,)), ((2, 3), (3,)), ((3,), (3, 2)), ((2, 3), (3, 5)), ((2, 1), (1, 5)), ((2, 3), (3, 1))]
PRODUCTS += [((5, 2, 3), (3,)), ((3,), (5, 3, 2)), ((2, 3), (5, 3, 1)), ((5, 1, 2, 3), (6, 3, 2)), ((2, 0), (0, 3))]


@pytest.mark.full_on_gpu
@pytest.mark.parametrize("shapes", PRODUCTS, ids=str)
def test_products_of_every_rank(shapes):
    for in_axes in mixes(2):
        assert_batches(tiops.matmul, [normal(*shape) for shape in shapes], in_axes, (0, 1))


@pytest.mark.cpu_only
@pytest.mark.parametrize("shapes", [((3, 3), (3,)), ((3, 3), (5, 3, 2)), ((5, 3, 3), (3, 2))], ids=str)
def test_systems_of_every_rank(shapes):
    a, b = (normal(*shape) for shape in shapes)
    for in_axes in mixes(2):
        assert_batches(tiops.linalg.solve, [a + 4 * np.eye(3, dtype=a.dtype), b], in_axes, (0, 1))


@pytest.mark.cpu_only
def test_each_example_has_its_own_tolerance():
    rtol = np.array([0, 0.3, 0.6, 0.9], np.float32)
    for in_axes in mixes(2):
        assert_batches(lambda x, rtol: tiops.linalg.pinv(x, rtol=rtol), [normal(2, 3, 5), rtol], in_axes)


def assigned(key):
    def function(x, i, values):
        y = x.copy()
        y[key(i)] = values
        return y

    return function


KEYS = {
    "rows": lambda i: i,
    "middle": lambda i: (slice(None), i),
    "one": lambda i: (slice(None), i[0, 0]),
    "pair": lambda i: (i, i[::-1]),
    "mixed": lambda i: (np.array([1, 0, 1]), i),
}


@pytest.mark.full_on_gpu
@pytest.mark.parametrize("name", [case(name, quick=name == "middle") for name in KEYS])
def test_indexing(name):
    key, indices = KEYS[name], np.random.default_rng(0).integers(-3, 3, (SIZE, 2, 3))  # with repeats
    for in_axes in mixes(2):
        assert_batches(lambda x, i: x[key(i)], [normal(3, 5, 2), indices], in_axes, [0], assert_same)
    selected = normal(3, 5, 2)[0][key(indices[0])].shape
    for in_axes, shape in itertools.product(mixes(3), [selected, (2,)]):
        assert_batches(assigned(key), [normal(3, 5, 2), indices, normal(*shape)], in_axes, [0, 2], assert_same)


@pytest.mark.parametrize("in_axes", [(0, 0), (None, 0)])
@pytest.mark.parametrize("index", [3, -4])
def test_an_index_does_not_reach_another_example(in_axes, index):
    x = normal(3) if in_axes[0] == 0 else normal(3)[0]
    with pytest.raises(IndexError, match="out of range"):
        vmap(tiops.take, in_axes)(x, np.array([0, index, 1, 2])).numpy()


def test_each_example_searches_its_own_row():
    for in_axes in mixes(2):
        assert_batches(tiops.searchsorted, [np.sort(normal(6)), normal(2, 3)], in_axes, check=assert_same)


def test_the_launches_do_not_grow_with_the_batch():
    function = vmap(lambda x, i: (x[i] * 2).sum())
    few, many = ((tiops.ones((size, 8)), tiops.zeros((size, 3), "int64")) for size in (2, 50))
    assert launches_of(function, *few) == launches_of(function, *many)
