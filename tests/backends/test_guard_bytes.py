"""No kernel writes outside a buffer, or leaves an element unwritten, at awkward sizes and offsets."""

import itertools

import numpy as np
import pytest
from guards import guarded
from helpers import assert_same, case

import tiops
from tiops import to_tensor
from tiops._backends.gpu import transfer
from tiops._ops.index.put import scatter_add_along_axis
from tiops._tensor.copies import write
from tiops._tensor.tensor import view
from tiops.testing._table import ROWS
from tiops.testing._verify import verify_values

ON_CPU = tiops.get_device() == "cpu"
WIDTHS = [tiops.int8, tiops.int16, tiops.float32, tiops.int64, tiops.complex128]

# Beside the lengths of vectors, blocks, tiles and runs, and the size at which threads share the work.
EDGES = (8, 16, 32, 64, 128, 256, 512, 1024, 4096, 1 << 16)
LENGTHS = sorted({*range(1, 20), *(n + d for n in EDGES for d in (-1, 0, 1))}) if ON_CPU else [1, 3, 65, 129, 4099]
SIDES = [1, 2, 3, 5, 17, 63, 65, 129, 257, 513]
FEW_GRIDS = [(1, 3), (3, 65), (67, 5), (129, 131)]
GRIDS = list(itertools.product(SIDES, SIDES)) if ON_CPU else FEW_GRIDS
OFFSETS = (0, 1, 3) if ON_CPU else (1,)


def widths(quick=None):
    """Each costs its own compiles. Single bytes are where a store of whole words would overrun."""
    return pytest.mark.parametrize("dtype", [case(dtype, quick=dtype.itemsize == quick) for dtype in WIDTHS])


def numbers(shape, dtype):
    """Small and positive, so that sums are exact and no result looks like the poison."""
    found = np.random.default_rng(np.prod(shape)).integers(1, 4, shape).astype(dtype)
    return found + 1j * np.flip(found) if dtype.kind == "c" else found


def placed(array, offset):
    """Return a tensor that starts some elements into its buffer, and ends with it."""
    return to_tensor(np.concat([np.zeros(offset, array.dtype), array.ravel()]))[offset:].reshape(array.shape)


@pytest.fixture
def guards():
    with guarded() as found:
        yield found
    assert found.count


def sweep(guards, dtype, shapes, *functions):
    """Each function takes a namespace, NumPy or tiops, and an array."""
    for shape, offset in zip(shapes, itertools.cycle(OFFSETS)):
        array = numbers(shape, dtype)
        x = placed(array, offset)
        for function in functions:
            assert_same(function(tiops, x), function(np, array))
        guards.check()


@pytest.mark.parametrize(("offset", "side"), [(1, "1 bytes were written after"), (-2, "2 bytes were written before")])
def test_a_planted_overrun_is_caught(offset, side):
    def overrun():
        with guarded():
            x = tiops.zeros(5, "int8")
            write(view(x._buffer, x._layout, offset), tiops.ones(5, "int8"))

    with pytest.raises(AssertionError, match=f"{side} a buffer of 5, the nearest 0"):
        overrun()


def test_an_unwritten_element_shows(guards):
    x = tiops.ones(3)
    out = view(guards.allocate(x._layout.device, x.dtype, 3), x._layout)
    write(out[:2], x[:2])
    assert_same(out, np.float32([1, 1, np.nan]))


@widths(quick=1)
def test_maps(guards, dtype):
    along = [lambda xp, x: x + x, lambda xp, x: x * 2, lambda xp, x: x[::-2] + x[::2], lambda xp, x: x == x[::-1]]
    sweep(guards, dtype, [0, *LENGTHS], *along)
    sweep(guards, dtype, GRIDS, lambda xp, x: x + x[0], lambda xp, x: x + x[:, :1])
    sweep(guards, dtype, [(3, 5, 7), (2, 3, 2, 5, 3)], lambda xp, x: x.T + x.T)


@widths()
def test_casts_and_creation(guards, dtype):
    sweep(
        guards,
        dtype,
        LENGTHS,
        *(lambda xp, x, to=to: x.real.astype(to) for to in (bool, "float16", "complex64")),
        lambda xp, x: xp.full(x.size, 3, dtype),
        lambda xp, x: xp.arange(x.size).astype(dtype),
    )


@widths(quick=4)
def test_transposes(guards, dtype):
    """From 65,536 elements on, the CPU walks these in tiles of 128 by 128, or by 16."""
    shapes = [(257, 259), (256, 256), (17, 4099), (513, 129), (3, 131, 177)] if ON_CPU else [(33, 67)]
    sweep(guards, dtype, shapes, lambda xp, x: x.mT.copy(), lambda xp, x: x.mT[::-1] + x.mT)


@widths(quick=4)
def test_sums(guards, dtype):
    sweep(guards, dtype, LENGTHS[1:], lambda xp, x: x.sum())
    sweep(guards, dtype, FEW_GRIDS[2:], lambda xp, x: x.sum(0))


@pytest.mark.full
def test_each_form_of_a_reduction(guards):
    """Along rows, down columns, in narrow runs, over axes apart, and with terms that are not evenly spaced."""
    forms = lambda xp, x: x.sum(0), lambda xp, x: x.sum(1), lambda xp, x: x.T.sum(), lambda xp, x: x[::-1, ::2].sum(1)
    sweep(guards, tiops.float32, GRIDS, *forms)
    sweep(guards, tiops.float32, [(3, 5, 67), (65, 2, 3)], lambda xp, x: x.sum((0, 2)))


@pytest.mark.full
def test_other_reductions(guards):
    sweep(guards, tiops.int8, FEW_GRIDS[2:], lambda xp, x: (x == 1).any(0), lambda xp, x: x.argmin(0))
    sweep(guards, tiops.int16, FEW_GRIDS[2:], lambda xp, x: x.max(0))
    ones = [lambda xp, x: xp.ones_like(x).prod(0), lambda xp, x: xp.ones_like(x).mean(0)]
    sweep(guards, tiops.float32, FEW_GRIDS[2:], *ones)


@widths(quick=1)
def test_scans(guards, dtype):
    sweep(guards, dtype, LENGTHS, lambda xp, x: x.cumsum(dtype=dtype))


@pytest.mark.full
def test_scans_along_each_axis(guards):
    sweep(guards, tiops.float32, GRIDS, lambda xp, x: x.cumsum(0), lambda xp, x: x[:, ::-1].cumsum(1))


def indices(size, count):
    """Both ends, repeats and negative ones."""
    return np.concat([[size - 1, 0], np.random.default_rng(size).integers(-size, size, count)])


def put(xp, x, key, values):
    x = x.copy()
    x[key] = values
    return x


@widths(quick=4)
def test_gather_and_scatter(guards, dtype):
    def on_device(xp, x):
        return xp.asarray(indices(len(x), len(x) // 2))

    sweep(guards, dtype, LENGTHS, lambda xp, x: x[on_device(xp, x)], lambda xp, x: x[x.real > 1])
    sweep(guards, dtype, GRIDS, lambda xp, x: x[:, indices(x.shape[1], 3)], lambda xp, x: x[on_device(xp, x)])
    sweep(guards, dtype, LENGTHS, lambda xp, x: put(xp, x, at := on_device(xp, x), x[at] + x[at]))
    sweep(guards, dtype, GRIDS[:4], lambda xp, x: put(xp, x, (..., indices(x.shape[1], 3)), 7))


def test_a_bad_index_writes_nothing(guards):
    x = placed(numbers(5, tiops.float32), 0)
    for bad in 5, -6, 900:
        for use in lambda at: x[at], lambda at: x.__setitem__(at, 9):
            with pytest.raises(IndexError):
                (use(to_tensor([0, bad])), tiops.synchronize())
    assert_same(x, numbers(5, tiops.float32))


@widths()
def test_scatter_add(guards, dtype):
    for count in LENGTHS:
        for size in {1, count // 3 + 1}:
            at, values, expected = indices(size, count)[:count], numbers(count, dtype), np.zeros(size, dtype)
            np.add.at(expected, at, values)
            assert_same(scatter_add_along_axis((size,), to_tensor(at), placed(values, 1), 0), expected)
        guards.check()


@widths()
def test_sorts_and_searches(guards, dtype):
    sweep(guards, dtype, LENGTHS, lambda xp, x: xp.argsort(x, stable=True))
    sweep(guards, dtype, GRIDS[:3], lambda xp, x: xp.sort(x, 0), lambda xp, x: xp.sort(x, 1))
    sweep(guards, dtype, LENGTHS, lambda xp, x: xp.searchsorted(xp.asarray(np.sort(np.asarray(x))), x, "right"))


@widths(quick=4)
def test_matmul(guards, dtype):
    """On a GPU the last takes ragged tiles, and long sums are shared among lanes and among groups."""
    for m, k, n in (1, 1, 1), (3, 2, 5), (4, 33, 4), (7, 4099, 6), (9, 131, 1), (1, 65, 7), (33, 257, 65):
        x, y = numbers((2, m, k), dtype), numbers((k, n), dtype)
        assert_same(placed(x, 1) @ placed(y, 3), x @ y)


@pytest.mark.full
@pytest.mark.parametrize("name", ["float16", "float32", "float64"])
def test_random_floats(guards, name):
    for draw in tiops.rand, tiops.randn:
        assert_prefixes(guards, lambda size, draw=draw: draw(size, name), np.isfinite)


@pytest.mark.parametrize("name", [case(name, quick=name == "int8") for name in ("int8", "int64")])
def test_random_integers(guards, name):
    assert_prefixes(guards, lambda size: tiops.randint(0, 9, (size,), dtype=name), lambda x: x >= 0)


def assert_prefixes(guards, draw, is_written):
    """An element of a draw depends on its index alone."""
    tiops.seed(3)
    longest = draw(LENGTHS[-1]).numpy()
    assert is_written(longest).all()
    for size in LENGTHS[:-1]:
        tiops.seed(3)
        assert_same(draw(size), longest[:size])
        guards.check()


def _group(x):
    y = x * x[0] + x
    return y, y == x, y.sum(0), (y + y).sum(0)


@widths()
def test_fused_groups(guards, dtype):
    for function in _group, lambda x: _group(x)[:2]:
        fused = tiops.jit(function)
        for shape in [(3, 5), (17, 63)] + [(129, 131)] * (dtype.itemsize == 4):
            array = numbers(shape, dtype)
            for found, expected in zip(fused(placed(array, 1)), function(array), strict=True):
                assert_same(found, expected)
            guards.check()


@widths(quick=1)
def test_transfers(guards, dtype, monkeypatch):
    sweep(guards, dtype, LENGTHS, lambda xp, x: x, lambda xp, x: x[::-3])
    monkeypatch.setattr(transfer, "_PIECE_BYTES", 1 << 13)
    sweep(guards, dtype, [(1 << 14) // dtype.itemsize + 1], lambda xp, x: x)


@widths(quick=1)
def test_writes_into_views(guards, dtype):
    """The rest of the base is a guard too."""
    for key in np.s_[1:-1], np.s_[::-2], np.s_[-1:]:
        sweep(guards, dtype, LENGTHS, lambda xp, x, key=key: put(xp, x, key, x[::-1][key] + 4))
    sweep(guards, dtype, GRIDS, lambda xp, x: put(xp, x, np.s_[1::2, -1], 7), lambda xp, x: xp.concat([x, x], axis=1))


@pytest.mark.full
@pytest.mark.parametrize("row", ROWS.values(), ids=list(ROWS))
def test_every_op(guards, row, device):
    dtype = tiops.float32 if tiops.float32 in row.dtypes else row.dtypes[0]
    assert verify_values(row, dtype, device, count=131) <= row.bound(dtype)
