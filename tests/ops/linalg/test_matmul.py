"""The matrix product against NumPy's, over shapes, strides and dtypes."""

import math
import tracemalloc
from contextlib import nullcontext
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import pytest
from apple import products
from helpers import DTYPES, assert_same, case, profile_of
from metal.replay import as_metal

import tiops
from tiops import _dtypes, to_tensor
from tiops._backends.gpu import matmul as kernels
from tiops._backends.gpu import schedule as gpu
from tiops._backends.gpu.matmul.tiles import Tiles
from tiops._backends.gpu.workgroup import plan_groups
from tiops._ops.linalg import matmul
from tiops._runtime import plans
from tiops._runtime.codegen import ir
from tiops._scalar.control import Variable, when
from tiops._scalar.values import integer
from tiops.testing import check_grad, ulp_error


@pytest.fixture
def own_plans():
    """For a test that plans under limits of its own."""
    plans.recent.clear()
    yield
    plans.recent.clear()


def whole_numbers(rng, shape, dtype):
    """Their products and sums are exact in float32, in any order. Integers take all their bits, and wrap."""
    if dtype.kind in "iu":
        return np.frombuffer(rng.bytes(math.prod(shape) * dtype.itemsize), dtype).reshape(shape)
    if dtype.kind == "b":
        return rng.random(shape) < 0.2
    real, imag = rng.integers(-9, 10, (2, *shape))
    return np.asarray(real + 1j * imag if dtype.kind == "c" else real).astype(dtype)


def expected(x, y):
    work = _dtypes.widest(x.dtype)
    return np.asarray(np.matmul(x.astype(work), y.astype(work))).astype(x.dtype)


def assert_equal(actual, right):
    assert (actual.dtype, actual.shape) == (right.dtype, right.shape)
    assert (actual.numpy() == right).all()


def scrambled(rng, array):
    """Return a tensor with an array's values, whose axes lie in any order and direction, perhaps with gaps."""
    order, flipped = rng.permutation(array.ndim), np.flatnonzero(rng.random(array.ndim) < 0.3).tolist()
    stored = np.flip(array, flipped).transpose(order)
    tensor = tiops.unstack(np.stack([stored, stored], -1), axis=-1)[1] if rng.random() < 0.3 else to_tensor(stored)
    return tiops.flip(tiops.permute_dims(tensor, np.argsort(order)), flipped)


@pytest.mark.parametrize("dtype", [case(d, quick=d.name in ("bool", "int8", "bfloat16", "complex64")) for d in DTYPES])
def test_every_dtype(dtype):
    rng = np.random.default_rng(0)
    x, y = whole_numbers(rng, (2, 7, 37), dtype), whole_numbers(rng, (37, 9), dtype)
    assert_equal(to_tensor(x) @ to_tensor(y), expected(x, y))


def takes_tiles(dtype, m, k, n):
    return isinstance(kernels.choose_method(tiops.get_device(), np.dtype(dtype), (m, n), k).kernel, Tiles)


@pytest.mark.gpu_only
@pytest.mark.parametrize("dtype", [case(d, quick=d.name == "float32") for d in DTYPES])
def test_whole_and_ragged_tiles_in_every_transpose(dtype):
    rng = np.random.default_rng(7)
    for m, k, n in (67, 70, 65), (100, 300, 90):  # the second is shared out
        assert takes_tiles(dtype, m, k, n)
        x, y = whole_numbers(rng, (m, k), dtype), whole_numbers(rng, (k, n), dtype)
        for left in to_tensor(x), to_tensor(x.T.copy()).T, to_tensor(x[::-1, ::-1].copy())[::-1, ::-1]:
            for right in to_tensor(y), to_tensor(y.T.copy()).T:
                assert_equal(left @ right, expected(x, y))


@pytest.mark.parametrize("dtype", [case(d, quick=d == "f4") for d in map(np.dtype, ["f4", "i8", "f8", "c16"])])
def test_shapes_and_strides(dtype):
    rng = np.random.default_rng(1)
    for _ in range(80):
        m, n, k = *rng.choice([0, 1, 1, 2, 3, 4, 5, 8, 13, 70], 2), rng.choice([0, 1, 2, 31, 32, 33, 129, 200, 1100])
        batch = rng.integers(1, 4, rng.integers(3))
        shapes = [
            (k,) if rng.random() < 0.2 else (*np.where(rng.random(len(batch)) < 0.3, 1, batch)[rng.integers(2) :], *own)
            for own in ((m, k), (k, n))
        ]
        x, y = (whole_numbers(rng, shape, dtype) for shape in shapes)
        assert_equal(scrambled(rng, x) @ scrambled(rng, y), expected(x, y))


def test_rank_12():
    rng = np.random.default_rng(2)
    x, y = (whole_numbers(rng, shape, tiops.float32) for shape in [(2, 1) * 5 + (2, 3), (1, 2) * 5 + (3, 2)])
    assert_equal(scrambled(rng, x) @ scrambled(rng, y), expected(x, y))


def test_views_of_one_matrix():
    m = to_tensor(np.arange(16, dtype="f4").reshape(4, 4))
    assert_same(m[:3, :3] @ m[:3, 3:], np.float32([[29], [113], [197]]))
    assert_same(tiops.broadcast_to(m[0], (2, 4)) @ m[1], np.float32([38, 38]))


def check_long_inner_size(dtype, shape):
    rng, (m, k, n) = np.random.default_rng(3), shape
    x, y = rng.uniform(0, 1, (m, k)).astype(dtype), rng.uniform(0, 1, (k, n)).astype(dtype)
    if dtype == "f8":  # so that the products are exact, and `fsum` gives the true sum
        x, y = x.astype("f4").astype(dtype), y.astype("f4").astype(dtype)
    right = np.array([[math.fsum(row.astype(float) * column) for column in y.T] for row in x])
    assert ulp_error(to_tensor(x) @ to_tensor(y), right).max() <= 2


LONG = [("f4", (5, 70_001, 4)), ("f8", (2, 70_001, 3)), ("f4", (1, 300_007, 1)), ("f4", (24, 9000, 24))]


@pytest.mark.gpu_only
@pytest.mark.parametrize(("dtype", "shape"), LONG)
def test_a_long_inner_size(dtype, shape):
    check_long_inner_size(dtype, shape)


@pytest.mark.vulkan_only
@pytest.mark.parametrize(("dtype", "shape"), LONG[:2])
def test_a_long_inner_size_as_metal_source(dtype, shape):
    with as_metal():
        check_long_inner_size(dtype, shape)


@pytest.mark.gpu_only
@pytest.mark.parametrize("dtype", [case(d, quick=d != "c16") for d in map(np.dtype, ["f4", "f8", "c16"])])
@pytest.mark.usefixtures("own_plans")
def test_a_large_product_goes_by_halves_with_full_threads(dtype, monkeypatch):
    monkeypatch.setattr(matmul, "_MOST_PARTIALS", 50)
    monkeypatch.setattr(kernels, "_BUSY", 1)
    rng = np.random.default_rng(4)
    for m, k, n in (5, 70_000, 4), (30, 3500, 30):
        x, y = whole_numbers(rng, (m, k), dtype), whole_numbers(rng, (k, n), dtype)
        assert_equal(to_tensor(x) @ to_tensor(y.T).T, expected(x, y))


@pytest.mark.gpu_only
@pytest.mark.parametrize(
    "shapes", [((70, 300), (300, 6)), ((70, 300), (300,)), ((5, 9, 300), (300, 40)), ((2, 70, 300), (300, 40))], ids=str
)
def test_strides_do_not_change_the_bits(shapes):
    rng = np.random.default_rng(5)
    x, y = (rng.normal(size=shape).astype("f4") for shape in shapes)
    for _ in range(4):
        assert_same(scrambled(rng, x) @ scrambled(rng, y), to_tensor(x) @ to_tensor(y))


def on_both(dtype, *, quick=False):
    """Return cases for each of a GPU's two kernels, as they are and as Metal source."""
    metal = pytest.mark.vulkan_only, pytest.mark.full
    return [
        pytest.param(dtype, side, way, marks=marks, id=f"{dtype}-{side}-{way.__name__}")
        for side in (7, 30)
        for way, marks in ((nullcontext, () if quick else pytest.mark.full), (as_metal, metal))
    ]


@pytest.mark.parametrize(
    ("dtype", "side", "way"), [*on_both("f4", quick=True), *on_both("f8", quick=True), *on_both("f2"), *on_both("c16")]
)
def test_a_nan_or_an_infinity_reaches_only_its_own_row_or_column(dtype, side, way):
    if dtype == "c16" and tiops.get_device() == "cpu":
        pytest.skip("BLAS multiplies each sum by 1+0j, which turns an infinity into NaN")
    x, y = np.ones((side, 70), dtype), np.ones((70, side), dtype)
    x[1, 69], x[4, 0], x[2, 3], x[2, 68], x[3, 40], x[5, 5] = np.nan, np.inf, np.inf, -np.inf, -np.inf, 0
    y[0, 2], y[68, 1], y[5, 6], y[40, 4] = 0, -2, np.inf, np.nan
    with np.errstate(invalid="ignore"), way():
        assert_same(to_tensor(x) @ y, (x[:, :, None] * y).sum(1))


def hard_doubles(rng, kind, m, k, n, parts):
    """Return operands of which no product overflows. A complex one's parts lie side by side, along the inner axis."""

    def drawn(exponents):
        return np.ldexp(rng.uniform(1, 2, exponents.shape) * rng.choice([-1, 1], exponents.shape), exponents)

    shapes = (m, parts * k), (parts * k, n)
    if kind == "wide":
        return [drawn(rng.integers(-500, 500, shape)) for shape in shapes]
    if kind in ("opposed", "subnormal"):  # a row's small entries meet a column's large ones, and count as much
        scales = np.tile(rng.integers(*(-1000, 1000) if kind == "opposed" else (-1074, -1015), k), parts)
        return drawn(scales + np.zeros((m, 1), int)), drawn(np.minimum(-scales, 1020)[:, None] + np.zeros(n, int))
    if kind == "underflowing":
        return [drawn(rng.integers(-545, -510, shape)) for shape in shapes]
    if kind == "sparse":
        return [drawn(rng.integers(-60, 60, shape)) * (rng.random(shape) < 0.3) for shape in shapes]
    if kind == "lopsided":  # one term just over a power of two, beside many that it nearly hides
        x, y = (abs(drawn(rng.integers(-31, -26, shape))) for shape in shapes)
        x[:, 0], y[0] = rng.uniform(1, 1.001, m), rng.uniform(1, 1.001, n)
        return x, y
    return [rng.normal(size=shape) for shape in shapes]


def assert_within_the_dot_product_bound(results, rows, columns):
    """Check each result against exact rationals. Each term or share that underflows may lose half the least float."""
    for result, row, column in zip(results, rows, columns, strict=True):
        terms = [Fraction(a) * Fraction(b) for a, b in zip(row, column, strict=True)]
        bound = len(terms) * (sum(map(abs, terms)) / 2**53 + Fraction(1, 2**1075))
        assert abs(Fraction(result) - sum(terms)) <= bound


@pytest.mark.gpu_only
@pytest.mark.parametrize(("dtype", "side", "way"), [*on_both("f8", quick=True), *on_both("c16")])
def test_float64_keeps_a_dot_products_bound(dtype, side, way):
    rng = np.random.default_rng(8)
    assert takes_tiles(dtype, side, 2, side) == (side > 7)
    for kind in "normal", "wide", "opposed", "subnormal", "underflowing", "sparse", "lopsided":
        for k, samples in (1, 200), (2, 100), (3, 50), (19, 20), (270, 2):
            i, j = rng.integers(side, size=(2, samples))
            x, y = hard_doubles(rng, kind, side, k, side, 1 + (dtype == "c16"))
            with way():
                if dtype == "f8":
                    assert_within_the_dot_product_bound((to_tensor(x) @ y).numpy()[i, j], x[i], y.T[j])
                    continue
                got = (to_tensor(x[:, :k] + 1j * x[:, k:]) @ (y[:k] + 1j * y[k:])).numpy()[i, j]
            assert_within_the_dot_product_bound(got.real, x[i], np.r_[y[:k], -y[k:]].T[j])
            assert_within_the_dot_product_bound(got.imag, x[i], np.r_[y[k:], y[:k]].T[j])


@pytest.mark.parametrize("side", [7, 30])
def test_float64_is_exact_where_every_step_is(side):
    rng = np.random.default_rng(9)
    x = np.ldexp(rng.normal(size=(side, side)), rng.integers(-1070, 1020, (side, side)))
    assert_equal(to_tensor(x) @ np.eye(side), x)
    x, y = rng.integers(-(2**40), 2**40, (side, 50)), rng.integers(-(2**7), 2**7, (50, side))
    assert_equal(to_tensor(x.astype("f8")) @ y.astype("f8"), (x @ y).astype("f8"))
    huge = np.full((side, 2), 1e154)
    assert_equal(to_tensor(huge) @ -huge.T, np.full((side, side), -np.inf))


@pytest.mark.gpu_only
@pytest.mark.parametrize(
    ("x", "y", "dtypes", "launches"),
    [
        case((512, 768), (768,), "f4 f4", 1, quick=True),
        case((768,), (768, 512), "f4 f4", 1, quick=True),
        case((64, 64), (64, 64), "f4 f4", 1, quick=True),
        case((64, 2048), (2048, 64), "f4 f4", 2, quick=False),
        case((64, 64), (64, 64), "float16 float16", 1, quick=False),
        case((64, 64), (64,), "bfloat16 bfloat16", 1, quick=True),
        case((64, 64), (64,), "float16 f4", 1, quick=False),
        case((64, 64), (64,), "int8 int8", 1, quick=False),
        case((64, 64), (64, 64), "f8 f8", 1, quick=False),
    ],
)
def test_launches(x, y, dtypes, launches):
    left, right = map(tiops.ones, (x, y[::-1]), dtypes.split())
    assert profile_of(tiops.matmul, left, right.T).launches == launches
    assert_equal(left @ right.T, np.full((*x[:-1], *y[1:]), x[-1]).astype(tiops.result_type(left, right)))


@pytest.mark.gpu_only
@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.usefixtures("own_plans")
def test_a_batch_times_one_matrix_fills_its_tiles(gaps, monkeypatch):
    jobs, plan = [], kernels.plan_groups
    monkeypatch.setattr(kernels, "plan_groups", lambda device, job: jobs.append(job) or plan(device, job))
    rng = np.random.default_rng(10)
    x, y = whole_numbers(rng, (4, 16, 2 + gaps, 8), tiops.float32), whole_numbers(rng, (8, 64), tiops.float32)
    assert_equal(to_tensor(x)[:, :, :2] @ y, expected(x[:, :, :2], y))
    assert [(type(job.work), math.prod(job.shape)) for job in jobs] == [(Tiles, 2)]


@pytest.mark.vulkan_only
@pytest.mark.full
@pytest.mark.parametrize(
    ("dtype", "shape", "operations"),
    [("f4", (512, 255, 512), 1), ("f4", (2048, 1023, 1), 16), ("f8", (256, 63, 256), 35)],
    ids=["tiles", "dots", "float64"],
)
@pytest.mark.usefixtures("own_plans")
def test_a_dispatch_is_bounded_by_its_work(dtype, shape, operations, monkeypatch):
    """A multiply-add takes at least so many operations."""
    most, (m, k, n), rng = 1 << 24, shape, np.random.default_rng(11)
    monkeypatch.setattr(gpu, "MOST_OPERATIONS", most)
    x, y = (rng.integers(-4, 5, size, np.int8).astype(dtype) for size in ((m, k), (k, n)))
    left, right = to_tensor(x), to_tensor(y)
    assert profile_of(tiops.matmul, left, right).launches * most >= m * k * n * operations
    assert_equal(left @ right, x @ y)


@dataclass(frozen=True)
class FirstLoads:
    """Runs a kernel's work, but stores for each lane of the first group only where it first loaded from an operand."""

    work: object
    slot: int

    @ir.traced
    def compute(self, group):
        load, store, place = group.load, group.store, Variable(integer(-1))
        one = Variable(integer(1))  # a product of the elements, since a kernel must use all its arrays

        def noted_load(slot, shift):
            if slot == self.slot:
                place.set_if(place.value < 0, group.position(slot, shift))
            one.value *= load(slot, shift)
            return one.value

        group.load, group.store = noted_load, lambda *_: None
        self.work.compute(group)
        with when(group.index() == 0):
            store(len(group.formats) - 1, place.value * one.value, group.lane)


@pytest.mark.gpu_only
@pytest.mark.full
@pytest.mark.parametrize("n", [64, 1], ids=["tiles", "dots"])
@pytest.mark.parametrize("side", [0, 1], ids=["x", "y"])
@pytest.mark.usefixtures("own_plans")
def test_neighbouring_lanes_read_neighbouring_memory(n, side, monkeypatch):
    def plan(device, job):
        return plan_groups(device, job._replace(work=FirstLoads(job.work, len(job.operands) - 3 + side)))

    monkeypatch.setattr(kernels, "plan_groups", plan)
    for matrix in tiops.ones((256, 128), "i4"), tiops.ones((128, 256), "i4").T:
        other = tiops.ones((128, n), "i4")
        places = (other.T @ matrix.T if side else matrix @ other).numpy().ravel()[:128]
        assert (np.diff(places.reshape(-1, 16)) == 1).all()


@pytest.fixture(scope="module")
def counts():
    return products.counted([*products.CASES])


@pytest.mark.vulkan_only
@pytest.mark.full
@pytest.mark.parametrize("name", products.CASES)
def test_a_kernel_keeps_to_its_budget_on_an_apple_gpu(name, counts):
    assert counts[name].instructions <= products.CASES[name].budget
    assert not counts[name].kernel.spills


def test_short_floats_are_rounded_once():
    assert_same(tiops.ones(4096, "bfloat16") @ tiops.ones(4096, "bfloat16"), np.array(4096, tiops.bfloat16))
    assert_same(tiops.matmul(np.float16([300, 300, 1]), np.float16([300, -300, 1])), np.float16(1))


def test_operators_and_promotion():
    x = np.arange(4, dtype="f4").reshape(2, 2)
    assert isinstance(x @ to_tensor(x), tiops.Tensor)
    assert_same([[1, 2]] @ to_tensor(x), np.float32([[4, 7]]))
    assert_same(tiops.matmul(np.int8([-100, 1]), np.uint8([200, 2])), np.int16(-19998))
    tensor = alias = to_tensor(x)
    tensor @= tensor.T
    assert_same(alias, x @ x.T)
    with pytest.raises(ValueError, match=r"in-place matmul: the result's shape \(2,\)"):
        tensor @= x[0]
    assert_same(alias, x @ x.T)


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [((), (2,), "needs an axis"), ((2, 3), (2, 3), "inner sizes, 3 and 2"), ((2, 1, 3), (4, 3, 1), "do not broadcast")],
)
def test_errors(x, y, message):
    with pytest.raises(ValueError, match=f"matmul: .*{message}"):
        tiops.matmul(np.ones(x), np.ones(y))


@pytest.mark.cpu_only
@pytest.mark.parametrize("dtype", [case(np.dtype(name), quick=name == "f8") for name in ("f4", "f8", "c8", "c16")])
def test_small_products_on_the_cpu_are_one_kernel(dtype):
    rng = np.random.default_rng(0)
    for inner in 0, 1, 7, 8, 16, 37, 48:
        for left, right in [((), ()), ((9,), ()), ((), (530,)), ((3,), (17,)), ((2, 1, 3), (2,))]:
            x, y = whole_numbers(rng, (*left, inner), dtype), whole_numbers(rng, (inner, *right), dtype)
            for place in to_tensor, lambda array: scrambled(rng, array):
                a, b = place(x), place(y)
                with tiops.profile() as profile:
                    assert_equal(a @ b, expected(x, y))
                assert profile.launches == 1


@pytest.mark.cpu_only
@pytest.mark.parametrize(
    ("matrix", "vector"),
    [
        case("float16", "float16", quick=True),
        *(case("bfloat16", d, quick=False) for d in ("bfloat16", "float16", "f4")),
    ],
)
def test_the_cpu_multiplies_16_bit_floats_by_a_vector_where_they_lie(matrix, vector):
    rng = np.random.default_rng(0)
    for shape in (3, 0), (5, 31), (530, 1001), (2, 70, 64):
        x, y = whole_numbers(rng, shape, np.dtype(matrix)), whole_numbers(rng, shape[-1:], np.dtype(vector))
        right = (x.astype(float) @ y.astype(float)).astype(matrix if matrix == vector else "f4")
        a, b, columns = (to_tensor(array, place="cpu") for array in (x, y, x.mT.copy()))
        for product in (a, b), (b, a.mT), (b, columns), (columns.mT, b), (a[..., ::-1], b[::-1]):
            with tiops.profile() as profile:
                assert_equal(tiops.matmul(*product), right)
            assert profile.launches == 1


@pytest.mark.cpu_only
@pytest.mark.parametrize("shape", [(515, 1031), (4099, 257)])
def test_the_cpu_streams_a_large_matrix_past_a_vector(shape):
    rng = np.random.default_rng(0)
    x, y = whole_numbers(rng, shape, tiops.float32), whole_numbers(rng, shape[-1:], tiops.float32)
    x[-1, -1], y[-1] = np.inf, 1  # a row that is read twice, or times 0, would show
    right = (x * y).sum(1)
    a, b, columns, spaced = map(to_tensor, (x, y, x.T.copy(), y.repeat(2)))
    for left, other, order in (
        *((a, b, 1), (b[None, None], a.T, 1), (a[::-1], b[:, None], -1)),
        *((b, columns, 1), (columns.T, spaced[::2], 1), (b[::-1], columns[::-1], 1)),
    ):
        with tiops.profile() as profile:
            assert_equal((left @ other).ravel(), right[::order])
        assert profile.launches > 0
    assert_equal(tiops.jit(lambda: b @ columns[:, 1:] + a[1:] @ b)(), 2 * right[1:])


@pytest.mark.cpu_only
@pytest.mark.parametrize("shapes", [((5000,), (5000, 300)), ((300, 5000), (5000,))])
def test_a_streamed_product_keeps_its_digits(shapes):
    x, y = (np.random.default_rng(0).random(shape, np.float32) for shape in shapes)
    np.testing.assert_allclose(tiops.matmul(to_tensor(x), y), x.astype(float) @ y, rtol=2e-7)


@pytest.mark.cpu_only
@pytest.mark.parametrize("shapes", [((1000,), (1000, 60)), ((60, 1000), (1000,))])
def test_small_products_on_the_cpu_are_as_accurate_as_blas(shapes):
    x, y = map(np.random.default_rng(0).random, shapes)
    exact = np.vectorize(Fraction)(x) @ np.vectorize(Fraction)(y)
    found = tiops.matmul(to_tensor(x), y).numpy()
    errors = [np.abs(np.vectorize(Fraction)(result) - exact).sum() for result in (found, x @ y)]
    assert errors[0] <= 1.5 * errors[1]


@pytest.mark.cpu_only
def test_an_infinity_in_the_last_row_is_added_once():
    y = np.ones((9, 20))
    y[-1, 3] = np.inf
    assert_equal(to_tensor(np.ones(9)) @ y, np.ones(9) @ y)


def test_blas_reads_transposes_and_slices_in_place():
    x = to_tensor(np.ones((600, 600), "f4"))
    left, right = x.T[:8], x[:, :500]
    left @ right
    tracemalloc.start()
    left @ right
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 2 * 8 * 500 * 4


SHAPES = [((3,), (3,)), ((3,), (2, 3, 2)), ((2, 2, 3), (3,)), ((2, 2, 3), (3, 2)), ((2, 3), (2, 3, 1))]


@pytest.mark.cpu_only
@pytest.mark.parametrize("shapes", [*SHAPES, ((2, 1, 1, 2), (3, 2, 2)), ((2, 0), (3, 0, 2)), ((0, 2, 3), (3, 2))])
def test_gradients(shapes):
    rng = np.random.default_rng(6)
    x, y = (rng.normal(size=shape) + 1j * rng.normal(size=shape) for shape in shapes)
    assert check_grad(tiops.matmul, [x, y], order=2) < 1e-6
    assert check_grad(tiops.matmul, [x.real, y]) < 1e-6
