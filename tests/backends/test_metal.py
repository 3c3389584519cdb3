"""The ops as Metal source under fast math, and proof that the harness in `metal/` finds faults."""

import struct

import numpy as np
import pytest
from expressions import random_function
from helpers import DTYPES, SLOW, assert_fuses_exactly, assert_same, case
from metal import source, tools
from metal.replay import AWAY_FROM_ZERO, EITHER_WAY, TOWARD_ZERO, as_metal, judge_as_metal
from ops.test_table import CORE
from scalar import test_casts

import tiops
from tiops._backends.gpu import schedule as gpu
from tiops._dispatch.apply import apply
from tiops._dispatch.kinds.elementwise import Elementwise
from tiops._runtime import engine
from tiops._runtime.codegen import ir
from tiops._scalar.hardware import GuardedFloat
from tiops._scalar.values import Bool, select
from tiops.testing import ulp_error
from tiops.testing._row import Row
from tiops.testing._samples import samples
from tiops.testing._table import ROWS
from tiops.testing._values import run
from tiops.testing._verify import verify_gradients

pytestmark = pytest.mark.vulkan_only

SAMPLED = ("float32", "float64", "complex64", "float16", "int8", "int32", "int64", "uint64", "bool")
OWN_KERNELS = {
    *("sum", "mean", "max", "prod", "cumulative_sum", "cumulative_prod", "take", "argsort", "searchsorted", "matmul"),
    *("bernoulli", "rand", "randn", "randint"),
}


def cases():
    """`make test` takes each op with scalar code or a kernel of its own in one dtype, and the core ops in two."""
    for row in ROWS.values():
        dtypes = [dtype for dtype in map(np.dtype, SAMPLED) if dtype in row.dtypes and row.launches_on("vulkan")]
        for number, dtype in enumerate(dtypes):
            own = (row.elementwise and row.name not in SLOW) or row.name.removeprefix("random.") in OWN_KERNELS
            yield case(row, dtype, quick=number < own + (row.name in CORE))


@pytest.mark.parametrize(("row", "dtype"), list(cases()))
def test_values(row, dtype):
    count = 20_000 if row.elementwise and dtype != tiops.float64 and row.name not in SLOW else 500  # mpmath is slow
    assert judge_as_metal(row, samples(row, dtype, count, seed=2)) <= row.bound(dtype)


# Their gradients have kernels of their own, which no row runs.
OWN_SLOPES = [
    *("tan", "tanh", "erf", "nn.functional.gelu", "nn.functional.gelu:tanh"),
    *(f"special.{name}" for name in ("erfcx", "ndtr", "digamma", "i0e", "i1", "i1e", "gammainc", "betainc")),
    *(f"special.{name}" for name in ("j1", "k1e", "jv", "kve", "dawsn")),
]


@pytest.mark.parametrize("row", [case(ROWS[name], quick=name == "tanh") for name in OWN_SLOPES])
def test_gradients(row):
    with as_metal():
        assert verify_gradients(row, tiops.float32, "vulkan") < 2e-6


@pytest.mark.parametrize(
    ("start", "end"),
    [case(start, end, quick=tiops.float32 in (start, end)) for start in DTYPES for end in DTYPES if start != end],
)
def test_astype(start, end):
    with as_metal():
        test_casts.test_astype_has_numpys_bits(start, end)


@pytest.mark.parametrize("seed", [case(seed, quick=seed < 4) for seed in range(20)])
def test_fused_groups_have_eagers_bits(seed):
    function, arrays = random_function(np.random.default_rng(seed))
    with as_metal(TOWARD_ZERO):
        assert_fuses_exactly(function, *map(tiops.to_tensor, arrays))


def test_a_value_that_meets_itself_is_not_simplified():
    x, nan = np.float32([np.inf, np.nan, 0, 3]), np.nan
    with as_metal():
        results = tiops.jit(lambda x: tiops.stack([x - x, x + -x, x / x]))(x)
        assert_same(results, np.float32([[nan, nan, 0, 0], [nan, nan, 0, 0], [nan, nan, nan, 1]]))


def test_a_group_with_many_tensors_keeps_to_metals_buffers():
    arrays = np.random.default_rng(0).uniform(-1, 1, (40, 9)).astype(np.float32)
    with as_metal():
        assert_same(tiops.jit(lambda xs: sum(xs[1:], xs[0]))(list(arrays)), sum(arrays[1:], arrays[0]))


# The harness catches what fast math breaks.


def op_of(scalar):
    """Return a new op, which shares no compiled kernel with any other."""
    op = Elementwise(name="probe", inputs=("x", "y"), gradients={}, scalar={"f": scalar})
    return lambda x, y=1.0: apply(op, x, y)


def judge_scalar(scalar, reference, **options):
    row = Row("probe", reference, call=op_of(scalar), **options)
    return judge_as_metal(row, samples(row, tiops.float32, 500))


def test_a_nan_test_by_comparison_is_caught():
    def reference(x):
        return np.where(np.isnan(x), 7, x)

    assert judge_scalar(lambda x, _: select(x.is_nan(), 7, x), reference) == 0
    with pytest.raises(AssertionError, match=r"inputs nan, got nan, expected 7"):
        judge_scalar(lambda x, _: select(Bool(ir.compute("cmp_ne", x.native, x.native)), 7, x), reference)


def test_a_missing_pin_is_caught(monkeypatch):
    def rounding_error(x, y):
        """With no constant in it, this is left alone until the Metal source is compiled."""
        return x - ((x + y) - y)

    options = {"reference": lambda x: rounding_error(x, np.float32(1)), "widens": False}
    options["applies"] = lambda x: (np.abs(x) > 1e-9) & (np.abs(x) < 1)
    assert judge_scalar(rounding_error, **options) == 0
    monkeypatch.setattr(GuardedFloat, "_pinned", GuardedFloat.with_bits)
    with pytest.raises(AssertionError, match=r"got 0\.0, expected"):
        judge_scalar(rounding_error, **options)


def computed(scalar, *inputs, lean=EITHER_WAY):
    with as_metal(lean):
        return run(op_of(scalar), [np.asarray(values, np.float32) for values in inputs], "vulkan")


def test_multiply_adds_are_fused():
    assert_same(computed(lambda x, y: x.mul_add(x, y), [1 + 2**-12], [-1 - 2**-11]), np.float32([2**-24]))


def test_an_unpinned_product_in_a_fused_group_is_caught(monkeypatch, running):
    a, b, c = np.random.default_rng(0).uniform(-1, 1, (3, 100)).astype(np.float32)

    def check():
        with as_metal():
            assert_same(tiops.jit(lambda a, b, c: a * b + c)(a, b, c), a * b + c)

    check()
    running.kernels.clear()
    monkeypatch.setattr(GuardedFloat, "_pinned", GuardedFloat.with_bits)
    monkeypatch.setattr(GuardedFloat, "pinned_again", lambda value: value)
    with pytest.raises(AssertionError, match="!="):
        check()


def test_subnormals_are_flushed_in_kernels_only():
    x, y = np.float32([2**-140, 2**-100]), np.float32([2**100, 2**-40])
    assert_same(computed(lambda x, y: x * y, x, y), np.float32([0, 0]))
    assert (x * y).view(np.uint32).all()


@pytest.mark.parametrize(
    ("scalar", "exact", "least", "most"),
    [(GuardedFloat.rough_divide, np.divide, 2.45, 2.5), (lambda x, y: x.rough_sqrt(), lambda x, y: x**0.5, 3, 4.5)],
    ids=["divide", "sqrt"],
)
def test_builtins_err_as_far_as_metal_allows(scalar, exact, least, most):
    x, y = np.random.default_rng(0).uniform(1, 4, (2, 5000)).astype(np.float32)
    expected = exact(x.astype(float), y.astype(float))
    for lean, signs in (TOWARD_ZERO, {-1}), (AWAY_FROM_ZERO, {1}), (EITHER_WAY, {-1, 1}):
        actual = computed(scalar, x, y, lean=lean)
        assert least < ulp_error(actual, expected).max() <= most
        assert set(np.sign(actual - expected)) == signs


def test_a_huge_divisor_gives_zero():
    assert_same(computed(GuardedFloat.rough_divide, [2.0**127], [1.5 * 2.0**126]), np.float32([0]))


@pytest.mark.parametrize(("lean", "expected"), [(TOWARD_ZERO, 2**24 + 2), (AWAY_FROM_ZERO, 2**24 + 4)])
def test_integers_may_round_toward_zero(lean, expected):
    x = np.int32([2**24 + 3, -(2**24) - 3]).view(np.float32)
    actual = computed(lambda x, _: x.from_integer(x.bits.signed()), x, lean=lean)
    assert_same(actual, np.float32([expected, -expected]))


# The check of every kernel, which conftest.py makes at the end of the run.


@pytest.fixture
def running(monkeypatch):
    """The engine, with no kernel but those that the test compiles."""
    monkeypatch.setattr(engine.engine_for(tiops.get_device()), "kernels", {})
    return engine.engine_for(tiops.get_device())


@pytest.fixture
def kernel(running):
    op_of(lambda x, y: x + y)(1.0)
    (instance,) = running.kernels.values()
    return source.export(instance.compiled)


def test_a_block_size_that_only_vulkan_takes_is_caught(running, monkeypatch):
    monkeypatch.setattr(gpu, "BLOCK", 96)
    op_of(lambda x, y: x + y)(1.0)
    with pytest.raises(AssertionError, match=r"1 of 1 kernels are not fit for Metal:\nits block of 96 threads"):
        source.check_all(running)


@pytest.mark.parametrize("builtin", ["exp", "floor", "abs"])
def test_a_builtin_that_is_not_modelled_does_not_compile(running, builtin):
    message = f"undeclared identifier '{builtin}'"
    with pytest.raises(tools.ToolError, match=message):
        computed(lambda x, _: x._compute(builtin), [1.0])
    with pytest.raises(AssertionError, match=message):
        source.check_all(running)


def test_kernels_that_metal_would_refuse_are_caught(kernel):
    (module,), (task,) = kernel.modules, kernel.tasks
    with_float64 = module[:20] + struct.pack("II", 2 << 16 | 17, 10) + module[20:]
    assert source.problems(kernel) == []
    for modules, tasks, message in [
        ([module] * 2, [task] * 2, "2 dispatches"),
        ([with_float64], [task], "capabilities [10]"),
        ([module[:-4]], [task], "spirv-val failed"),
        ([module], [{**task, "buffer_binds": [{"binding": 31}]}], "index 31"),
        ([module], [{**task, "advisory_num_threads_per_group": 2048}], "2048 threads"),
    ]:
        (problem,) = source.problems(kernel._replace(modules=modules, tasks=tasks))
        assert message in problem


def test_a_missing_tool_is_a_failure(kernel, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    tools.stamp.cache_clear()
    assert source.problems(kernel) == ["spirv-val is not installed; `make system` installs it"]


@pytest.mark.full
def test_an_update_from_a_failed_value_is_left_out():
    x, values, good, bad = (tiops.asarray(numbers) for numbers in ([1.0, 2.0], [10.0, 20.0], [1, 0], [1, 2]))
    with as_metal():
        x += values[good] + values[bad]
        x += values[good] + values[good]
        with pytest.raises(IndexError):
            x.numpy()
    assert x.tolist() == [41, 22]
